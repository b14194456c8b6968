//! What a fault with an onset, or a rare one, was seen to add to the steps.

use super::{Case, Signal};
use crate::report::Pattern;
use crate::stats;

const LEAST_STEPS: usize = 3;
/// Steps on either side that a rare fault's step is held against.
const REACH: usize = 8;
/// Where the growth is less sure than this share of a step, a replay that knows the dependencies does better.
const MOST_STANDARD_ERROR: f64 = 0.015;

pub(super) fn measure(case: &Case, signals: &mut [Signal]) {
    // A window is as long with a fault as without.
    if case.job.is_cut_into_windows() {
        return;
    }
    for own in 0..signals.len() {
        let others = || signals.iter().enumerate().filter(|(index, _)| *index != own).map(|(_, other)| other);
        let measure = if signals[own].pattern == Pattern::Intermittent { in_its_steps } else { at_onset };
        signals[own].growth = measure(case, &signals[own], others().collect());
    }
}

fn has(signal: &Signal, step: &usize) -> bool {
    signal.steps.binary_search(step).is_ok()
}

/// The mean by which its steps exceed the nearest ones that have the same other faults.
fn in_its_steps(case: &Case, signal: &Signal, others: Vec<&Signal>) -> Option<f64> {
    let excess = |step: &usize| {
        let place = case.judged.binary_search(step).ok()?;
        let around = case.judged[place.saturating_sub(REACH)..].iter().take(2 * REACH + 1);
        let is_comparable = |near: &&usize| {
            !has(signal, near)
                && case.batch_sizes[**near] == case.batch_sizes[*step]
                && others.iter().all(|other| has(other, near) == has(other, step))
        };
        let usual: Vec<f64> = around.filter(is_comparable).map(|&near| case.replay.observed[near]).collect();
        (usual.len() >= LEAST_STEPS).then(|| case.replay.observed[*step] - stats::median(usual))
    };
    let excesses = signal.steps.iter().map(excess).collect::<Option<Vec<f64>>>();
    excesses.filter(|_| !signal.is_against_peers).map(stats::mean)
}

/// The mean step with the fault, less the mean step before it, among steps that have the same other faults.
fn at_onset(case: &Case, signal: &Signal, others: Vec<&Signal>) -> Option<f64> {
    let (first, last) = (*signal.steps.first()?, *signal.steps.last()?);
    let is_amid_a_drift = others.iter().any(|other| other.pattern == Pattern::Drift);
    if signal.pattern != Pattern::Onset || !signal.handovers.is_empty() || is_amid_a_drift {
        return None;
    }
    let (rare, lasting): (Vec<&Signal>, Vec<&Signal>) =
        others.iter().partition(|other| other.pattern == Pattern::Intermittent);
    // A stall may hide the fault in its steps, which only a replay can tell.
    let may_hide_it = |other: &&Signal| other.steps.iter().any(|step| has(signal, step));
    if lasting.iter().any(|other| has(other, &first) != has(other, &last))
        || (case.replay.knows_dependencies() && rare.iter().any(may_hide_it))
    {
        return None;
    }
    let is_comparable = |step: &&usize| {
        case.batch_sizes[**step] == case.batch_sizes[first]
            && !rare.iter().any(|other| has(other, step))
            && lasting.iter().all(|other| has(other, step) == has(other, &first))
    };
    let times = |steps: std::ops::Range<usize>| {
        let comparable = case.judged.iter().filter(|step| steps.contains(step)).filter(is_comparable);
        Some(comparable.map(|&step| case.replay.observed[step]).collect::<Vec<f64>>())
            .filter(|times| times.len() >= LEAST_STEPS)
    };
    let (before, during) = (times(0..first)?, times(first..last + 1)?);
    let variance_of_mean = |times: &[f64]| stats::spread(times.iter().copied()).powi(2) / times.len() as f64;
    let standard_error = (variance_of_mean(&before) + variance_of_mean(&during)).sqrt();
    let level = stats::mean(during);
    (standard_error <= MOST_STANDARD_ERROR * level || !case.replay.knows_dependencies())
        .then(|| level - stats::median(before))
}
