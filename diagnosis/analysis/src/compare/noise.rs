//! Whether a change is beyond noise: Welch's t-test between blocks of steps, and a minimum size.

use statrs::distribution::{ContinuousCDF, StudentsT};

use super::Outcome;
use super::durations::Point;
use crate::stats;

/// Calls depend on each other, so at most this many count as samples.
const MAX_CALLS_BELIEVED: f64 = 200.0;
/// Fewer blocks than this cannot show a trend.
const BLOCKS_FOR_TRENDS: usize = 8;
/// With fewer blocks than this, the t-test misses much.
pub(super) const FEW_BLOCKS: usize = 5;

#[derive(Clone, Copy)]
pub(super) struct Estimate {
    pub(super) value: f64,
    /// Of the value; NaN if it rests on a single sample.
    pub(super) variance: f64,
    /// How many independent samples it is worth.
    pub(super) count: f64,
}

impl Estimate {
    const NOTHING: Self = Self { value: 0.0, variance: 0.0, count: 1e6 };

    /// From each sample's distance to `value`, in order. Autocorrelated samples count as fewer.
    fn new(value: f64, residuals: &[f64], count: usize) -> Self {
        let squares = stats::sum(residuals.iter().map(|residual| residual * residual));
        let together = stats::sum(residuals.windows(2).map(|pair| pair[0] * pair[1])) / squares;
        let is_known = residuals.len() >= BLOCKS_FOR_TRENDS && squares > 0.0;
        let correlation = if is_known { together.clamp(0.0, 0.8) } else { 0.0 };
        let (count, inflation) = (count as f64, (1.0 + correlation) / (1.0 - correlation));
        let variance = if count > 1.0 { inflation * squares / (count * (count - 1.0)) } else { f64::NAN };
        Self { value, variance, count: (count / inflation).max(count.min(4.0)) }
    }

    /// Of the time that `calls` of these take.
    pub(super) fn of_calls(points: &[Point], calls: f64) -> Self {
        let count = stats::sum(points.iter().map(|point| point.1));
        if count == 0.0 {
            return Self::NOTHING;
        }
        let mean = stats::sum(points.iter().map(|(ns, weight)| ns * weight)) / count;
        let squares = stats::sum(points.iter().map(|(ns, weight)| (ns - mean).powi(2) * weight));
        let believed = count.min(MAX_CALLS_BELIEVED);
        let variance = if count < 3.0 { f64::NAN } else { calls * calls * squares / (count - 1.0) / believed };
        Self { value: calls * mean, variance, count: believed }
    }

    /// Of a sum whose parts may be fully correlated.
    pub(super) fn of_sum(parts: &[Self]) -> Self {
        let known = || parts.iter().filter(|part| part.variance.is_finite() && part.count < Self::NOTHING.count);
        let error = stats::sum(known().map(|part| part.variance.sqrt()));
        let noisiest = known().max_by(|a, b| a.variance.total_cmp(&b.variance));
        let (variance, count) = noisiest.map_or((f64::NAN, 1.0), |part| (error * error, part.count));
        Self { value: stats::sum(parts.iter().map(|part| part.value)), variance, count }
    }

    /// The variance of one sample.
    fn spread(&self) -> f64 {
        self.variance * self.count
    }
}

/// The statistics of the blocks of one side.
pub(super) struct Sample {
    pub(super) mean: Estimate,
    /// Without the highest and the lowest fifth of the blocks, so that a stall does not hide a change.
    trimmed: Estimate,
    /// The lowest block and the highest.
    range: (f64, f64),
    pub(super) blocks: usize,
}

impl Sample {
    /// From each block's amount and weight.
    pub(super) fn new(blocks: impl Iterator<Item = (f64, f64)>) -> Self {
        let blocks: Vec<(f64, f64)> = blocks.filter(|(_, weight)| *weight > 0.0).collect();
        if blocks.is_empty() {
            return Self::nothing();
        }
        let weight = stats::mean(blocks.iter().map(|block| block.1));
        let value = stats::mean(blocks.iter().map(|block| block.0)) / weight;
        let residuals: Vec<f64> = blocks.iter().map(|block| (block.0 - value * block.1) / weight).collect();
        let mean = Estimate::new(value, &residuals, blocks.len());

        let values = || blocks.iter().map(|(amount, weight)| amount / weight);
        let (sorted, cut) = (stats::sorted(values()), blocks.len() / 5);
        let trimmed = match sorted.get(cut..sorted.len().saturating_sub(cut)) {
            Some(kept @ [low, .., high]) if cut > 0 => {
                let middle = stats::mean(values().map(|value| value.clamp(*low, *high)));
                let residuals: Vec<f64> = values().map(|value| value.clamp(*low, *high) - middle).collect();
                Estimate::new(stats::mean(kept.iter().copied()), &residuals, kept.len())
            }
            _ => mean,
        };
        Self { mean, trimmed, range: (stats::min(values()), stats::max(values())), blocks: blocks.len() }
    }

