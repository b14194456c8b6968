//! Gathers the rows that [`Record`](super::Record) wrote.
//!
//! A running job says where it stands again and again, and may move on afterwards. Only what still holds is kept.

use std::collections::BTreeMap;

use arrow::array::RecordBatch;
use lagline_core::Result;
use lagline_jobs::JobId;

use super::record::{FINISHED, FINISHED_KEPT, MEMBER, OPEN, STANDING, UNFINISHED, UNFINISHED_P2P};
use super::scene::{CommState, Group, Op, RankState, listed_ranks};
use crate::activity::row::Part;
use crate::names::{IntegerColumn, JobColumn, JobKey, NameColumn, Names, UNNAMED_JOB};
use crate::table::Text;

/// How many members all the lists of a job's groups may name. A million ranks in eight groups each fit.
const MAX_LISTED: usize = 1 << 23;

/// All that one rank has said.
#[derive(Default)]
struct Said {
    /// Each group's label, and the last number that the rank enqueued there.
    seats: BTreeMap<(Text, Text), Option<i64>>,
    finished: BTreeMap<Text, BTreeMap<i64, Op>>,
    unfinished: Vec<Op>,
    /// Each with its start, and for how long it had been open.
    open: BTreeMap<Text, (i64, i64)>,
    is_member: bool,
    is_incomplete: bool,
    is_running: bool,
    has_unretired: bool,
    has_empty_dump: bool,
    /// When it last said where it stood, and when its last whole step began.
    stood_at: Option<i64>,
    stepped_at: Option<i64>,
}

impl Said {
    /// Drops the repeats, and what the rank has since got past.
    fn settle(&mut self) {
        let known_at = |op: &Op| op.enqueued_ns.map(|ns| ns.saturating_add(op.waited_ns.unwrap_or(0)));
        let is_over = |op: &Op| {
            let finished = self.finished.get(&op.comm).and_then(|ops| ops.keys().next_back());
            known_at(op) < self.stepped_at || (!op.is_p2p && finished >= Some(&op.seq))
        };
        self.unfinished.retain(|op| !is_over(op));
        let identity = |op: &Op| (op.enqueued_ns, op.comm.clone(), op.seq, op.peer, op.name.clone());
        self.unfinished.sort_by_cached_key(|op| (identity(op), std::cmp::Reverse(op.waited_ns)));
        self.unfinished.dedup_by(|a, b| identity(a) == identity(b));
        self.open.retain(|_, (start, ns)| Some(start.saturating_add(*ns)) >= self.stood_at);
    }

    fn stands(&self) -> bool {
        self.stood_at > self.stepped_at
    }

    fn add_to(&self, scene: &mut CommState, number: i64) {
        let innermost = self.open.iter().max_by_key(|(_, (start, _))| start).filter(|_| self.stands());
        let unfinished = self.unfinished.iter().map(|op| Op { is_at_standstill: self.stands(), ..op.clone() });
        let rank = RankState {
            unfinished: unfinished.collect(),
            is_incomplete: self.is_incomplete,
            is_running: self.is_running,
            has_unretired: self.has_unretired,
            phase: innermost.map(|(name, (_, ns))| (name.clone(), *ns)),
        };
        for ((comm, _), counter) in &self.seats {
            let seat = scene.seat(comm, number);
            seat.counter = seat.counter.max(*counter);
        }
        for (comm, ops) in &self.finished {
            scene.seat(comm, number).finished.extend(ops.values().cloned());
        }
        for (place, op) in rank.unfinished.iter().enumerate() {
            let seat = scene.seat(&op.comm, number);
            if !op.is_p2p {
                seat.unfinished.entry(op.seq).or_insert(place);
            }
        }
        scene.ranks.insert(number, rank);
    }
}

#[derive(Default)]
pub(crate) struct CommStates {
    names: Names,
    jobs: foldhash::HashMap<JobKey, BTreeMap<i64, Said>>,
}

