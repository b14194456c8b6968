//! Time that keeps growing. It is taken out before all else, since other detectors would see a staircase of onsets.

use super::blame::{self, Blame, Contrast};
use super::candidate::{Candidate, Fault, Severity};
use super::{JobView, compute, routine};
use crate::job::{Curve, Drift, History, Job, StepPart};
use crate::replay::{Adjustment, WhatIf};
use crate::report::Pattern;
use crate::stats;

/// The share of a step that a drift has to add for a finding: with a culprit or a cause outside the work, and without.
const MIN_RISE: f64 = 0.05;
const MIN_RISE_WITHOUT_CULPRIT: f64 = 0.1;
/// On a CPU, other processes move the step time, so it takes this many times as much.
const ON_A_CPU: f64 = 2.0;
/// A lasting candidate below this share of a step is what the curve has missed of the drift.
const MAX_LEFTOVER: f64 = 0.05;

/// Adds the new steps of a job that is held only in part to its `history`, and gives it the drifts of all its steps.
pub(crate) fn with_drifts<'a>(job: Job<'a>, history: &mut History) -> Job<'a> {
    let exclusions = routine::exclusions(&job, &job.step_times());
    let judged = Vec::from_iter((0..job.steps.len()).filter(|&step| exclusions[step].is_none()));
    Job { drifts: Some(history.follow(&job, &judged)), ..job }
}

pub(super) fn drifts(view: &JobView) -> Vec<Candidate> {
    let drifts = view.job.drifts.clone().unwrap_or_else(|| History::default().follow(view.job, &view.judged));
    drifts.into_iter().filter_map(|drift| candidate(view, drift)).collect()
}

fn candidate(view: &JobView, drift: Drift) -> Option<Candidate> {
    let (job, curve) = (view.job, &drift.curve);
    let excess = Vec::from_iter(job.steps.iter().map(|&step| curve.at(step)));
    let rises = |step: usize| curve.rises.iter().any(|steps| steps.contains(&job.steps[step]));
    let affected = Vec::from_iter((0..excess.len()).filter(|&step| excess[step] > 0.0 || rises(step)));
    let (normal, slow) = lowest_and_highest(view, curve, &excess).filter(|_| !affected.is_empty())?;
    let place = |number: Option<i64>| job.ranks.binary_search_by_key(&number, |rank| rank.number).ok();
    let mut shares = Vec::from_iter(drift.ranks.iter().filter_map(|&(number, share)| Some((place(number)?, share))));
    shares.sort_by_key(|(rank, _)| *rank);

    let contrast = Contrast { slow: &slow, normal: &normal, affected: &affected, pattern: Pattern::Drift };
    let ranks = shares.iter().map(|(rank, _)| *rank).collect();
    let mut candidate = Blame::new(view).explain_as(&contrast, drift.part, ranks);
    let level = |steps: &[usize]| stats::median(steps.iter().map(|&step| excess[step]));
    // The names were measured over a part of the rise, and are told at its peak.
    let to_peak = curve.peak / (level(&slow) - level(&normal));
    candidate.names.retain(|_| to_peak.is_finite());
    candidate.names.iter_mut().for_each(|(_, ns)| *ns *= to_peak);

    candidate.adjustments = match drift.part {
        Some(StepPart::Transfer) => transfer_adjustments(job, &candidate, &excess, [level(&normal), level(&slow)]),
        Some(part) => own_time_adjustments(view, part, &shares, &affected, &excess),
        None => Vec::new(),
    };
    // The step time's own growth was measured, so what the parts leave of it comes off too.
    if let Some(of_steps) = &drift.of_steps {
        let fixed = view.replay.step_times(&WhatIf::new(job, &candidate.adjustments));
        let grown = |step: usize| of_steps.at(job.steps[step]);
        let saved = stats::median(slow.iter().map(|&step| (view.replay.observed[step] - fixed[step]) / grown(step)));
        let left = 1.0 - saved.clamp(0.0, 1.0);
        candidate.adjustments.extend(affected.iter().map(|&step| Adjustment::CutStep { step, ns: left * grown(step) }));
    }
    blame::forget_if_all_alike(view, &mut candidate);
    candidate.ratio = 1.0 + curve.peak / drift.base();
    candidate.excess = stats::mean(affected.iter().map(|&step| excess[step]));
    candidate.severity = if is_large(job, &candidate, curve) { Severity::Medium } else { Severity::Low };
    Some(Candidate { steps: affected.clone(), pattern: Pattern::Drift, drift: Some(drift), ..candidate })
}

