//! Decides which members of a group are slow.

use statrs::distribution::{ContinuousCDF, Normal};

use super::sum::Moments;
use super::upper_median;

/// By default, a member matters if its mean is this many times the baseline.
pub(crate) const DEFAULT_RATIO: f64 = 1.08;
/// The accepted chance of flagging anyone in a group of equals.
const FALSE_ALARM: f64 = 1e-5;
/// The noise of one sample, relative to the baseline, until the samples tell otherwise.
const ASSUMED_NOISE: f64 = 0.025;
/// How many samples that assumption is worth.
const ASSUMED_SAMPLES: f64 = 2.0;
/// With fewer in the faster half, the spread of their means says too little.
const MIN_PEERS_FOR_SPREAD: usize = 4;
/// In the lower half of a normal distribution: how far the median lies from the centre, and from the median value.
const HALF_NORMAL_OFFSET: f64 = 0.674;
const HALF_NORMAL_MAD: f64 = 0.399;

/// For each member, whether its excess over the faster half matters, and is beyond noise.
pub(crate) fn flag_slow(members: &[Moments], ratio: f64) -> Vec<bool> {
    let mut faster = members.to_vec();
    faster.sort_by(|a, b| a.mean.total_cmp(&b.mean));
    faster.truncate(members.len().div_ceil(2));
    let Some(baseline) = faster.get(faster.len() / 2).map(|member| member.mean) else { return Vec::new() };

    let samples: f64 = faster.iter().map(|member| member.count).sum();
    let scatter: f64 = faster.iter().map(|member| member.scatter).sum();
    let sample_variance = (scatter + ASSUMED_SAMPLES * (ASSUMED_NOISE * baseline).powi(2))
        / (samples - faster.len() as f64 + ASSUMED_SAMPLES);
    // The more members there are, the further the slowest of them strays by chance.
    let sigmas = -Normal::standard().inverse_cdf(FALSE_ALARM / members.len() as f64);
    let least = f64::max((ratio - 1.0) * baseline.abs(), (sigmas + HALF_NORMAL_OFFSET) * spread(&faster, baseline));

    let is_slow = |member: &Moments| {
        let by_chance = sigmas * (sample_variance * (1.0 / member.count + 1.0 / samples)).sqrt();
        // A spike or two raise a member's own error as much as its mean.
        let by_spikes = 2.0 * member.deviation() / member.count.sqrt();
        member.mean - baseline > least.max(by_chance).max(by_spikes)
    };
    members.iter().map(is_slow).collect()
}

/// The standard deviation of healthy members' means, as the faster half shows it.
fn spread(faster: &[Moments], baseline: f64) -> f64 {
    if faster.len() < MIN_PEERS_FOR_SPREAD {
        return 0.0;
    }
    let mut distances: Vec<f64> = faster.iter().map(|member| (member.mean - baseline).abs()).collect();
    // A second zero makes this the lower of two middle values: in a small group the upper one is far too large.
    distances.push(0.0);
    upper_median(&mut distances) / HALF_NORMAL_MAD
}
