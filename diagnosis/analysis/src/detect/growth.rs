//! What a fault with an onset, or a rare one, was seen to add to the steps.

use super::candidate::Candidate;
use super::view::JobView;
use crate::report::Pattern;
use crate::stats;
use crate::thresholds::Thresholds;

pub(super) fn measure(view: &JobView, candidates: &mut [Candidate]) {
    // A window is as long with a fault as without. Where only the pace is known, the detectors have measured just this.
    if view.job.is_cut_into_windows() || view.job.shows_only_pace() {
        return;
    }
    for own in 0..candidates.len() {
        let others = || candidates.iter().enumerate().filter(|(index, _)| *index != own).map(|(_, other)| other);
        let measure = if candidates[own].pattern == Pattern::Intermittent { in_its_steps } else { at_onset };
        candidates[own].growth = measure(view, &candidates[own], others().collect());
    }
}

/// The mean by which its steps exceed the nearest ones that have the same other faults.
fn in_its_steps(view: &JobView, candidate: &Candidate, others: Vec<&Candidate>) -> Option<f64> {
    let detection = &view.thresholds().detection;
    let excess = |step: &usize| {
        let place = view.judged.binary_search(step).ok()?;
        let around =
            view.judged[place.saturating_sub(detection.neighbours)..].iter().take(2 * detection.neighbours + 1);
        let is_comparable = |near: &&usize| {
            !candidate.has_step(**near)
                && view.batch_sizes[**near] == view.batch_sizes[*step]
                && others.iter().all(|other| other.has_step(**near) == other.has_step(*step))
        };
        let usual: Vec<f64> = around.filter(is_comparable).map(|&near| view.replay.observed[near]).collect();
        (usual.len() >= detection.min_steps).then(|| view.replay.observed[*step] - stats::median(usual))
    };
    let excesses = candidate.steps.iter().map(excess).collect::<Option<Vec<f64>>>();
    excesses.filter(|_| !candidate.is_against_peers).map(stats::mean)
}

/// The mean step with the fault, less the mean step before it, among steps that have the same other faults.
fn at_onset(view: &JobView, candidate: &Candidate, others: Vec<&Candidate>) -> Option<f64> {
    let Thresholds { costs, detection, .. } = view.thresholds();
    let (first, last) = (*candidate.steps.first()?, *candidate.steps.last()?);
    let is_amid_a_drift = others.iter().any(|other| other.pattern == Pattern::Drift);
    if candidate.pattern != Pattern::Onset || !candidate.handovers.is_empty() || is_amid_a_drift {
        return None;
    }
    let (rare, lasting): (Vec<&Candidate>, Vec<&Candidate>) =
        others.iter().partition(|other| other.pattern == Pattern::Intermittent);
    // A stall may hide the fault in its steps, which only a replay can tell.
    let may_hide_it = |other: &&Candidate| other.steps.iter().any(|step| candidate.has_step(*step));
    if lasting.iter().any(|other| other.has_step(first) != other.has_step(last))
        || (view.replay.knows_dependencies() && rare.iter().any(may_hide_it))
    {
        return None;
    }
    let is_comparable = |step: &&usize| {
        view.batch_sizes[**step] == view.batch_sizes[first]
            && !rare.iter().any(|other| other.has_step(**step))
            && lasting.iter().all(|other| other.has_step(**step) == other.has_step(first))
    };
    let times = |steps: std::ops::Range<usize>| {
        let comparable = view.judged.iter().filter(|step| steps.contains(step)).filter(is_comparable);
        Some(comparable.map(|&step| view.replay.observed[step]).collect::<Vec<f64>>())
            .filter(|times| times.len() >= detection.min_steps)
    };
    let (before, during) = (times(0..first)?, times(first..last + 1)?);
    let variance_of_mean = |times: &[f64]| stats::robust_sigma(times.iter().copied()).powi(2) / times.len() as f64;
    let standard_error = (variance_of_mean(&before) + variance_of_mean(&during)).sqrt();
    let level = stats::mean(during);
    (standard_error <= costs.max_growth_error * level || !view.replay.knows_dependencies())
        .then(|| level - stats::median(before))
}
