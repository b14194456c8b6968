//! Steps that become slower and stay so, for a reason that no comparison between peers has found.

use super::JobView;
use super::blame::{self, Blame, Contrast};
use super::candidate::{self, Candidate, Fault, Severity};
use crate::job::batch_growth;
use crate::report::Pattern;
use crate::stats;

const LEAST_RATIO: f64 = 1.04;
/// A shift that no rank can be blamed for is a note below this.
const LEAST_RATIO_WITHOUT_CULPRIT: f64 = 1.1;
/// On a CPU, other processes move the step time by this much.
const LEAST_RATIO_ON_A_NOISY_HOST: f64 = 1.5;
const MIN_FALLS_OF_WANDERING: usize = 4;
/// In standard deviations.
const WANDERING_REACH: f64 = 5.0;

pub(super) fn shifts(view: &JobView) -> Vec<Candidate> {
    let blame = Blame::new(view);
    let mut levels: Vec<&[usize]> = Vec::new();
    for steps in view.judged.chunk_by(|&a, &b| view.batch_sizes[a] == view.batch_sizes[b]) {
        let onsets = stats::change_points(steps.iter().map(|&step| blame.times[step]), LEAST_RATIO);
        let onsets = Vec::from_iter(onsets.into_iter().map(|index| steps[index]));
        levels.extend(steps.chunk_by(|_, next| !onsets.contains(next)));
    }
    let noise = stats::noise([blame.times.as_slice()]) / view.step_time;

    // Step times that go up and down all the time are the job's usual noise. The faster steps show how far that reaches.
    let time = |share: f64| stats::quantile(view.judged.iter().map(|&step| blame.times[step]), share);
    let falls = levels.windows(2).filter(|pair| blame.level(pair[1]) < blame.level(pair[0])).count();
    let is_one_size = view.batch_sizes.windows(2).all(|pair| pair[0] == pair[1]);
    let wanders = falls >= MIN_FALLS_OF_WANDERING && is_one_size;
    let (usual, reach) = (time(0.4), if wanders { 1.0 + WANDERING_REACH * (1.0 - time(0.1) / time(0.4)) } else { 0.0 });
    let top_of_wandering = |before: f64| reach * if before > reach * usual { before } else { usual };

    let mut candidates = Vec::new();
    for (index, pair) in levels.windows(2).enumerate() {
        let at_same_batch = |level: &[usize]| {
            blame.level(level) / batch_growth(view.batch_sizes[pair[0][0]], view.batch_sizes[level[0]])
        };
        let (before, after) = (blame.level(pair[0]), at_same_batch(pair[1]));
        let standard_error = noise * (1.0 / pair[0].len() as f64 + 1.0 / pair[1].len() as f64).sqrt();
        if after / before < LEAST_RATIO.max(1.0 + 5.0 * standard_error) {
            continue;
        }
        let recovery = levels[index + 1..].iter().find(|level| at_same_batch(level) < before.midpoint(after));
        let affected: Vec<usize> = (pair[1][0]..recovery.map_or(view.job.steps.len(), |level| level[0])).collect();
        let mut candidate =
            blame.explain(&Contrast { slow: pair[1], normal: pair[0], affected: &affected, pattern: Pattern::Onset });
        blame::forget_if_all_alike(view, &mut candidate);
        let has_culprit = candidate.fault != Fault::Unexplained
            && (!candidate.ranks.is_empty() || candidate.fault != Fault::SlowWork);
        let is_plain =
            names_a_chore(view, &candidate) || (candidate.fault == Fault::SlowTransfer && candidate.ratio >= 2.5);
        let least = match has_culprit {
            _ if view.job.depth.is_on_host() && noise > 0.02 && !is_plain => LEAST_RATIO_ON_A_NOISY_HOST,
            true if view.job.depth.is_on_host() => LEAST_RATIO_WITHOUT_CULPRIT.min(1.0 + 3.0 * noise).max(LEAST_RATIO),
            true if candidate.fault == Fault::SlowWork && candidate.ratio < 1.075 => f64::INFINITY,
            true => LEAST_RATIO,
            false => LEAST_RATIO_WITHOUT_CULPRIT,
        };
        if after / before < least || (!has_culprit && after < top_of_wandering(before)) {
            candidate.severity = Severity::Low;
        }
        candidates.push(candidate);
    }
    // A slowdown that ends and comes back is one fault. One on top of another is a second.
    let comes_back = |a: &Candidate, b: &Candidate| {
        a.ranks == b.ranks && a.severity == b.severity && a.steps.last() < b.steps.first()
    };
    let mut candidates = candidate::merged(candidates, comes_back);
    for candidate in
        candidates.iter_mut().filter(|candidate| candidate.steps.windows(2).any(|pair| pair[1] > pair[0] + 1))
    {
        candidate.pattern = Pattern::Intermittent;
    }
    candidates
}

pub(super) fn names_a_chore(view: &JobView, candidate: &Candidate) -> bool {
    candidate.fault == Fault::LateHost
        && candidate.names.iter().take(2).any(|(name, _)| view.job.names.meaning(*name).overhead.is_some())
}
