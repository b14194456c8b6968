//! Refuses a schedule that makes no sense, or would take long to play.

use std::fmt::Display;
use std::ops::RangeInclusive;

use lagline_core::{Error, Result};
use lagline_diagnosis::schedule::Workload;

use super::Schedule;

const MAX_STAGES: usize = 1024;
/// Stages times microbatches: for one number of microbatches, and for the whole sweep.
const MAX_SLOTS: usize = 1 << 18;
const MAX_SWEPT_SLOTS: usize = 1 << 21;
/// Within these, no sum overflows and no share of a time rounds to 0.
const TIMES: RangeInclusive<f64> = 1e-12..=1e18;
const DEFAULT_SWEEP: [usize; 8] = [1, 2, 4, 8, 16, 32, 64, 128];

impl Schedule {
    /// The pipeline's work, and the numbers of microbatches to play it with, in order.
    pub(super) fn check(&self) -> Result<(Workload, Vec<usize>)> {
        let stages = self.stage_count()?;
        let counts = self.counts(stages)?;
        if !(0.0..=*TIMES.end()).contains(&self.overhead) {
            return Err(wrong("overhead", format!("{:?} is not between 0 and {:e}", self.overhead, TIMES.end())));
        }
        let times_a_step = match self.microbatches {
            _ if self.total => 1.0,
            Some(microbatches) => microbatches as f64,
            None => return Err(wrong("microbatches", "it is needed, unless `total` makes the times a whole step's")),
        };
        let forward = step_work("forward", &self.forward, stages, times_a_step)?;
        let backward = step_work("backward", &self.backward, stages, times_a_step)?;
        Ok((Workload { order: self.order, forward, backward, overhead: self.overhead }, counts))
    }

    fn stage_count(&self) -> Result<usize> {
        if self.forward.is_empty() {
            return Err(wrong("forward", "it needs a time for each stage"));
        }
        let (option, stages) = match self.stages {
            Some(stages) => ("stages", stages),
            None if self.backward.len() > self.forward.len() => ("backward", self.backward.len()),
            None => ("forward", self.forward.len()),
        };
        match stages {
            1..=MAX_STAGES => Ok(stages),
            _ => Err(wrong(option, format!("a pipeline has 1 to {MAX_STAGES} stages, not {stages}"))),
        }
    }

    fn counts(&self, stages: usize) -> Result<Vec<usize>> {
        let sweep = if self.sweep.is_empty() { &DEFAULT_SWEEP[..] } else { &self.sweep };
        let most = MAX_SLOTS / stages;
        for (option, counts) in [("microbatches", self.microbatches.as_slice()), ("sweep", sweep)] {
            if let Some(count) = counts.iter().find(|count| !(1..=most).contains(count)) {
                return Err(wrong(option, format!("this pipeline can have 1 to {most} microbatches, not {count}")));
            }
        }
        let mut counts = [sweep, self.microbatches.as_slice()].concat();
        counts.sort_unstable();
        counts.dedup();
        let most = MAX_SWEPT_SLOTS / stages;
        if counts.iter().fold(0, |sum: usize, &count| sum.saturating_add(count)) > most {
            return Err(wrong("sweep", format!("its numbers can add up to {most} at most for this pipeline")));
        }
        Ok(counts)
    }
}

/// Each stage's work in a whole step. One time stands for all stages.
fn step_work(option: &str, times: &[f64], stages: usize, times_a_step: f64) -> Result<Vec<f64>> {
    if let Some(time) = times.iter().find(|time| !TIMES.contains(time)) {
        return Err(wrong(option, format!("{time:?} is not between {:e} and {:e}", TIMES.start(), TIMES.end())));
    }
    if times.len() > 1 && times.len() != stages {
        return Err(wrong(option, format!("it has {} times, but the number of stages is {stages}", times.len())));
    }
    Ok(times.iter().cycle().take(stages).map(|time| time * times_a_step).collect())
}

fn wrong(option: &str, cause: impl Display) -> Error {
    Error::config(format!("option `{option}`: {cause}"))
}