impl CommStates {
    /// Returns the ranks that have just said where they stand.
    pub(crate) fn push(&mut self, batch: &RecordBatch) -> Result<Vec<i64>> {
        let text = |column| NameColumn::new(batch, column);
        let (mut job, unnamed) = (JobColumn::new(batch)?, self.names.intern(UNNAMED_JOB));
        let [mut part, mut name, mut detail, mut comm] = [text("part")?, text("name")?, text("detail")?, text("comm")?];
        let integer = |column| IntegerColumn::new(batch, column);
        let [rank, seq, peer] = [integer("rank")?, integer("seq")?, integer("peer")?];
        let [bytes, start, duration] = [integer("bytes")?, integer("start_ns")?, integer("duration_ns")?];
        let (step, moment) = (Part::Step.as_str(), Part::Moment.as_str());
        let parts = [MEMBER, FINISHED, UNFINISHED, UNFINISHED_P2P, OPEN, STANDING, step, moment];
        let parts = parts.map(|part| (self.names.intern(part), part));
        let mut standings = Vec::new();
        for row in 0..batch.num_rows() {
            let part = part.get(row, &mut self.names);
            let part = parts.iter().find(|(name, _)| Some(*name) == part);
            let (Some(&(_, part)), Some(number)) = (part, rank.get(row)) else { continue };
            let (job, run) = job.get(row, &mut self.names);
            let said = self.jobs.entry((job.or(Some(unnamed)), run)).or_default().entry(number).or_default();
            let mut text = |column: &mut NameColumn| {
                let name = column.get(row, &mut self.names);
                self.names.shared(name)
            };
            let (state, seq, start, duration) = (text(&mut detail), seq.get(row), start.get(row), duration.get(row));
            match (part, text(&mut name), text(&mut comm)) {
                (STANDING, ..) => {
                    standings.extend((start > said.stood_at).then_some(number));
                    said.stood_at = said.stood_at.max(start);
                }
                (MEMBER, ..) if state.as_deref() == Some("empty") => said.has_empty_dump = true,
                (MEMBER, Some(label), comm) => {
                    said.is_member = true;
                    said.is_incomplete |= state.as_deref() == Some("incomplete");
                    said.is_running |= state.as_deref() == Some("running");
                    said.has_unretired |= state.as_deref() == Some("unretired");
                    if let Some(counter) = comm.map(|comm| said.seats.entry((comm, label)).or_default()) {
                        *counter = seq.max(*counter);
                    }
                }
                (OPEN, Some(name), _) => {
                    let known = said.open.entry(name).or_default();
                    *known = start.zip(duration).unwrap_or_default().max(*known);
                }
                (FINISHED | UNFINISHED | UNFINISHED_P2P, Some(name), Some(comm)) => {
                    let (is_p2p, seq, peer, bytes) =
                        (part == UNFINISHED_P2P, seq.unwrap_or(0), peer.get(row), bytes.get(row));
                    let (enqueued_ns, waited_ns, is_at_standstill) = (start, duration, false);
                    let op =
                        Op { name, comm, seq, is_p2p, peer, bytes, state, enqueued_ns, waited_ns, is_at_standstill };
                    if part == FINISHED {
                        let latest = said.finished.entry(op.comm.clone()).or_default();
                        latest.insert(seq, op);
                        if latest.len() > FINISHED_KEPT {
                            latest.pop_first();
                        }
                    } else {
                        said.unfinished.push(op);
                    }
                }
                _ if part == step || part == moment => said.stepped_at = said.stepped_at.max(start),
                _ => {}
            }
        }
        Ok(standings)
    }

    pub(crate) fn take(&mut self, job: &JobId) -> CommState {
        let scene = self.view(job);
        self.jobs.remove(&(Some(self.names.intern(&job.name)), job.run));
        scene
    }

    /// The scene as it is now.
    pub(crate) fn view(&mut self, job: &JobId) -> CommState {
        let mut scene = CommState::default();
        let Some(ranks) = self.jobs.get_mut(&(Some(self.names.intern(&job.name)), job.run)) else { return scene };
        ranks.values_mut().filter(|said| said.stood_at.is_some()).for_each(Said::settle);
        let is_live = ranks.values().any(|said| said.stood_at.is_some());
        let waits = ranks.values().filter(|said| said.stands()).flat_map(|said| &said.unfinished);
        let since = waits.map(|op| op.enqueued_ns).min();
        // A job that has moved on has only stalled.
        let Some(since) = since.or((!is_live).then_some(None)) else { return scene };
        for (number, said) in ranks.iter() {
            scene.has_members |= said.is_member || said.has_empty_dump;
            scene.empty.extend((said.has_empty_dump && !said.is_member).then_some(*number));
            for (comm, label) in said.seats.keys() {
                scene.groups.entry(comm.clone()).or_default().labels.insert(label.clone());
            }
            if is_live && !(said.stands() && said.stood_at >= since) {
                // What it said before this wait began does not show where it is now.
                let comms = said.seats.keys().map(|(comm, _)| comm).chain(said.finished.keys());
                comms.for_each(|comm| _ = scene.seat(comm, *number));
            } else if said.is_member || !said.finished.is_empty() || !said.unfinished.is_empty() {
                said.add_to(&mut scene, *number);
                scene.stood_at = scene.stood_at.max(said.stood_at);
            }
        }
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
