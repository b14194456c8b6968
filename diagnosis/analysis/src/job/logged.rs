//! What a log says of its steps besides their times.

use super::Job;
use crate::vocabulary::Framework;

impl Job<'_> {
    /// What the name of its steps shows it to have run on.
    pub(crate) fn framework(&self) -> &'static Framework {
        Framework::of(self.labels.iter().map(|label| &**self.names.text(*label)))
    }

    /// How many of the job's own steps this one stands for.
    pub(crate) fn mean_of(&self, step: usize) -> i64 {
        self.ranks_in_step(step).next().and_then(|it| it.mean_of).unwrap_or(1).max(1)
    }

    /// The number of the first of those.
    pub(crate) fn first_number(&self, step: usize) -> i64 {
        self.steps[step].saturating_sub(self.mean_of(step) - 1)
    }

    pub(crate) fn batch_size(&self, step: usize) -> Option<i64> {
        self.ranks_in_step(step).next()?.batch_size
    }

    /// The batch size of each step. One whose line lacks it has that of the step before.
    pub(crate) fn batch_sizes(&self) -> Vec<Option<i64>> {
        let mut size = None;
        let carry = |step| {
            size = self.batch_size(step).or(size);
            size
        };
        (0..self.steps.len()).map(carry).collect()
    }
}

/// How many times as long a step may take for its larger batch alone.
pub(crate) fn batch_growth(from: Option<i64>, to: Option<i64>) -> f64 {
    from.zip(to).map_or(1.0, |(from, to)| (to as f64 / from as f64).max(1.0))
}
