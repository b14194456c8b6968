//! Time that keeps growing. It is taken out before all else, since other detectors would see a staircase of onsets.

use super::blame::{self, Blame, Contrast};
use super::signal::{Fault, Signal, Weight};
use super::{Case, compute, routine};
use crate::job::{Curve, Drift, History, Job, Part};
use crate::replay::{Fix, Remedy};
use crate::report::Pattern;
use crate::stats;

/// The share of a step that a drift has to add for a finding: with a culprit or a cause outside the work, and without.
const MIN_RISE: f64 = 0.05;
const MIN_RISE_WITHOUT_CULPRIT: f64 = 0.1;
/// On a CPU, other processes move the step time, so it takes this many times as much.
const ON_A_CPU: f64 = 2.0;
/// A lasting signal below this share of a step is what the curve has missed of the drift.
const MAX_LEFTOVER: f64 = 0.05;

/// Adds the new steps of a job that is held only in part to its `history`, and gives it the drifts of all its steps.
pub(crate) fn with_drifts<'a>(job: Job<'a>, history: &mut History) -> Job<'a> {
    let excuses = routine::excuses(&job, &job.step_times());
    let judged = Vec::from_iter((0..job.steps.len()).filter(|&step| excuses[step].is_none()));
    Job { drifts: Some(history.follow(&job, &judged)), ..job }
}

pub(super) fn drifts(case: &Case) -> Vec<Signal> {
    let drifts = case.job.drifts.clone().unwrap_or_else(|| History::default().follow(case.job, &case.judged));
    drifts.into_iter().filter_map(|drift| signal(case, drift)).collect()
}

fn signal(case: &Case, drift: Drift) -> Option<Signal> {
    let (job, curve) = (case.job, &drift.curve);
    let excess = Vec::from_iter(job.steps.iter().map(|&step| curve.at(step)));
    let rises = |step: usize| curve.rises.iter().any(|steps| steps.contains(&job.steps[step]));
    let affected = Vec::from_iter((0..excess.len()).filter(|&step| excess[step] > 0.0 || rises(step)));
    let (normal, slow) = lowest_and_highest(case, curve, &excess).filter(|_| !affected.is_empty())?;
    let place = |number: Option<i64>| job.ranks.binary_search_by_key(&number, |rank| rank.number).ok();
    let mut shares = Vec::from_iter(drift.ranks.iter().filter_map(|&(number, share)| Some((place(number)?, share))));
    shares.sort_by_key(|(rank, _)| *rank);

    let contrast = Contrast { slow: &slow, normal: &normal, affected: &affected, pattern: Pattern::Drift };
    let ranks = shares.iter().map(|(rank, _)| *rank).collect();
    let mut signal = Blame::new(case).explain_as(&contrast, drift.part, ranks);
    let level = |steps: &[usize]| stats::median(steps.iter().map(|&step| excess[step]));
    // The names were measured over a part of the rise, and are told at its peak.
    let to_peak = curve.peak / (level(&slow) - level(&normal));
    signal.names.retain(|_| to_peak.is_finite());
    signal.names.iter_mut().for_each(|(_, ns)| *ns *= to_peak);

    signal.fixes = match drift.part {
        Some(Part::Transfer) => transfer_fixes(job, &signal, &excess, [level(&normal), level(&slow)]),
        Some(part) => own_time_fixes(case, part, &shares, &affected, &excess),
        None => Vec::new(),
    };
    // The step time's own growth was measured, so what the parts leave of it comes off too.
    if let Some(of_steps) = &drift.of_steps {
        let fixed = case.replay.step_times(&Remedy::new(job, &signal.fixes));
        let grown = |step: usize| of_steps.at(job.steps[step]);
        let saved = stats::median(slow.iter().map(|&step| (case.replay.observed[step] - fixed[step]) / grown(step)));
        let left = 1.0 - saved.clamp(0.0, 1.0);
        signal.fixes.extend(affected.iter().map(|&step| Fix::CutStep { step, ns: left * grown(step) }));
    }
    blame::forget_if_all_alike(case, &mut signal);
    signal.ratio = 1.0 + curve.peak / drift.base();
    signal.excess = stats::mean(affected.iter().map(|&step| excess[step]));
    signal.weight = if is_large(job, &signal, curve) { Weight::ByCost } else { Weight::Slight };
    Some(Signal { steps: affected.clone(), pattern: Pattern::Drift, drift: Some(drift), ..signal })
}