/// The steps with the least of the drift and those with the most: from its clearest rise, if enough of that is held.
fn lowest_and_highest(view: &JobView, curve: &Curve, excess: &[f64]) -> Option<(Vec<usize>, Vec<usize>)> {
    let bounds = |steps: &[usize]| {
        let excesses = || steps.iter().map(|&step| excess[step]);
        (stats::min(excesses()), stats::max(excesses()))
    };
    let clearest = view.judged.iter().copied().filter(|&step| curve.clearest.contains(&view.job.steps[step]));
    let clearest = Vec::from_iter(clearest);
    let (within, overall) = (bounds(&clearest), bounds(&view.judged));
    let is_enough = within.1 - within.0 >= 0.25 * (overall.1 - overall.0);
    let (steps, (low, high)) = if is_enough { (&clearest, within) } else { (&view.judged, overall) };
    let near = |end: f64| {
        Vec::from_iter(steps.iter().copied().filter(|&step| (excess[step] - end).abs() <= 0.25 * (high - low)))
    };
    (!steps.is_empty()).then(|| (near(low), near(high)))
}

fn own_time_adjustments(
    view: &JobView,
    part: StepPart,
    shares: &[(usize, f64)],
    steps: &[usize],
    excess: &[f64],
) -> Vec<Adjustment> {
    let work = view.work();
    let adjustment = |rank: usize, step: usize, ns: f64| match part {
        StepPart::Work => Adjustment::ScaleWork { rank, step, by: 1.0 - ns / work[rank][step] },
        _ => Adjustment::CutIdle { rank, step, ns },
    };
    let cells = shares.iter().flat_map(|&(rank, share)| steps.iter().map(move |&step| (rank, step, share)));
    cells.map(|(rank, step, share)| adjustment(rank, step, share * excess[step])).collect()
}

/// The candidate's adjustments undo what transfers grew by between two `levels` of the drift. These undo what each step has of it.
fn transfer_adjustments(job: &Job, candidate: &Candidate, excess: &[f64], [low, high]: [f64; 2]) -> Vec<Adjustment> {
    let scaled = |adjustment: &Adjustment| {
        let Adjustment::ScaleTransfer { matched, by } = *adjustment else { return None };
        let time_at = |excess: f64| (1.0 + (1.0 / by - 1.0) * (excess - low) / (high - low)).max(by);
        let step = job.ops[job.matches[matched].ops[0]].step;
        Some(Adjustment::ScaleTransfer { matched, by: time_at(0.0) / time_at(excess[step]) })
    };
    candidate.adjustments.iter().filter_map(scaled).collect()
}

fn is_large(job: &Job, candidate: &Candidate, curve: &Curve) -> bool {
    let min_rise = match candidate.fault {
        Fault::LateHost | Fault::SlowTransfer => MIN_RISE,
        Fault::Unexplained => MIN_RISE_WITHOUT_CULPRIT,
        _ if candidate.ranks.is_empty() => MIN_RISE_WITHOUT_CULPRIT,
        _ if candidate.ratio < compute::LEAST_CALL_RATIO => f64::INFINITY,
        _ => MIN_RISE,
    };
    let is_on_a_cpu = job.runs_on_cpus() && !job.is_seen_as_a_whole();
    curve.peak >= curve.base * min_rise * if is_on_a_cpu { ON_A_CPU } else { 1.0 }
}

/// Whether `later` is only what taking the drift out has left of it. A jump on top of a drift is a second fault.
pub(super) fn is_leftover(candidate: &Candidate, drift: &Drift, later: &Candidate) -> bool {
    let is_within = |inner: &Candidate, outer: &Candidate| inner.ranks.iter().all(|rank| outer.ranks.contains(rank));
    let is_akin = [candidate.fault, Fault::Unexplained].contains(&later.fault)
        && (is_within(later, candidate) || (later.fault == Fault::SlowTransfer && is_within(candidate, later)));
    // Work can hide a transfer's growth from the step time, and then the curve does not reach back to its start.
    let may_be_hidden_start = candidate.fault == Fault::SlowTransfer && later.fault == Fault::SlowTransfer;
    let begins_in_it = later.pattern == Pattern::Onset && later.steps.first() >= candidate.steps.first();
    let is_small = later.excess < MAX_LEFTOVER * (drift.curve.base + drift.curve.peak);
    is_akin
        && later.pattern != Pattern::Intermittent
        && (is_small || ((begins_in_it || may_be_hidden_start) && !drift.curve.has_jumped))
}
