//! Robust statistics. NaN stands for a missing value, and is passed over.

/// The median absolute deviation of a normal distribution, in standard deviations.
const MAD_PER_SIGMA: f64 = 0.6745;

pub(crate) fn sorted(values: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<f64> = values.into_iter().filter(|value| value.is_finite()).collect();
    values.sort_unstable_by(f64::total_cmp);
    values
}

fn quantile_of_sorted(values: &[f64], share: f64) -> f64 {
    let Some(last) = values.len().checked_sub(1) else { return f64::NAN };
    let position = share * last as f64;
    let (below, above) = (values[position.floor() as usize], values[position.ceil() as usize]);
    below + (above - below) * position.fract()
}

pub(crate) fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let mut values: Vec<f64> = values.into_iter().filter(|value| value.is_finite()).collect();
    let Some(last) = values.len().checked_sub(1) else { return f64::NAN };
    let position = share * last as f64;
    let (_, &mut below, higher) = values.select_nth_unstable_by(position as usize, f64::total_cmp);
    if position.fract() == 0.0 { below } else { below + (min(higher.iter().copied()) - below) * position.fract() }
}

pub(crate) fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    quantile(values, 0.5)
}

pub(crate) fn sum(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().filter(|value| value.is_finite()).fold(0.0, |sum, value| sum + value)
}

pub(crate) fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let finite = values.into_iter().filter(|value| value.is_finite());
    let (total, count) = finite.fold((0.0, 0.0), |(total, count), value| (total + value, count + 1.0));
    total / count
}

pub(crate) fn max(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().fold(f64::NAN, f64::max)
}

pub(crate) fn min(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().fold(f64::NAN, f64::min)
}

/// The standard deviation, as the bulk of the values shows it.
pub(crate) fn robust_sigma(values: impl IntoIterator<Item = f64>) -> f64 {
    let values = sorted(values);
    let middle = quantile_of_sorted(&values, 0.5);
    median(values.iter().map(|value| (value - middle).abs())) / MAD_PER_SIGMA
}

/// The standard deviation from one step to the next, over several series. Shifts and rare spikes leave it alone.
pub(crate) fn noise<'a>(series: impl IntoIterator<Item = &'a [f64]>) -> f64 {
    let mut changes = Vec::new();
    for series in series {
        let present: Vec<f64> = series.iter().copied().filter(|value| value.is_finite()).collect();
        changes.extend(present.windows(2).map(|pair| (pair[1] - pair[0]).abs() / std::f64::consts::SQRT_2));
    }
    let changes = sorted(changes);
    let from_median = quantile_of_sorted(&changes, 0.5) / MAD_PER_SIGMA;
    // Real noise has heavy tails, which the median misses; a higher quantile needs enough values to be safe from faults.
    let from_tail = if changes.len() >= 30 { quantile_of_sorted(&changes, 0.8) / 1.2816 } else { 0.0 };
    from_median.max(from_tail)
}

/// What is normal among peers of which up to half may be slow.
///
/// It starts from the faster half and takes in the others for as long as they are within noise, or within `tolerance`.
pub(crate) fn baseline(values: impl IntoIterator<Item = f64>, tolerance: impl Fn(f64) -> f64) -> f64 {
    let values = sorted(values);
    let mut count = values.len().div_ceil(2);
    loop {
        let middle = quantile_of_sorted(&values[..count], 0.5);
        let width = (quantile_of_sorted(&values[..count], 0.75) - quantile_of_sorted(&values[..count], 0.25)) / 1.349;
        let limit = middle + tolerance(middle).max(3.0 * width);
        match values.partition_point(|value| *value <= limit) {
            within if within > count => count = within,
            _ => return middle,
        }
    }
}

/// Pearson's correlation; NaN where either side is constant.
pub(crate) fn correlation(pairs: &[(f64, f64)]) -> f64 {
    let (mean_x, mean_y) = (mean(pairs.iter().map(|pair| pair.0)), mean(pairs.iter().map(|pair| pair.1)));
    let moment = |term: fn(f64, f64) -> f64| sum(pairs.iter().map(|(x, y)| term(x - mean_x, y - mean_y)));
    moment(|x, y| x * y) / (moment(|x, _| x * x) * moment(|_, y| y * y)).sqrt()
}

/// The commonest value; of several, the greatest.
pub(crate) fn mode<T: Ord + Copy>(values: impl IntoIterator<Item = T>) -> Option<T> {
    let mut values: Vec<T> = values.into_iter().collect();
    values.sort_unstable();
    values.chunk_by(|a, b| a == b).max_by_key(|run| run.len()).map(|run| run[0])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_baseline_ignores_a_slow_half_but_not_noise() {
        let within_4_percent = |middle: f64| 0.04 * middle;
        assert_eq!(baseline([100.0, 150.0], within_4_percent), 100.0);
        assert_eq!(baseline([99.0, 101.0, 150.0, 151.0], within_4_percent), 100.0);
        assert_eq!(baseline([98.0, 99.0, 100.0, 101.0, 102.0, f64::NAN], within_4_percent), 100.0);
        assert!(baseline([], within_4_percent).is_nan());
    }

    #[test]
    fn noise_ignores_a_shift() {
        let series = [1.0, 1.0, 1.0, 9.0, 9.0, 9.0];
        assert_eq!(noise([series.as_slice()]), 0.0);
    }
}
