//! The points of a job's step times that stand above those on both sides of them, beyond noise and the clock's ticks.

use std::ops::Range;

use super::overheads::time_in;
use crate::job::{Job, Levels};
use crate::names::Name;
use crate::stats;

/// The points that show the noise on one side of a delay.
const SIDE_POINTS: usize = 48;

/// Slow points in a row.
pub(crate) struct Delay {
    pub(crate) steps: Range<usize>,
    /// The highest of them, the time of a step around it, and its own time over that.
    pub(crate) peak: usize,
    pub(crate) level: f64,
    pub(crate) ratio: f64,
    /// What all steps that they stand for have lost.
    pub(crate) lost: f64,
    /// The host overhead that accounts for it, if the log shows one.
    pub(crate) overhead: Option<Name>,
}

pub(crate) struct Delays {
    pub(crate) all: Vec<Delay>,
    /// The logarithm of each usual point over its level, and their spread.
    logs: Vec<f64>,
    spread: f64,
}

/// The delays in `times`, above the steps that `is_usual` accepts.
pub(crate) fn find(job: &Job, times: &[f64], is_usual: impl Fn(usize) -> bool) -> Delays {
    let (limits, around) = (&job.thresholds.pauses, Levels::new(job, times, &is_usual));
    let levels = Vec::from_iter((0..times.len()).map(|step| around.at(step, limits.baseline_quantile)));
    let ratio = |step: usize| times[step] / levels[step];
    let logs = Vec::from_iter((0..times.len()).map(|step| if is_usual(step) { ratio(step).ln() } else { f64::NAN }));
    let noise = stats::lower_sigma(logs.iter().copied());

    let min_ratio = job.thresholds.step_spikes.min_ratio.max((limits.min_sigmas * noise).exp());

    let is_slow = |&step: &usize| {
        // The point may have been rounded up and its level down.
        let ticks = || job.resolution(step) + job.usual_resolution(around.sides(step).into_iter().flatten());
        ratio(step).is_finite() && ratio(step) >= min_ratio && times[step] - levels[step] > ticks()
    };
    // Noise between two delays must not join them.
    let excess = |step: usize| times[step] - levels[step];
    let is_valley = |&step: &usize| {
        (1..times.len() - 1).contains(&step)
            && excess(step) < job.thresholds.episodes.gap_level * excess(step - 1).min(excess(step + 1))
    };
    let slow = Vec::from_iter((0..times.len()).filter(is_slow).filter(|step| !is_valley(step)));
    let delay = |steps: &[usize]| {
        let lost = |step: usize| (times[step] - levels[step]) * job.mean_of(step) as f64;
        let peak = steps.iter().copied().max_by(|&a, &b| lost(a).total_cmp(&lost(b))).unwrap_or(steps[0]);
        Delay {
            steps: steps[0]..steps[0] + steps.len(),
            peak,
            level: levels[peak],
            ratio: ratio(peak),
            lost: stats::sum(steps.iter().map(|&step| lost(step))),
            overhead: overhead_in(job, &around, peak, times[peak] - levels[peak]),
        }
    };
    let all = slow.chunk_by(|step, next| step + 1 == *next).map(delay).collect();
    Delays { all, spread: spread(&logs), logs }
}

impl Delays {
    /// By how many sigmas a delay stands out, in the whole job or on either side of it, whichever is the noisiest.
    ///
    /// Stalls that come close together look like upward noise, so nearby that counts only if the job `is_slowed` there.
    pub(crate) fn sigmas(&self, delay: &Delay, is_slowed: bool) -> f64 {
        let noise = |side: &[f64; SIDE_POINTS]| if is_slowed { spread(side) } else { stats::lower_sigma(*side) };
        let sides =
            [self.logs[..delay.steps.start].last_chunk::<SIDE_POINTS>(), self.logs[delay.steps.end..].first_chunk()];
        delay.ratio.ln() / sides.into_iter().flatten().map(noise).fold(self.spread, f64::max)
    }
}

/// The standard deviation, from below or from above, whichever is wider. Batches often vary only upwards.
fn spread(values: &[f64]) -> f64 {
    /// The upper quartile of a normal distribution, in standard deviations.
    const QUARTILE: f64 = 0.674;
    let [median, upper] = [0.5, 0.75].map(|share| stats::quantile(values.iter().copied(), share));
    stats::lower_sigma(values.iter().copied()).max((upper - median) / QUARTILE)
}

/// The overhead whose timer has most of a step's `excess`, or else a flush of the allocator that the steps around lack.
fn overhead_in(job: &Job, around: &Levels, step: usize, excess: f64) -> Option<Name> {
    let (detection, near) = (&job.thresholds.detection, Vec::from_iter(around.sides(step).into_iter().flatten()));
    let time = |name: Name, step: usize| stats::max(job.ranks_in_step(step).map(|it| time_in(&it.stalls, name)));
    let has_grown = |name: &Name| {
        let usual = stats::quantile(near.iter().map(|&near| time(*name, near)), detection.low_quantile);
        job.names.meaning(*name).overhead.is_some() && time(*name, step) - usual >= detection.dominant_share * excess
    };
    let mut timers = job.ranks_in_step(step).flat_map(|it| &it.stalls).map(|timer| timer.name);
    timers.find(has_grown).or_else(|| job.flushes_in(&[step], &near))
}

impl Delay {
    /// Its size, as a number of usual steps.
    pub(crate) fn lost_steps(&self) -> f64 {
        self.lost / self.level
    }
}