/// The steps with the least of the drift and those with the most: from its clearest rise, if enough of that is held.
fn lowest_and_highest(case: &Case, curve: &Curve, excess: &[f64]) -> Option<(Vec<usize>, Vec<usize>)> {
    let bounds = |steps: &[usize]| {
        let excesses = || steps.iter().map(|&step| excess[step]);
        (stats::min(excesses()), stats::max(excesses()))
    };
    let clearest = case.judged.iter().copied().filter(|&step| curve.clearest.contains(&case.job.steps[step]));
    let clearest = Vec::from_iter(clearest);
    let (within, overall) = (bounds(&clearest), bounds(&case.judged));
    let is_enough = within.1 - within.0 >= 0.25 * (overall.1 - overall.0);
    let (steps, (low, high)) = if is_enough { (&clearest, within) } else { (&case.judged, overall) };
    let near = |end: f64| {
        Vec::from_iter(steps.iter().copied().filter(|&step| (excess[step] - end).abs() <= 0.25 * (high - low)))
    };
    (!steps.is_empty()).then(|| (near(low), near(high)))
}

fn own_time_fixes(case: &Case, part: Part, shares: &[(usize, f64)], steps: &[usize], excess: &[f64]) -> Vec<Fix> {
    let work = case.work();
    let fix = |rank: usize, step: usize, ns: f64| match part {
        Part::Work => Fix::ScaleWork { rank, step, by: 1.0 - ns / work[rank][step] },
        _ => Fix::CutIdle { rank, step, ns },
    };
    let cells = shares.iter().flat_map(|&(rank, share)| steps.iter().map(move |&step| (rank, step, share)));
    cells.map(|(rank, step, share)| fix(rank, step, share * excess[step])).collect()
}

/// The signal's fixes undo what transfers grew by between two `levels` of the drift. These undo what each step has of it.
fn transfer_fixes(job: &Job, signal: &Signal, excess: &[f64], [low, high]: [f64; 2]) -> Vec<Fix> {
    let scaled = |fix: &Fix| {
        let Fix::ScaleTransfer { matched, by } = *fix else { return None };
        let time_at = |excess: f64| (1.0 + (1.0 / by - 1.0) * (excess - low) / (high - low)).max(by);
        let step = job.ops[job.matches[matched].ops[0]].step;
        Some(Fix::ScaleTransfer { matched, by: time_at(0.0) / time_at(excess[step]) })
    };
    signal.fixes.iter().filter_map(scaled).collect()
}

fn is_large(job: &Job, signal: &Signal, curve: &Curve) -> bool {
    let min_rise = match signal.fault {
        Fault::LateHost | Fault::SlowTransfer => MIN_RISE,
        Fault::Unexplained => MIN_RISE_WITHOUT_CULPRIT,
        _ if signal.ranks.is_empty() => MIN_RISE_WITHOUT_CULPRIT,
        _ if signal.ratio < compute::LEAST_CALL_RATIO => f64::INFINITY,
        _ => MIN_RISE,
    };
    let is_on_a_cpu = job.runs_on_cpus() && !job.is_seen_as_a_whole();
    curve.peak >= curve.base * min_rise * if is_on_a_cpu { ON_A_CPU } else { 1.0 }
}

/// Whether `later` is only what taking the drift out has left of it. A jump on top of a drift is a second fault.
pub(super) fn is_leftover(signal: &Signal, drift: &Drift, later: &Signal) -> bool {
    let is_within = |inner: &Signal, outer: &Signal| inner.ranks.iter().all(|rank| outer.ranks.contains(rank));
    let is_akin = [signal.fault, Fault::Unexplained].contains(&later.fault)
        && (is_within(later, signal) || (later.fault == Fault::SlowTransfer && is_within(signal, later)));
    // Work can hide a transfer's growth from the step time, and then the curve does not reach back to its start.
    let may_be_hidden_start = signal.fault == Fault::SlowTransfer && later.fault == Fault::SlowTransfer;
    let begins_in_it = later.pattern == Pattern::Onset && later.steps.first() >= signal.steps.first();
    let is_small = later.excess < MAX_LEFTOVER * (drift.curve.base + drift.curve.peak);
    is_akin
        && later.pattern != Pattern::Intermittent
        && (is_small || ((begins_in_it || may_be_hidden_start) && !drift.curve.has_jumped))
}
