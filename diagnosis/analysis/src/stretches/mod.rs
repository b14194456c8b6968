//! A job that is too long to hold is judged a stretch of steps at a time.
//!
//! Each stretch is loaded with a few steps on either side, and with the job's first steps as a baseline. `totals`
//! gathers the report from them.

mod totals;

use std::ops::{Range, RangeInclusive};

pub(crate) use self::totals::Totals;
use crate::job::{Backlog, Job, StepList};

/// The detectors need about this many steps to tell a fault from noise.
const LEAST_STEPS: usize = 32;
/// A fault that begins in a stretch's last step has to go on for a while to be seen.
const MARGIN_STEPS: usize = 8;
const LEAST_BASELINE_STEPS: usize = 16;
/// To judge one rank's step takes as much memory as this many rows do, even if it has only one, as in a log.
const MIN_ROWS_OF_A_CELL: usize = 10;

pub(crate) struct Stretches {
    /// All the job's steps.
    steps: StepList,
    count: usize,
    taken: usize,
}

pub(crate) struct Stretch {
    /// The steps that it judges.
    pub(crate) own: RangeInclusive<i64>,
    /// Those, and the steps that they are compared with, in order.
    pub(crate) loaded: Vec<RangeInclusive<i64>>,
    pub(crate) is_last: bool,
}

impl Stretches {
    /// `None` if the job is to be judged whole.
    pub(crate) fn of(backlog: &Backlog, most_rows: usize) -> Option<Self> {
        let (rows, steps) = (backlog.row_count().max(backlog.rank_step_count() * MIN_ROWS_OF_A_CELL), backlog.steps());
        let count = (rows / most_rows).min(steps.len() / LEAST_STEPS);
        (count > 1 && backlog.has_recorded_steps()).then_some(Self { steps, count, taken: 0 })
    }

    fn numbers(&self, places: Range<usize>) -> RangeInclusive<i64> {
        let number = |place| self.steps.get(place).or(self.steps.last()).unwrap_or(0);
        number(places.start)..=number(places.end - 1)
    }
}

impl Iterator for Stretches {
    type Item = Stretch;

    fn next(&mut self) -> Option<Stretch> {
        let bound = |index: usize| index * self.steps.len() / self.count;
        let own = (self.taken < self.count).then(|| bound(self.taken)..bound(self.taken + 1))?;
        let (start, end) = (own.start.saturating_sub(MARGIN_STEPS), own.end + MARGIN_STEPS);
        let baseline = LEAST_BASELINE_STEPS.max(own.len() / 4).min(start);
        let loaded = [0..baseline, start..end].into_iter().filter(|places| !places.is_empty());
        let loaded = loaded.map(|places| self.numbers(places)).collect();
        self.taken += 1;
        Some(Stretch { own: self.numbers(own), loaded, is_last: self.taken == self.count })
    }
}

impl Stretch {
    /// Where its own steps are among those of the loaded job.
    pub(crate) fn places(&self, job: &Job) -> Range<usize> {
        job.steps.partition_point(|step| step < self.own.start())
            ..job.steps.partition_point(|step| step <= self.own.end())
    }
}
