//! Looks for steps that become slower and stay so, by the change points of the step time.
//!
//! It finds what no comparison between peers can: a fault on all ranks, or in a log with only the whole job's times.

use lagline_core::Result;

use crate::detect::candidate::{Candidate, Fault, Severity};
use crate::detect::detector::Detector;
use crate::detect::shared::blame::{self, Blame, Contrast};
use crate::detect::shared::overheads::names_an_overhead;
use crate::detect::view::JobView;
use crate::job::batch_growth;
use crate::report::Pattern;
use crate::stats;
use crate::thresholds::Thresholds;
use crate::tracker::candidates::merged;

pub(super) struct StepShift;

impl Detector for StepShift {
    fn name(&self) -> &str {
        "step_shift"
    }

    fn detect(&self, view: &JobView) -> Result<Vec<Candidate>> {
        let Thresholds { compute, detection, step_shifts, .. } = view.thresholds();
        if view.job.shows_only_pace() {
            return Ok(Vec::new());
        }
        let blame = Blame::new(view);
        let mut levels: Vec<&[usize]> = Vec::new();
        for steps in view.judged.chunk_by(|&a, &b| view.batch_sizes[a] == view.batch_sizes[b]) {
            let onsets = stats::change_points(steps.iter().map(|&step| blame.times[step]), step_shifts.min_ratio);
            let onsets = Vec::from_iter(onsets.into_iter().map(|index| steps[index]));
            levels.extend(steps.chunk_by(|_, next| !onsets.contains(next)));
        }
        let noise = stats::noise([&blame.times]) / view.step_time;

        // Step times that go up and down all the time are the job's usual noise. The faster steps show how far that reaches.
        let time = |share: f64| stats::quantile(view.judged.iter().map(|&step| blame.times[step]), share);
        let falls = levels.windows(2).filter(|pair| blame.level(pair[1]) < blame.level(pair[0])).count();
        let is_one_size = view.batch_sizes.windows(2).all(|pair| pair[0] == pair[1]);
        let wanders = falls >= step_shifts.wandering_falls && is_one_size;
        let (usual, low) = (time(step_shifts.wandering_centre), time(step_shifts.wandering_low));
        let reach = if wanders { 1.0 + step_shifts.wandering_sigmas * (1.0 - low / usual) } else { 0.0 };
        let top_of_wandering = |before: f64| reach * if before > reach * usual { before } else { usual };

        let mut candidates = Vec::new();
        for (index, pair) in levels.windows(2).enumerate() {
            let at_same_batch = |level: &[usize]| {
                blame.level(level) / batch_growth(view.batch_sizes[pair[0][0]], view.batch_sizes[level[0]])
            };
            let (before, after) = (blame.level(pair[0]), at_same_batch(pair[1]));
            let standard_error = noise * (1.0 / pair[0].len() as f64 + 1.0 / pair[1].len() as f64).sqrt();
            if after / before < step_shifts.min_ratio.max(1.0 + detection.significance * standard_error) {
                continue;
            }
            let recovery = levels[index + 1..].iter().find(|level| at_same_batch(level) < before.midpoint(after));
            let affected: Vec<usize> = (pair[1][0]..recovery.map_or(view.job.steps.len(), |level| level[0])).collect();
            let mut candidate = blame.explain(&Contrast {
                slow: pair[1],
                normal: pair[0],
                affected: &affected,
                pattern: Pattern::Onset,
            });
            blame::forget_if_all_alike(view, &mut candidate);
            let has_culprit = candidate.fault != Fault::Unexplained
                && (!candidate.ranks.is_empty() || candidate.fault != Fault::SlowWork);
            let is_clear = names_an_overhead(view, &candidate)
                || (candidate.fault == Fault::SlowTransfer && candidate.ratio >= step_shifts.clear_transfer_ratio);
            let min_ratio = match has_culprit {
                _ if view.job.depth.is_on_host() && noise > step_shifts.noisy_cpu && !is_clear => {
                    step_shifts.min_ratio_on_noisy_cpu
                }
                true if view.job.depth.is_on_host() => step_shifts
                    .min_ratio_without_culprit
                    .min(1.0 + detection.noise_sigmas * noise)
                    .max(step_shifts.min_ratio),
                true if candidate.fault == Fault::SlowWork && candidate.ratio < compute.min_call_ratio => f64::INFINITY,
                true => step_shifts.min_ratio,
                false => step_shifts.min_ratio_without_culprit,
            };
            if after / before < min_ratio || (!has_culprit && after < top_of_wandering(before)) {
                candidate.severity = Severity::Low;
            }
            candidates.push(candidate);
        }
        // A slowdown that ends and comes back is one fault. One on top of another is a second.
        let comes_back = |a: &Candidate, b: &Candidate| {
            a.ranks == b.ranks && a.severity == b.severity && a.steps.last() < b.steps.first()
        };
        let mut candidates = merged(candidates, comes_back);
        for candidate in
            candidates.iter_mut().filter(|candidate| candidate.steps.windows(2).any(|pair| pair[1] > pair[0] + 1))
        {
            candidate.pattern = Pattern::Intermittent;
        }
        Ok(candidates)
    }
}
