//! What a rank's events say of its progress, as rows of the `activity` table.

use std::cmp::Reverse;

use lagline_core::events::Kind;

use crate::activity::row::ActivityRow;
use crate::names::{Name, Names};

/// The `part` of these rows. They have no step, and the rest of the diagnosis passes over them.
pub(super) const MEMBER: &str = "member";
pub(super) const FINISHED: &str = "finished";
pub(super) const UNFINISHED: &str = "unfinished";
pub(super) const UNFINISHED_P2P: &str = "unfinished_p2p";
/// A phase that had begun and not ended.
pub(super) const OPEN: &str = "open";
/// It follows all that a running rank has said of where it stood, and `start_ns` is when that was.
pub(super) const STANDING: &str = "standing";

/// How many finished collectives of a group are kept, to compare with those in which other members wait.
pub(super) const FINISHED_KEPT: usize = 4;
const MOST_UNFILED: usize = 16;

/// A `member`, `collective` or `p2p` event, or a phase that is still open.
#[derive(Clone, Copy)]
pub(crate) struct Operation {
    pub(crate) kind: Kind,
    pub(crate) name: Name,
    pub(crate) comm: Option<Name>,
    pub(crate) seq: Option<i64>,
    pub(crate) peer: Option<i64>,
    pub(crate) bytes: Option<i64>,
    pub(crate) state: Option<Name>,
    pub(crate) launch: Option<i64>,
    pub(crate) start: Option<i64>,
}

#[derive(Default)]
pub(crate) struct Record {
    members: Vec<Operation>,
    unfinished: Vec<Operation>,
    /// By group, the latest first.
    finished: foldhash::HashMap<Name, Vec<Operation>>,
    /// Those that have yet to be filed there. One at a time, each would miss the cache in a job of many ranks.
    unfiled: Vec<(Name, Operation)>,
    /// When the last operation that finished was enqueued, and the last moment of any.
    last_finished: Option<i64>,
    last_moment: Option<i64>,
    open: Vec<Operation>,
    /// The moment on its latest `member` row. Only a probe gives one, for a job that stands still.
    stood_at: Option<i64>,
}

impl Record {
    /// Whether a probe has said where the rank stands, since the last rows were written.
    pub(crate) fn is_standing(&self) -> bool {
        self.stood_at.is_some() && self.members.len() + self.unfinished.len() + self.open.len() > 0
    }

    pub(crate) fn add(&mut self, operation: Operation) {
        self.last_moment = self.last_moment.max(operation.launch).max(operation.start);
        match (operation.kind, operation.state, operation.comm) {
            (Kind::Member, ..) => {
                self.stood_at = self.stood_at.max(operation.start);
                self.members.push(operation);
            }
            (Kind::Phase, ..) => self.open.push(operation),
            (_, _, None) => {}
            (kind, Some(_), _) if kind == Kind::P2p || operation.seq.is_some() => self.unfinished.push(operation),
            (_, Some(_), _) => {}
            (kind, None, Some(comm)) => {
                self.last_finished = self.last_finished.max(operation.launch.or(operation.start));
                if kind == Kind::Collective && operation.seq.is_some() {
                    self.unfiled.push((comm, operation));
                    if self.unfiled.len() == MOST_UNFILED {
                        self.file();
                    }
                }
            }
        }
    }

    fn file(&mut self) {
        for (comm, operation) in self.unfiled.drain(..) {
            let latest = self.finished.entry(comm).or_default();
            if let Err(place) = latest.binary_search_by_key(&Reverse(operation.seq), |kept| Reverse(kept.seq)) {
                latest.insert(place, operation);
                latest.truncate(FINISHED_KEPT);
            }
        }
    }

    /// Appends the rows, each made from `identity`. An unfinished one's duration is how long it is known to have waited.
    pub(crate) fn write(&mut self, identity: &ActivityRow, names: &Names, rows: &mut Vec<ActivityRow>) {
        self.file();
        let stood_at = self.stood_at.filter(|_| self.is_standing());
        let row = |part, operation: &Operation| ActivityRow {
            part,
            name: names.shared(Some(operation.name)),
            detail: names.shared(operation.state),
            comm: names.shared(operation.comm),
            seq: operation.seq,
            peer: operation.peer,
            bytes: operation.bytes,
            ..identity.clone()
        };
        let mut finished: Vec<Operation> = self.finished.values().flatten().copied().collect();
        for (part, operations) in [(MEMBER, &mut self.members), (FINISHED, &mut finished)] {
            operations.sort_by_key(|operation| (operation.comm.map(|comm| names.text(comm)), operation.seq));
            rows.extend(operations.drain(..).map(|operation| row(part, &operation)));
        }
        self.unfinished.sort_by_key(|operation| operation.launch.or(operation.start));
        rows.extend(self.unfinished.drain(..).map(|operation| {
            let start_ns = operation.launch.or(operation.start);
            // A rank that finished later work was not held up by this.
            let since = start_ns.filter(|_| start_ns >= self.last_finished);
            let duration_ns = self.last_moment.zip(since).map(|(now, since)| now.saturating_sub(since));
            let part = if operation.kind == Kind::P2p { UNFINISHED_P2P } else { UNFINISHED };
            ActivityRow { start_ns, duration_ns, ..row(part, &operation) }
        }));
        rows.extend(self.open.drain(..).map(|phase| {
            let duration_ns = self.stood_at.zip(phase.start).map(|(now, since)| now.saturating_sub(since));
            ActivityRow { start_ns: phase.start, duration_ns, ..row(OPEN, &phase) }
        }));
        rows.extend(stood_at.map(|moment| ActivityRow { part: STANDING, start_ns: Some(moment), ..identity.clone() }));
    }
}
