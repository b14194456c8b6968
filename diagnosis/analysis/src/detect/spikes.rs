//! Single steps that take far longer than the ones around them. Averages dilute these, so each step is judged.

use super::blame::{self, Blame, Contrast};
use super::shifts::names_a_chore;
use super::signal::{Fault, Signal, Weight};
use super::{Case, Excuse, chores};
use crate::job::group_by;
use crate::report::Pattern;
use crate::stats;

/// Steps on either side that count as a step's neighbours.
const REACH: usize = 8;
const LEAST_EXCESS: f64 = 0.08;
/// Up to so many steps cannot tell their own noise.
const SHORT_CAPTURE: usize = 4;
/// A step this many times as long as its neighbours is a finding whatever it costs.
const GRAVE_RATIO: f64 = 3.0;
/// Ranks are suspects if they lose the time of so many steps, in steps that are each this many times as long.
const MIN_SUSPECT_STEPS: f64 = 0.7;
const MIN_SUSPECT_RATIO: f64 = 1.25;

struct Spike {
    ratio: f64,
    signal: Signal,
}

/// The signals, and the steps that were slow without making one.
pub(super) fn spikes(case: &mut Case) -> (Vec<Signal>, Vec<usize>) {
    let mut spikes = explained_spikes(case);
    let beside_routines = chores::beside_routines(case).into_iter().filter(|signal| signal.ratio >= 1.0 + LEAST_EXCESS);
    spikes.extend(beside_routines.map(|signal| Spike { ratio: signal.ratio, signal }));
    let is_everyone = |signal: &Signal| signal.ranks.len() == case.job.ranks.len();
    for spike in spikes.extract_if(.., |spike| spike.signal.fault == Fault::MoreWork && is_everyone(&spike.signal)) {
        case.excuses[spike.signal.steps[0]] = Some(Excuse::ExtraWork);
    }

    // A stall is one fault wherever it strikes if it has one name. Slow work and slow links belong to their ranks.
    let key = |signal: &Signal| {
        let function = signal
            .names
            .iter()
            .take(2)
            .find(|(name, _)| case.job.names.meaning(*name).chore.is_some())
            .or(signal.names.first());
        match signal.fault {
            Fault::LateHost => (signal.fault, function.map(|(name, _)| *name), Vec::new()),
            Fault::Unexplained => (signal.fault, None, Vec::new()),
            fault => (fault, None, signal.ranks.clone()),
        }
    };
    let (mut signals, mut blips) = (Vec::new(), Vec::new());
    for spikes in group_by(spikes.into_iter().map(|spike| (key(&spike.signal), spike))).into_values() {
        let is_repeat =
            |spike: &&Spike| names_a_chore(case, &spike.signal) || spike.signal.ranks == spikes[0].signal.ranks;
        let repeats = spikes.iter().filter(is_repeat).count();
        let worst = stats::max(spikes.iter().map(|spike| spike.ratio));
        // Beside a great stall, small ones with no name are only the usual unevenness.
        let counts = |spike: &Spike| {
            spike.ratio >= least_ratio(case, &spike.signal, repeats)
                && (spike.ratio >= GRAVE_RATIO
                    || worst < GRAVE_RATIO
                    || spike.ratio - 1.0 >= 0.3 * (worst - 1.0)
                    || names_a_chore(case, &spike.signal))
        };
        let (kept, dropped): (Vec<Spike>, Vec<Spike>) = spikes.into_iter().partition(counts);
        let (suspects, dropped) = suspects(case, dropped);
        signals.extend(suspects);
        blips.extend(dropped.iter().map(|spike| spike.signal.steps[0]));
        signals.extend(Signal::joined(kept.into_iter().map(|spike| spike.signal)));
    }
    for signal in &mut signals {
        blame::forget_if_all_alike(case, signal);
        // What comes on a fixed schedule with no name is most likely an evaluation or a checkpoint.
        if signal.fault == Fault::Unexplained && signal.weight != Weight::Grave && signal.period(case.job).is_some() {
            signal.weight = Weight::Slight;
        }
        // Slow steps that run on to the end are the start of a lasting fault.
        if signal.steps.len() > 1 && case.judged.ends_with(&signal.steps) {
            signal.pattern = Pattern::Onset;
        }
    }
    blips.sort_unstable();
    (signals, blips)
}