    /// Of a name that is never called.
    pub(super) fn nothing() -> Self {
        Self { mean: Estimate::NOTHING, trimmed: Estimate::NOTHING, range: (0.0, 0.0), blocks: usize::MAX }
    }
}

/// What a change has to exceed to be beyond noise.
#[derive(Clone, Copy)]
pub(super) struct Threshold {
    /// The chance of a false alarm that it may have.
    pub(super) chance: f64,
    /// Two runs differ by this much in ways that no step of either shows, such as their hardware.
    pub(super) least_ns: f64,
}

impl Threshold {
    /// The change from one sample to the other, if it is beyond noise.
    pub(super) fn change(self, [before, after]: &[Sample; 2]) -> Option<f64> {
        let half = Self { chance: self.chance / 2.0, ..self };
        let tested = half.difference([before.trimmed, after.trimmed]).or(half.difference([before.mean, after.mean]));
        // A change that sets in during a capture makes that side look noisy. The steadier one shows the true noise.
        let change = after.trimmed.value - before.trimmed.value;
        let steadier = before.trimmed.spread().min(after.trimmed.spread()).sqrt();
        let are_long = [before, after].iter().all(|side| (BLOCKS_FOR_TRENDS..usize::MAX).contains(&side.blocks));
        let stands_out = steadier > 0.0 && change.abs() > (5.0 * steadier).max(2.0 * self.least_ns);
        tested.or(((are_long && stands_out) || self.are_far_apart(before, after)).then_some(change))
    }

    /// Three uneven steps pass no t-test, even if each takes several times as long as any on the other side.
    fn are_far_apart(self, before: &Sample, after: &Sample) -> bool {
        let (low, high) = (before.range.1.min(after.range.1), before.range.0.max(after.range.0));
        let blocks = before.blocks.min(after.blocks);
        let factor = if blocks > 2 && self.chance >= 1e-3 { 1.5 } else { 3.0 };
        blocks > 1 && high > factor * low && high - low > self.least_ns
    }

    pub(super) fn difference(self, [before, after]: [Estimate; 2]) -> Option<f64> {
        // A side with a single sample is taken to be as noisy as the other.
        let filled = |side: Estimate, other: Estimate| match side.variance.is_nan() && other.variance > 0.0 {
            true => (other.spread(), other.count - 1.0),
            false => (side.variance, side.count - 1.0),
        };
        let sides = [filled(before, after), filled(after, before)];
        let (change, variance) = (after.value - before.value, sides[0].0 + sides[1].0);
        if change.abs() <= self.least_ns || variance.is_nan() {
            return None;
        }
        if variance == 0.0 {
            return Some(change);
        }
        let freedom = stats::sum(sides.map(|(part, freedom)| (part / variance).powi(2) / freedom)).recip();
        let freedom = freedom.min(before.count.max(after.count) * 2.0).max(1.0);
        let chance = 2.0 * StudentsT::new(0.0, 1.0, freedom).ok()?.sf(change.abs() / variance.sqrt());
        (chance < self.chance).then_some(change)
    }

    /// The verdict, given the change that was `found`, the one that was `seen`, and the blocks of the shorter side.
    pub(super) fn verdict(self, found: Option<f64>, seen: f64, blocks: usize) -> Outcome {
        match found {
            Some(change) if change > 0.0 => Outcome::Slower,
            Some(_) => Outcome::Faster,
            None if blocks < 3 && seen.abs() > self.least_ns => Outcome::Unknown,
            None if blocks < FEW_BLOCKS && seen.abs() > 5.0 * self.least_ns => Outcome::Unknown,
            None => Outcome::WithinNoise,
        }
    }
}
