//! Runs the detectors on a job, and weighs what each signal costs, and so which are findings and which are suspects.

use crate::detect::{self, Detected, Excuse, Fault, MIN_FINDING_SHARE, MIN_SUSPECT_SHARE, Signal, Weight};
use crate::job::Job;
use crate::replay::{Doubt, Fix, MAX_DISAGREEMENT, Remedy, Replay, Savings};
use crate::stats;

/// Each signal takes two replays, so only the largest are weighed.
const MAX_WEIGHED: usize = 64;

pub(crate) struct Weighed {
    pub(crate) signal: Signal,
    /// The share of the observed time that fixing it alone would save.
    pub(crate) cost: f64,
    /// The same share of the time of its own steps.
    pub(crate) active_cost: f64,
    /// The share that fixing it would save once all the others are fixed.
    pub(crate) cost_when_last: f64,
    /// The share that it would save besides, if the other ranks' hosts could keep up.
    pub(crate) lost_to_hosts: f64,
    /// The two estimates of `cost`.
    pub(crate) direct_cost: f64,
    pub(crate) replayed_cost: Option<f64>,
    /// Why `cost` is the direct estimate, if it is.
    pub(crate) doubt: Option<Doubt>,
    pub(crate) is_finding: bool,
    pub(crate) is_suspect: bool,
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
    /// The observed time of each step.
    pub(crate) step_times: Vec<f64>,
}

pub(crate) fn examine(job: &Job, least_cost: f64) -> Examination {
    let replay = Replay::new(job);
    let Detected { signals, excuses, blips } = detect::detect(job, &replay);
    let unweighed = signals.len().saturating_sub(MAX_WEIGHED);
    let (signals, slowdown) = weigh(job, &replay, signals, least_cost);
    Examination { signals, slowdown, least_cost, excuses, blips, unweighed, step_times: replay.observed }
}

/// A masked fault saves no time when fixed alone, so require stronger evidence for it.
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
    signals.truncate(MAX_WEIGHED);

    // What a fault added to the steps was seen, and needs no model.
    if let [only] = &mut signals[..]
        && let Some(growth) = only.growth
    {
        only.fixes = only.steps.iter().map(|&step| Fix::CutStep { step, ns: growth }).collect();
    }

    let savings = |signals: &mut dyn Iterator<Item = &Signal>| {
        replay.savings(&Remedy::new(job, signals.flat_map(|signal| signal.fixes.iter().chain(&signal.handovers))))
    };
    let total = |times: &[f64]| stats::sum(times.iter().copied());
    let share = |saved: f64, of: f64| if of > 0.0 { (saved / of).clamp(0.0, 1.0) } else { 0.0 };
    let (observed, of_all) = (total(&replay.observed), savings(&mut signals.iter()));
    // What each saves alone, and what all the others do.
    let both = |own: &Signal| match signals.len() {
        1 => (of_all.clone(), None),
        _ => (savings(&mut [own].into_iter()), Some(savings(&mut signals.iter().filter(|it| !std::ptr::eq(*it, own))))),
    };
    let estimates: Vec<(Savings, Option<Savings>)> = signals.iter().map(both).collect();

    let step_time = stats::median(replay.observed.iter().copied());
    let weigh_one = |(signal, (alone, of_others)): (Signal, (Savings, Option<Savings>))| {
        let last = |doubt| total(of_all.given(doubt)) - of_others.as_ref().map_or(0.0, |it| total(it.given(doubt)));
        // Only the replay sees one fault hide another. Then it agrees with the direct estimate once the others are fixed.
        let is_hidden = alone.doubt == Some(Doubt::Disagrees)
            && total(alone.given(None)) < total(&alone.direct)
            && MAX_DISAGREEMENT * last(None) >= total(&alone.direct);
        let doubt = alone.doubt.filter(|_| !is_hidden);
        let seen = signal.growth.map(|growth| growth * signal.steps.len() as f64);
        let (saved, saved_last) = (seen.unwrap_or_else(|| total(alone.given(doubt))), last(doubt));
        let own_time = stats::sum(signal.steps.iter().map(|&step| replay.observed[step]));
        let time = if signal.is_lasting() { own_time } else { observed };
        // Busy hosts lower the cost of a rank that is plainly slower, but do not clear it.
        let lost_to_hosts = if signal.is_slower_by(MIN_FINDING_SHARE * step_time) { alone.lost_to_hosts } else { 0.0 };
        let matters =
            costs_enough(&signal, (share(saved + lost_to_hosts, time), share(saved_last, observed)), least_cost);
        // A transfer's time rests on a match, and is no plain measurement. So it needs both estimates.
        let is_disputed = signal.fault == Fault::SlowTransfer
            && doubt == Some(Doubt::Disagrees)
            && seen.is_none()
            && share(total(alone.given(None)).max(last(None)), time) < least_cost;
        let is_sure = signal.weight == Weight::ByCost && !is_disputed;
        Weighed {
            cost: share(saved, observed),
            active_cost: share(saved, own_time),
            cost_when_last: share(saved_last, observed),
            lost_to_hosts: share(lost_to_hosts, observed),
            direct_cost: share(seen.unwrap_or_else(|| total(&alone.direct)), observed),
            replayed_cost: alone.replayed.map(|replayed| share(total(&replayed), observed)),
            doubt: doubt.filter(|_| seen.is_none()),
            is_finding: signal.weight == Weight::Grave || (is_sure && matters),
            is_suspect: !is_sure
                && signal.weight != Weight::Grave
                && share(saved, time) >= least_cost
                && !signal.ranks.is_empty(),
            signal,
        }
    };
    let mut signals: Vec<Weighed> = signals.into_iter().zip(estimates).map(weigh_one).collect();
    // No model clears a rank that is plainly slower, unless another fault hides it.
    if !signals.iter().any(|weighed| weighed.is_finding) {
        signals
            .iter_mut()
            .for_each(|weighed| weighed.is_suspect |= weighed.signal.is_slower_by(MIN_SUSPECT_SHARE * step_time));
    }
    let saved = match signals.iter().all(|weighed| weighed.is_finding) {
        true => of_all,
        false => savings(&mut signals.iter().filter(|weighed| weighed.is_finding).map(|weighed| &weighed.signal)),
    };
    signals.sort_by(|a, b| b.cost.total_cmp(&a.cost).then(b.cost_when_last.total_cmp(&a.cost_when_last)));
    (signals, (observed / (observed - total(saved.best()))).max(1.0))
}
