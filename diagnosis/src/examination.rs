//! Runs the detectors on a job, and weighs what each signal costs, and so which of them are findings.

use crate::detect::{self, Detected, Excuse, Fault, Signal, Weight};
use crate::job::Job;
use crate::replay::{Fix, Remedy, Replay};
use crate::stats;

/// Each signal takes two replays, so only the largest are weighed.
const MOST_WEIGHED: usize = 64;

pub(crate) struct Weighed {
    pub(crate) signal: Signal,
    /// The share of the observed time that fixing it alone would save.
    pub(crate) cost: f64,
    /// The share that fixing it would save once all the others are fixed.
    pub(crate) cost_when_last: f64,
    pub(crate) is_finding: bool,
}

pub(crate) struct Examination {
    /// The costliest first.
    pub(crate) signals: Vec<Weighed>,
    /// The observed time over the time without any of the findings.
    pub(crate) slowdown: f64,
    /// The cost from which a signal can be a finding.
    pub(crate) least_cost: f64,
    pub(crate) excuses: Vec<Option<Excuse>>,
    pub(crate) blips: Vec<usize>,
    /// How many signals were too many to weigh.
    pub(crate) unweighed: usize,
    pub(crate) knows_dependencies: bool,
    /// The observed time of each step.
    pub(crate) step_times: Vec<f64>,
}

pub(crate) fn examine(job: &Job, least_cost: f64) -> Examination {
    let replay = Replay::new(job);
    let Detected { signals, excuses, blips } = detect::detect(job, &replay);
    let unweighed = signals.len().saturating_sub(MOST_WEIGHED);
    let (signals, slowdown) = weigh(job, &replay, signals, least_cost);
    let (knows_dependencies, step_times) = (replay.knows_dependencies(), replay.observed.clone());
    Examination { signals, slowdown, least_cost, excuses, blips, unweighed, knows_dependencies, step_times }
}

/// A fault that another one hides has no cost of its own to vouch for it, so it has to be plain.
pub(crate) fn costs_enough(signal: &Signal, (alone, when_last): (f64, f64), least: f64) -> bool {
    match signal.fault {
        // Wrong matches look like slow transfers: slight or absurd ones, whose cost other signals account for.
        Fault::SlowTransfer if alone >= least => when_last >= 0.25 * least,
        Fault::SlowTransfer => when_last >= least && (2.0..30.0).contains(&signal.ratio),
        _ => alone >= least || (when_last >= least && !signal.names.is_empty()),
    }
}

fn weigh(job: &Job, replay: &Replay, mut signals: Vec<Signal>, least_cost: f64) -> (Vec<Weighed>, f64) {
    let size = |signal: &Signal| signal.excess * signal.steps.len() as f64;
    signals.sort_by(|a, b| b.weight.cmp(&a.weight).then(size(b).total_cmp(&size(a))));
    signals.truncate(MOST_WEIGHED);

    // What a fault added to the steps was seen, and needs no model.
    if let [only] = &mut signals[..]
        && let Some(growth) = only.growth
    {
        only.fixes = only.steps.iter().map(|&step| Fix::CutStep { step, ns: growth }).collect();
    }

    let observed = stats::sum(replay.observed.iter().copied());
    let time_without = |is_fixed: &dyn Fn(usize) -> bool| {
        let fixes = signals
            .iter()
            .enumerate()
            .filter(|(index, _)| is_fixed(*index))
            .flat_map(|(_, signal)| signal.fixes.iter().chain(&signal.handovers));
        stats::sum(replay.step_times(&Remedy::new(job, fixes)))
    };
    let share = |saved: f64| if observed > 0.0 { (saved / observed).clamp(0.0, 1.0) } else { 0.0 };
    let without_all = if signals.is_empty() { observed } else { time_without(&|_| true) };
    let costs_of = |own: usize| match signals.len() {
        1 => (share(observed - without_all), share(observed - without_all)),
        _ => {
            let seen = signals[own].growth.map(|growth| growth * signals[own].steps.len() as f64);
            let alone = seen.unwrap_or_else(|| observed - time_without(&|index| index == own));
            (share(alone), share(time_without(&|index| index != own) - without_all))
        }
    };
    let costs: Vec<(f64, f64)> = (0..signals.len()).map(costs_of).collect();
    let is_finding = |index: usize| match signals[index].weight {
        Weight::Slight => false,
        Weight::ByCost => costs_enough(&signals[index], costs[index], least_cost),
        Weight::Grave => true,
    };
    let findings: Vec<bool> = (0..signals.len()).map(is_finding).collect();
    let without_findings = match findings.iter().filter(|is_finding| **is_finding).count() {
        0 => observed,
        all if all == signals.len() => without_all,
        _ => time_without(&|index| findings[index]),
    };

    let weighed = |((signal, (cost, cost_when_last)), is_finding)| Weighed { signal, cost, cost_when_last, is_finding };
    let mut signals: Vec<Weighed> = signals.into_iter().zip(costs).zip(findings).map(weighed).collect();
    signals.sort_by(|a, b| b.cost.total_cmp(&a.cost).then(b.cost_when_last.total_cmp(&a.cost_when_last)));
    (signals, (observed / without_findings).max(1.0))
}
