//! The statistics themselves, on plain numbers.

pub(crate) mod clusters;
pub(crate) mod distribution;
pub(crate) mod log_histogram;
pub(crate) mod peers;
pub(crate) mod shifts;
pub(crate) mod sum;
pub(crate) mod wasserstein;

/// The middle value, or the upper of the two. It reorders `values`, which must not be empty.
fn median(values: &mut [f64]) -> f64 {
    *values.select_nth_unstable_by(values.len() / 2, f64::total_cmp).1
}
