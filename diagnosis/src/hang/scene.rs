//! Where each rank of a job stood when it was recorded.

use std::collections::{BTreeMap, BTreeSet};

use arrow::array::RecordBatch;
use lagline_core::Result;

use super::record::{FINISHED, MEMBER, UNFINISHED, UNFINISHED_P2P};
use crate::names::{IntegerColumn, NameColumn, Names};
use crate::table::Text;

/// How many members all the lists of a job's groups may name. A million ranks in eight groups each fit.
const MAX_LISTED: usize = 1 << 23;
/// A wait this long is no operation in flight.
const LONG_WAIT_NS: i64 = 60_000_000_000;

pub(super) struct Op {
    pub(super) name: Text,
    pub(super) comm: Text,
    pub(super) seq: i64,
    pub(super) is_p2p: bool,
    pub(super) peer: Option<i64>,
    pub(super) bytes: Option<i64>,
    pub(super) state: Option<Text>,
    pub(super) enqueued_ns: Option<i64>,
    pub(super) waited_ns: Option<i64>,
}

impl Op {
    pub(super) fn is(&self, state: &str) -> bool {
        self.state.as_deref() == Some(state)
    }

    /// Whether it is known to have waited too long.
    pub(super) fn is_overdue(&self) -> bool {
        self.is("timed out") || self.waited_ns >= Some(LONG_WAIT_NS)
    }
}

#[derive(Default)]
pub(super) struct RankState {
    /// In the order in which they were enqueued.
    pub(super) unfinished: Vec<Op>,
    pub(super) is_incomplete: bool,
    pub(super) is_running: bool,
}

/// One rank in one group.
#[derive(Default)]
pub(super) struct Seat {
    /// What its `member` row says it last enqueued. Sends may have moved this.
    pub(super) counter: Option<i64>,
    /// Its last few finished collectives.
    pub(super) finished: Vec<Op>,
    /// Its unfinished collectives by number, as places in [`RankState::unfinished`].
    pub(super) unfinished: BTreeMap<i64, usize>,
}

impl Seat {
    pub(super) fn last_finished(&self) -> Option<&Op> {
        self.finished.iter().max_by_key(|op| op.seq)
    }

    /// The last collective that it has a record of.
    pub(super) fn last_recorded(&self) -> Option<i64> {
        self.last_finished().map(|op| op.seq).max(self.unfinished.keys().next_back().copied())
    }
}

#[derive(Default)]
pub(super) struct Group {
    /// The names of its `member` rows: a description, and the ranks in brackets.
    labels: BTreeSet<Text>,
    /// All known members, recorded or not.
    pub(super) seats: BTreeMap<i64, Seat>,
}

impl Group {
    pub(super) fn description(&self) -> Option<&str> {
        let label = self.labels.first()?;
        let description = label.rsplit_once(" [").map_or(&**label, |(description, _)| description);
        Some(description).filter(|description| !["undefined", "member"].contains(description))
    }
}

/// The ranks in a label such as `PIPELINE [0-24/8 30]`.
fn listed_ranks(label: &str) -> impl Iterator<Item = i64> {
    let list = label.strip_suffix(']').and_then(|label| label.rsplit_once(" [")).map_or("", |(_, list)| list);
    let run = |part: &str| {
        let (range, stride) = part.split_once('/').unwrap_or((part, "1"));
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some((first.parse::<i64>().ok()?..=last.parse().ok()?).step_by(stride.parse().ok().filter(|by| *by > 0)?))
    };
    list.split(' ').filter_map(run).flatten()
}

#[derive(Default)]
pub(crate) struct Scene {
    pub(super) ranks: BTreeMap<i64, RankState>,
    pub(super) groups: BTreeMap<Text, Group>,
    has_members: bool,
}

impl Scene {
    pub(super) fn shows_progress(&self) -> bool {
        self.has_members || self.unfinished().next().is_some()
    }

    pub(super) fn unfinished(&self) -> impl Iterator<Item = &Op> {
        self.ranks.values().flat_map(|rank| &rank.unfinished)
    }

    /// Whether the rank is known to wait in nothing.
    pub(super) fn is_idle(&self, rank: i64) -> bool {
        self.ranks.get(&rank).is_some_and(|rank| rank.unfinished.is_empty() && !rank.is_incomplete)
    }

    /// The members of its groups that nothing was recorded of.
    pub(super) fn unrecorded(&self) -> BTreeSet<i64> {
        let members = self.groups.values().flat_map(|group| group.seats.keys().copied());
        members.filter(|rank| !self.ranks.contains_key(rank)).collect()
    }
}

/// Gathers the rows that [`Record`](super::Record) wrote.
#[derive(Default)]
pub(crate) struct Scenes {
    names: Names,
    jobs: BTreeMap<Text, Scene>,
}

impl Scenes {
    pub(crate) fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        let text = |column| NameColumn::new(batch, column);
        let [mut job, mut part, mut name, mut detail, mut comm] =
            [text("job")?, text("part")?, text("name")?, text("detail")?, text("comm")?];
        let integer = |column| IntegerColumn::new(batch, column);
        let [rank, step, seq, peer] = [integer("rank")?, integer("step")?, integer("seq")?, integer("peer")?];
        let [bytes, start, duration] = [integer("bytes")?, integer("start_ns")?, integer("duration_ns")?];
        for row in (0..batch.num_rows()).filter(|row| step.get(*row).is_none()) {
            let mut text = |column: &mut NameColumn| {
                let name = column.get(row, &mut self.names);
                self.names.shared(name)
            };
            let (Some(part), Some(name), Some(number)) = (text(&mut part), text(&mut name), rank.get(row)) else {
                continue;
            };
            if ![MEMBER, FINISHED, UNFINISHED, UNFINISHED_P2P].contains(&&*part) {
                continue;
            }
            let (state, comm, seq) = (text(&mut detail), text(&mut comm), seq.get(row));
            let scene = self.jobs.entry(text(&mut job).unwrap_or_else(|| "job".into())).or_default();
            let rank = scene.ranks.entry(number).or_default();
            if &*part == MEMBER {
                scene.has_members = true;
                rank.is_incomplete |= state.as_deref() == Some("incomplete");
                rank.is_running |= state.as_deref() == Some("running");
            }
            let Some(comm) = comm else { continue };
            let group = scene.groups.entry(comm.clone()).or_default();
            let seat = group.seats.entry(number).or_default();
            if &*part == MEMBER {
                seat.counter = seat.counter.max(seq);
                group.labels.insert(name);
                continue;
            }
            let (is_p2p, seq, peer, bytes) =
                (&*part == UNFINISHED_P2P, seq.unwrap_or(0), peer.get(row), bytes.get(row));
            let (enqueued_ns, waited_ns) = (start.get(row), duration.get(row));
            let op = Op { name, comm, seq, is_p2p, peer, bytes, state, enqueued_ns, waited_ns };
            match &*part {
                FINISHED => seat.finished.push(op),
                _ => {
                    if !is_p2p {
                        seat.unfinished.entry(seq).or_insert(rank.unfinished.len());
                    }
                    rank.unfinished.push(op);
                }
            }
        }
        Ok(())
    }

    pub(crate) fn take(&mut self, job: &str) -> Scene {
        let mut scene = self.jobs.remove(job).unwrap_or_default();
        let mut room = MAX_LISTED;
        for Group { labels, seats } in scene.groups.values_mut() {
            for rank in labels.iter().flat_map(|label| listed_ranks(label)).take(room) {
                seats.entry(rank).or_default();
                room -= 1;
            }
        }
        scene
    }
}
