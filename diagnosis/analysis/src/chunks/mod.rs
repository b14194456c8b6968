//! A job that is too long to hold is judged a chunk of steps at a time.
//!
//! Each chunk is loaded with a few steps on either side, and with the job's first steps as a baseline. `totals`
//! gathers the report from them.

mod totals;

use std::ops::{Range, RangeInclusive};

pub(crate) use self::totals::Totals;
use crate::job::{Backlog, Job, StepList};
use crate::thresholds::faults;

/// To judge one rank's step takes as much memory as this many rows do, even if it has only one, as in a log.
const MIN_ROWS_OF_A_RANK_STEP: usize = 10;

pub(crate) struct Chunks {
    /// All the job's steps.
    steps: StepList,
    count: usize,
    taken: usize,
    limits: faults::Chunks,
}

pub(crate) struct Chunk {
    /// The steps that it judges.
    pub(crate) own: RangeInclusive<i64>,
    /// Those, and the steps that they are compared with, in order.
    pub(crate) loaded: Vec<RangeInclusive<i64>>,
    pub(crate) is_last: bool,
}

impl Chunks {
    /// `None` if the job is to be judged whole.
    pub(crate) fn of(backlog: &Backlog, max_rows: usize, limits: &faults::Chunks) -> Option<Self> {
        let (rows, steps) = (backlog.rows.max(backlog.rank_steps * MIN_ROWS_OF_A_RANK_STEP), backlog.steps());
        let count = (rows / max_rows).min(steps.len() / limits.min_steps);
        (count > 1 && backlog.has_recorded_steps()).then_some(Self { steps, count, taken: 0, limits: limits.clone() })
    }

    fn numbers(&self, places: Range<usize>) -> RangeInclusive<i64> {
        let number = |place| self.steps.get(place).or(self.steps.last()).unwrap_or(0);
        number(places.start)..=number(places.end - 1)
    }
}

impl Iterator for Chunks {
    type Item = Chunk;

    fn next(&mut self) -> Option<Chunk> {
        let bound = |index: usize| index * self.steps.len() / self.count;
        let own = (self.taken < self.count).then(|| bound(self.taken)..bound(self.taken + 1))?;
        let (start, end) = (own.start.saturating_sub(self.limits.margin_steps), own.end + self.limits.margin_steps);
        let baseline = self.limits.min_baseline_steps.max(own.len() / 4).min(start);
        let loaded = [0..baseline, start..end].into_iter().filter(|places| !places.is_empty());
        let loaded = loaded.map(|places| self.numbers(places)).collect();
        self.taken += 1;
        Some(Chunk { own: self.numbers(own), loaded, is_last: self.taken == self.count })
    }
}

impl Chunk {
    /// The only chunk of a job that is not long.
    pub(crate) const WHOLE_JOB: Self = Self { own: i64::MIN..=i64::MAX, loaded: Vec::new(), is_last: true };

    pub(crate) fn is_whole_job(&self) -> bool {
        self.loaded.is_empty()
    }

    /// Where its own steps are among those of the loaded job.
    pub(crate) fn places(&self, job: &Job) -> Range<usize> {
        job.steps.partition_point(|step| step < self.own.start())
            ..job.steps.partition_point(|step| step <= self.own.end())
    }
}