/// Of the spikes that make no finding, those that are tall or come back on the same ranks make suspects.
fn suspects(case: &Case, spikes: Vec<Spike>) -> (Vec<Signal>, Vec<Spike>) {
    let (mut signals, mut rest) = (Vec::new(), Vec::new());
    for (ranks, mut spikes) in group_by(spikes.into_iter().map(|spike| (spike.signal.ranks.clone(), spike))) {
        let is_tall = |spike: &Spike| spike.ratio >= MIN_SUSPECT_RATIO;
        let lost = stats::sum(spikes.iter().filter(|spike| is_tall(spike)).map(|spike| spike.ratio - 1.0));
        if lost >= MIN_SUSPECT_STEPS && (1..=case.job.ranks.len() / 2).contains(&ranks.len()) {
            let tall = spikes.extract_if(.., |spike| is_tall(spike)).map(|spike| spike.signal);
            signals.extend(Signal::joined(tall).map(|signal| Signal { weight: Weight::Slight, ..signal }));
        }
        rest.extend(spikes);
    }
    (signals, rest)
}

/// How much longer than its neighbours a step has to be. The better it is explained, the less it takes.
fn least_ratio(case: &Case, signal: &Signal, repeats: usize) -> f64 {
    let (is_on_host, has_culprit) = (case.job.runs_on_cpus(), (1..case.job.ranks.len()).contains(&signal.ranks.len()));
    match signal.fault {
        Fault::LateHost if names_a_chore(case, signal) => match (repeats, is_on_host) {
            (2.., _) => 1.0 + LEAST_EXCESS,
            (_, false) => 1.25,
            (_, true) => 1.5,
        },
        _ if is_on_host => {
            if has_culprit && repeats > 2 {
                2.0
            } else {
                GRAVE_RATIO
            }
        }
        _ if !has_culprit && case.judged.len() <= SHORT_CAPTURE => 2.0,
        Fault::Unexplained => 1.3,
        _ if has_culprit && repeats > 1 => 1.0 + LEAST_EXCESS,
        Fault::LateHost | Fault::SlowWork if has_culprit => 1.25,
        _ => 1.5,
    }
}

fn explained_spikes(case: &Case) -> Vec<Spike> {
    let (blame, judged) = (Blame::new(case), &case.judged);
    if judged.len() < 3 {
        return Vec::new();
    }
    let around = |position: usize| {
        let near = &judged[position.saturating_sub(REACH)..judged.len().min(position + REACH + 1)];
        near.iter().copied().filter(move |&step| case.batch_sizes[step] == case.batch_sizes[judged[position]])
    };
    // A low quantile, so that stalls in up to half of the steps still stand out; in a short capture, in all but one.
    let (usual, most_noise) = if judged.len() <= SHORT_CAPTURE { (0.0, 0.04) } else { (0.35, f64::INFINITY) };
    let ratio_at = |position: usize| {
        blame.times[judged[position]] / stats::quantile(around(position).map(|step| blame.times[step]), usual)
    };
    let ratios: Vec<f64> = (0..judged.len()).map(ratio_at).collect();
    let noise = (stats::quantile(ratios.iter().copied(), 0.4) - stats::quantile(ratios.iter().copied(), 0.1)) / 1.03;
    let least = (1.0 + LEAST_EXCESS.max(6.0 * noise.min(most_noise))).min(GRAVE_RATIO);

    let explain = |position: usize| {
        let is_calm = |step: &usize| judged.binary_search(step).is_ok_and(|position| ratios[position] < least);
        let normal: Vec<usize> = around(position).filter(is_calm).collect();
        let slow = &judged[position..=position];
        // Against the steps as they were: taking a large fault out would make every ripple look tall.
        let observed = stats::median(normal.iter().map(|&step| case.replay.observed[step]));
        let ratio = 1.0 + (blame.level(slow) - blame.level(&normal)) / observed.max(blame.level(&normal));
        let mut signal =
            blame.explain(&Contrast { slow, normal: &normal, affected: slow, pattern: Pattern::Intermittent });
        if ratio >= GRAVE_RATIO {
            signal.weight = Weight::Grave;
        }
        ratio.is_finite().then_some(Spike { ratio, signal })
    };
    (0..judged.len()).filter(|&position| ratios[position] >= least).filter_map(explain).collect()
}
