//! Single steps that take far longer than the ones around them. Averages dilute these, so each step is judged.

use super::blame::{self, Blame, Contrast};
use super::candidate::{Candidate, Fault, Severity};
use super::shifts::names_a_chore;
use super::{Exclusion, JobView, chores};
use crate::job::group_by;
use crate::report::Pattern;
use crate::stats;

/// Steps on either side that count as a step's neighbours.
const REACH: usize = 8;
const LEAST_EXCESS: f64 = 0.08;
/// Up to so many steps cannot tell their own noise.
const SHORT_CAPTURE: usize = 4;
/// A step this many times as long as its neighbours is a finding whatever it costs.
const SEVERE_RATIO: f64 = 3.0;
/// Ranks are suspects if they lose the time of so many steps, in steps that are each this many times as long.
const MIN_SUSPECT_STEPS: f64 = 0.7;
const MIN_SUSPECT_RATIO: f64 = 1.25;

struct Spike {
    ratio: f64,
    candidate: Candidate,
}

/// The candidates, and the steps that were slow without making one.
pub(super) fn spikes(view: &mut JobView) -> (Vec<Candidate>, Vec<usize>) {
    let mut spikes = explained_spikes(view);
    let beside_routines =
        chores::beside_routines(view).into_iter().filter(|candidate| candidate.ratio >= 1.0 + LEAST_EXCESS);
    spikes.extend(beside_routines.map(|candidate| Spike { ratio: candidate.ratio, candidate }));
    let is_everyone = |candidate: &Candidate| candidate.ranks.len() == view.job.ranks.len();
    for spike in
        spikes.extract_if(.., |spike| spike.candidate.fault == Fault::MoreWork && is_everyone(&spike.candidate))
    {
        view.exclusions[spike.candidate.steps[0]] = Some(Exclusion::ExtraWork);
    }

    // A stall is one fault wherever it strikes if it has one name. Slow work and slow links belong to their ranks.
    let key = |candidate: &Candidate| {
        let function = candidate
            .names
            .iter()
            .take(2)
            .find(|(name, _)| view.job.names.meaning(*name).overhead.is_some())
            .or(candidate.names.first());
        match candidate.fault {
            Fault::LateHost => (candidate.fault, function.map(|(name, _)| *name), Vec::new()),
            Fault::Unexplained => (candidate.fault, None, Vec::new()),
            fault => (fault, None, candidate.ranks.clone()),
        }
    };
    let (mut candidates, mut blips) = (Vec::new(), Vec::new());
    for spikes in group_by(spikes.into_iter().map(|spike| (key(&spike.candidate), spike))).into_values() {
        let is_repeat = |spike: &&Spike| {
            names_a_chore(view, &spike.candidate) || spike.candidate.ranks == spikes[0].candidate.ranks
        };
        let repeats = spikes.iter().filter(is_repeat).count();
        let worst = stats::max(spikes.iter().map(|spike| spike.ratio));
        // Beside a great stall, small ones with no name are only the usual unevenness.
        let counts = |spike: &Spike| {
            spike.ratio >= least_ratio(view, &spike.candidate, repeats)
                && (spike.ratio >= SEVERE_RATIO
                    || worst < SEVERE_RATIO
                    || spike.ratio - 1.0 >= 0.3 * (worst - 1.0)
                    || names_a_chore(view, &spike.candidate))
        };
        let (kept, dropped): (Vec<Spike>, Vec<Spike>) = spikes.into_iter().partition(counts);
        let (suspects, dropped) = suspects(view, dropped);
        candidates.extend(suspects);
        blips.extend(dropped.iter().map(|spike| spike.candidate.steps[0]));
        candidates.extend(Candidate::joined(kept.into_iter().map(|spike| spike.candidate)));
    }
    for candidate in &mut candidates {
        blame::forget_if_all_alike(view, candidate);
        // What comes on a fixed schedule with no name is most likely an evaluation or a checkpoint.
        if candidate.fault == Fault::Unexplained
            && candidate.severity != Severity::High
            && candidate.period(view.job).is_some()
        {
            candidate.severity = Severity::Low;
        }
        // Slow steps that run on to the end are the start of a lasting fault.
        if candidate.steps.len() > 1 && view.judged.ends_with(&candidate.steps) {
            candidate.pattern = Pattern::Onset;
        }
    }
    blips.sort_unstable();
    (candidates, blips)
}

