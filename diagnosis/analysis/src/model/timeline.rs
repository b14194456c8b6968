//! When things happened within a step, and on whose clock.

use super::JobModel;
use crate::activity::row::{Depth, StepSource};

/// A run of work on one rank, and the idle time that follows it.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Burst<'a> {
    /// When it began.
    pub start_ns: f64,
    /// The work.
    pub busy_ns: f64,
    /// The idle time after it.
    pub idle_ns: f64,
    /// Its phase, if it is one.
    pub name: Option<&'a str>,
    /// Its microbatch, if that was recorded.
    pub microbatch: Option<i32>,
}

/// One rank's call of a collective, a send or a receive, whether or not it was matched.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Operation<'a> {
    /// Its name as recorded.
    pub name: &'a str,
    /// Its step.
    pub step: usize,
    /// When it began.
    pub start_ns: f64,
    /// Its waiting and its transfer together.
    pub duration_ns: f64,
    /// The part of that which is not known to be waiting.
    pub transfer_ns: f64,
    /// The part of its duration that no work hid.
    pub exposed_ns: f64,
    /// Its communicator's operation counter.
    pub seq: Option<i64>,
    /// The number of the rank at the other end of a send or receive.
    pub peer: Option<i64>,
    /// Its index in [`JobModel::collectives`], if it was matched.
    pub collective: Option<usize>,
    /// Whether it was matched with all its members.
    pub is_complete: bool,
}

impl<'a> JobModel<'a> {
    /// Whether its events say when they happened, and not only how long they took.
    pub fn is_timed(&self) -> bool {
        self.0.is_timed
    }

    /// Whether anything but the length of its steps was recorded.
    pub fn has_parts(&self) -> bool {
        self.0.depth != Depth::Steps
    }

    /// Whether its steps were recorded, and not inferred.
    pub fn has_recorded_steps(&self) -> bool {
        self.0.step_source == StepSource::Recorded
    }

    /// Whether any collective, send or receive was recorded.
    pub fn has_operations(&self) -> bool {
        !self.0.ops.is_empty()
    }

    /// How far the clock of `rank` was ahead of the first rank's.
    pub fn clock_offset_ns(&self, rank: usize) -> f64 {
        self.0.ranks.get(rank).map_or(0.0, |rank| rank.clock_offset)
    }

    /// A moment of the model as the clock of `rank` showed it, like an event's `start_ns`.
    pub fn recorded_time(&self, rank: usize, moment_ns: f64) -> i64 {
        self.0.origin.saturating_add((moment_ns + self.clock_offset_ns(rank)).round() as i64)
    }

    /// The work of `rank` in `step`, in order.
    pub fn bursts(&self, rank: usize, step: usize) -> impl Iterator<Item = Burst<'a>> + use<'a> {
        let job = self.0;
        let recorded = job.ranks.get(rank).and_then(|rank| rank.steps.get(step)?.as_deref());
        recorded.into_iter().flat_map(|step| &step.pieces).map(move |piece| Burst {
            start_ns: piece.start,
            busy_ns: piece.busy,
            idle_ns: piece.idle,
            name: piece.name.map(|name| &**job.names.text(name)),
            microbatch: piece.microbatch,
        })
    }

    /// The operations of `rank`, in order.
    pub fn operations(&self, rank: usize) -> impl Iterator<Item = Operation<'a>> + use<'a> {
        let job = self.0;
        job.ops[job.ranks.get(rank).map_or(0..0, |rank| rank.ops.clone())].iter().map(move |op| Operation {
            name: job.names.text(op.name),
            step: op.step,
            start_ns: op.start,
            duration_ns: op.duration,
            transfer_ns: job.transfer(op),
            exposed_ns: op.exposed,
            seq: op.seq,
            peer: op.peer,
            collective: op.matched,
            is_complete: job.whole_match(op).is_some(),
        })
    }
}
