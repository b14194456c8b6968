//! Runs of one training, each resumed from the one before. Each is a job of its own.

use lagline_jobs::JobId;

use crate::names::Name;
use crate::stats;

/// How many of a run's last steps stand for its pace.
const LAST_STEPS: usize = 100;

/// What the next run is held against.
#[derive(Clone)]
pub(crate) struct Run {
    pub(crate) job: JobId,
    pub(crate) world_size: Option<i64>,
    pub(crate) hosts: Vec<Name>,
    /// The numbers of its first and its last steps, in order, each with its time.
    pub(crate) steps: Vec<(i64, f64)>,
    /// The global batch size at its end, and how many of its last steps have it.
    pub(crate) batch_size: Option<i64>,
    pub(crate) steps_at_batch_size: usize,
    /// When its first and its last step began, where a clock says so.
    pub(crate) moments: Option<(i64, i64)>,
}

impl Run {
    pub(crate) fn last_times(&self) -> Vec<f64> {
        let count = LAST_STEPS.min(self.steps_at_batch_size);
        self.steps[self.steps.len().saturating_sub(count)..].iter().map(|(_, time)| *time).collect()
    }

    /// The latest of `runs` that this one takes up: from a step that it had reached, and not from its start.
    pub(super) fn resumes<'a>(&self, runs: impl Iterator<Item = &'a Run>) -> Option<&'a Run> {
        let &(first, _) = self.steps.first()?;
        let is_taken_up = |earlier: &&Run| {
            let [(from, _), .., (to, _)] = earlier.steps[..] else { return false };
            // A log's first timed line can be two intervals on.
            let reach = 2 * earlier.interval().max(self.interval());
            let is_later = self.moments.zip(earlier.moments).is_none_or(|(own, theirs)| own.0 > theirs.1);
            let is_alike = self.world_size.zip(earlier.world_size).is_none_or(|(own, theirs)| own == theirs);
            is_later && is_alike && first > from.saturating_add(reach) && first <= to.saturating_add(reach)
        };
        runs.filter(is_taken_up).max_by_key(|run| (run.moments, run.steps[0].0))
    }

    /// How many steps lie between two that were logged.
    fn interval(&self) -> i64 {
        let distances = self.steps.windows(2).take(LAST_STEPS).map(|pair| pair[1].0.saturating_sub(pair[0].0));
        stats::mode(distances).unwrap_or(1).min(1 << 32)
    }
}