/// Of the spikes that make no finding, those that are tall or come back on the same ranks make suspects.
fn suspects(view: &JobView, spikes: Vec<Spike>) -> (Vec<Candidate>, Vec<Spike>) {
    let (mut candidates, mut rest) = (Vec::new(), Vec::new());
    for (ranks, mut spikes) in group_by(spikes.into_iter().map(|spike| (spike.candidate.ranks.clone(), spike))) {
        let is_tall = |spike: &Spike| spike.ratio >= MIN_SUSPECT_RATIO;
        let lost = stats::sum(spikes.iter().filter(|spike| is_tall(spike)).map(|spike| spike.ratio - 1.0));
        if lost >= MIN_SUSPECT_STEPS && (1..=view.job.ranks.len() / 2).contains(&ranks.len()) {
            let tall = spikes.extract_if(.., |spike| is_tall(spike)).map(|spike| spike.candidate);
            candidates
                .extend(Candidate::joined(tall).map(|candidate| Candidate { severity: Severity::Low, ..candidate }));
        }
        rest.extend(spikes);
    }
    (candidates, rest)
}

/// How much longer than its neighbours a step has to be. The better it is explained, the less it takes.
fn least_ratio(view: &JobView, candidate: &Candidate, repeats: usize) -> f64 {
    let (is_on_host, has_culprit) =
        (view.job.runs_on_cpus(), (1..view.job.ranks.len()).contains(&candidate.ranks.len()));
    match candidate.fault {
        Fault::LateHost if names_a_chore(view, candidate) => match (repeats, is_on_host) {
            (2.., _) => 1.0 + LEAST_EXCESS,
            (_, false) => 1.25,
            (_, true) => 1.5,
        },
        _ if is_on_host => {
            if has_culprit && repeats > 2 {
                2.0
            } else {
                SEVERE_RATIO
            }
        }
        _ if !has_culprit && view.judged.len() <= SHORT_CAPTURE => 2.0,
        Fault::Unexplained => 1.3,
        _ if has_culprit && repeats > 1 => 1.0 + LEAST_EXCESS,
        Fault::LateHost | Fault::SlowWork if has_culprit => 1.25,
        _ => 1.5,
    }
}

fn explained_spikes(view: &JobView) -> Vec<Spike> {
    let (blame, judged) = (Blame::new(view), &view.judged);
    if judged.len() < 3 {
        return Vec::new();
    }
    let around = |position: usize| {
        let near = &judged[position.saturating_sub(REACH)..judged.len().min(position + REACH + 1)];
        near.iter().copied().filter(move |&step| view.batch_sizes[step] == view.batch_sizes[judged[position]])
    };
    // A low quantile, so that stalls in up to half of the steps still stand out; in a short capture, in all but one.
    let (usual, most_noise) = if judged.len() <= SHORT_CAPTURE { (0.0, 0.04) } else { (0.35, f64::INFINITY) };
    let ratio_at = |position: usize| {
        blame.times[judged[position]] / stats::quantile(around(position).map(|step| blame.times[step]), usual)
    };
    let ratios: Vec<f64> = (0..judged.len()).map(ratio_at).collect();
    let noise = (stats::quantile(ratios.iter().copied(), 0.4) - stats::quantile(ratios.iter().copied(), 0.1)) / 1.03;
    let least = (1.0 + LEAST_EXCESS.max(6.0 * noise.min(most_noise))).min(SEVERE_RATIO);

    let explain = |position: usize| {
        let is_calm = |step: &usize| judged.binary_search(step).is_ok_and(|position| ratios[position] < least);
        let normal: Vec<usize> = around(position).filter(is_calm).collect();
        let slow = &judged[position..=position];
        // Against the steps as they were: taking a large fault out would make every ripple look tall.
        let observed = stats::median(normal.iter().map(|&step| view.replay.observed[step]));
        let ratio = 1.0 + (blame.level(slow) - blame.level(&normal)) / observed.max(blame.level(&normal));
        let mut candidate =
            blame.explain(&Contrast { slow, normal: &normal, affected: slow, pattern: Pattern::Intermittent });
        if ratio >= SEVERE_RATIO {
            candidate.severity = Severity::High;
        }
        ratio.is_finite().then_some(Spike { ratio, candidate })
    };
    (0..judged.len()).filter(|&position| ratios[position] >= least).filter_map(explain).collect()
}
