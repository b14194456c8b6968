//! The statistics themselves, on plain numbers.

pub(crate) mod clusters;
pub(crate) mod distribution;
mod line;
pub(crate) mod log_histogram;
pub(crate) mod peers;
pub(crate) mod piecewise;
pub(crate) mod points;
pub(crate) mod shifts;
pub(crate) mod slope;
pub(crate) mod sum;
pub(crate) mod wasserstein;

/// The median absolute deviation of a normal distribution, in standard deviations.
pub(crate) const MAD_PER_SIGMA: f64 = 0.6745;

/// The middle value, or the upper of the two, so that it is one of the `values`. It reorders them. There must be one.
fn upper_median(values: &mut [f64]) -> f64 {
    *values.select_nth_unstable_by(values.len() / 2, f64::total_cmp).1
}

/// The size of each change between neighbours, scaled to that of the noise in one value. Shifts touch few of them.
pub(crate) fn changes(series: &[f64]) -> impl Iterator<Item = f64> {
    let present = series.iter().filter(|value| value.is_finite());
    present.clone().zip(present.skip(1)).map(|(before, after)| (after - before).abs() / std::f64::consts::SQRT_2)
}

/// The standard deviation of the noise, from the median change.
fn noise(series: &[f64]) -> f64 {
    let mut changes = Vec::from_iter(changes(series));
    if changes.is_empty() { 0.0 } else { upper_median(&mut changes) / MAD_PER_SIGMA }
}
