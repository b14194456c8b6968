//! Samples of ranks and steps, so that the work for each candidate does not grow with the job.

pub(crate) const MAX_SAMPLED_RANKS: usize = 16;
pub(crate) const MAX_SAMPLED_STEPS: usize = 64;

/// At most `count` of the items, evenly spaced.
pub(crate) fn sample(items: &[usize], count: usize) -> Vec<usize> {
    items.iter().copied().step_by(items.len().div_ceil(count).max(1)).collect()
}
