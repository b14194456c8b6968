//! Looks for single steps that take far longer than their neighbours, as with garbage collection or recompiling.
//!
//! Averages dilute these, so each step is judged on its own. The better a spike is explained, the smaller it may be.

use lagline_core::Result;

use crate::detect::candidate::{Candidate, Fault, Severity};
use crate::detect::detector::Detector;
use crate::detect::shared::blame::{self, Blame, Contrast};
use crate::detect::shared::exclusions::Exclusion;
use crate::detect::shared::overheads::{names_an_overhead, strikes_every_rank, time_in};
use crate::detect::shared::sampling::{MAX_SAMPLED_STEPS, sample};
use crate::detect::view::JobView;
use crate::job::{NamedTime, RankStep, group_by};
use crate::replay::Adjustment;
use crate::report::Pattern;
use crate::stats;
use crate::thresholds::Thresholds;
use crate::vocabulary::Role;

struct Spike {
    ratio: f64,
    candidate: Candidate,
}

pub(super) struct Spikes;

impl Detector for Spikes {
    fn name(&self) -> &str {
        "spike"
    }

    fn detect(&self, view: &JobView) -> Result<Vec<Candidate>> {
        let step_spikes = &view.thresholds().step_spikes;
        let mut spikes = if view.job.shows_only_pace() { Vec::new() } else { explained_spikes(view) };
        let beside_routines =
            beside_routines(view).into_iter().filter(|candidate| candidate.ratio >= step_spikes.min_ratio);
        spikes.extend(beside_routines.map(|candidate| Spike { ratio: candidate.ratio, candidate }));
        let is_everyone = |candidate: &Candidate| candidate.ranks.len() == view.job.ranks.len();
        let extra_work =
            spikes.extract_if(.., |spike| spike.candidate.fault == Fault::MoreWork && is_everyone(&spike.candidate));
        let mut dismissed = Vec::from_iter(extra_work.map(|spike| spike.candidate.severity(Severity::Expected)));

        // A stall is one fault wherever it strikes if it has one name. Slow work and slow links belong to their ranks.
        let key = |candidate: &Candidate| {
            let function = candidate.overhead(view.job).or(candidate.names.first().map(|(name, _)| *name));
            match candidate.fault {
                Fault::LateHost => (candidate.fault, function, Vec::new()),
                Fault::Unexplained => (candidate.fault, None, Vec::new()),
                fault => (fault, None, candidate.ranks.clone()),
            }
        };
        let mut candidates = Vec::new();
        for spikes in group_by(spikes.into_iter().map(|spike| (key(&spike.candidate), spike))).into_values() {
            let is_repeat = |spike: &&Spike| {
                names_an_overhead(view, &spike.candidate) || spike.candidate.ranks == spikes[0].candidate.ranks
            };
            let repeats = spikes.iter().filter(is_repeat).count();
            let worst = stats::max(spikes.iter().map(|spike| spike.ratio));
            // Beside a great stall, small ones with no name are only the usual unevenness.
            let counts = |spike: &Spike| {
                spike.ratio >= min_ratio(view, &spike.candidate, repeats)
                    && (spike.ratio >= step_spikes.severe_ratio
                        || worst < step_spikes.severe_ratio
                        || spike.ratio - 1.0 >= step_spikes.min_share_of_worst * (worst - 1.0)
                        || names_an_overhead(view, &spike.candidate))
            };
            let (kept, dropped): (Vec<Spike>, Vec<Spike>) = spikes.into_iter().partition(counts);
            let (suspects, dropped) = suspects(view, dropped);
            candidates.extend(suspects);
            dismissed.extend(dropped.into_iter().map(|spike| spike.candidate.severity(Severity::Noise)));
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
        candidates.extend(dismissed);
        Ok(candidates)
    }
}

/// Of the spikes that make no finding, those that are tall or come back on the same ranks make suspects.
fn suspects(view: &JobView, spikes: Vec<Spike>) -> (Vec<Candidate>, Vec<Spike>) {
    let step_spikes = &view.thresholds().step_spikes;
    let (mut candidates, mut rest) = (Vec::new(), Vec::new());
    for (ranks, mut spikes) in group_by(spikes.into_iter().map(|spike| (spike.candidate.ranks.clone(), spike))) {
        let is_tall = |spike: &Spike| spike.ratio >= step_spikes.min_single_ratio;
        let lost = stats::sum(spikes.iter().filter(|spike| is_tall(spike)).map(|spike| spike.ratio - 1.0));
        if lost >= step_spikes.min_suspect_steps && (1..=view.job.ranks.len() / 2).contains(&ranks.len()) {
            let tall = spikes.extract_if(.., |spike| is_tall(spike)).map(|spike| spike.candidate);
            candidates.extend(Candidate::joined(tall).map(|candidate| candidate.severity(Severity::Low)));
        }
        rest.extend(spikes);
    }
    (candidates, rest)
}

/// How much longer than its neighbours a step has to be. The better it is explained, the less it takes.
fn min_ratio(view: &JobView, candidate: &Candidate, repeats: usize) -> f64 {
    let Thresholds { detection, step_spikes, .. } = view.thresholds();
    let (is_on_host, has_culprit) =
        (view.job.runs_on_cpus(), (1..view.job.ranks.len()).contains(&candidate.ranks.len()));
    match candidate.fault {
        Fault::LateHost if names_an_overhead(view, candidate) => match (repeats, is_on_host) {
            (2.., _) => step_spikes.min_ratio,
            (_, false) => step_spikes.min_single_ratio,
            (_, true) => step_spikes.min_other_ratio,
        },
        _ if is_on_host => {
            if has_culprit && repeats >= detection.min_steps {
                step_spikes.min_doubtful_ratio
            } else {
                step_spikes.severe_ratio
            }
        }
        _ if !has_culprit && view.judged.len() <= step_spikes.short_steps => step_spikes.min_doubtful_ratio,
        Fault::Unexplained => step_spikes.min_unexplained_ratio,
        _ if has_culprit && repeats > 1 => step_spikes.min_ratio,
        Fault::LateHost | Fault::SlowWork if has_culprit => step_spikes.min_single_ratio,
        _ => step_spikes.min_other_ratio,
    }
}

fn explained_spikes(view: &JobView) -> Vec<Spike> {
    let Thresholds { detection, step_spikes, .. } = view.thresholds();
    let (blame, judged) = (Blame::new(view), &view.judged);
    if judged.len() < detection.min_steps {
        return Vec::new();
    }
    let around = |position: usize| {
        let near = &judged
            [position.saturating_sub(detection.neighbours)..judged.len().min(position + detection.neighbours + 1)];
        near.iter().copied().filter(move |&step| view.batch_sizes[step] == view.batch_sizes[judged[position]])
    };
    // A low quantile, so that stalls in up to half of the steps still stand out; in a short capture, in all but one.
    let (usual, max_noise) = if judged.len() <= step_spikes.short_steps {
        (0.0, step_spikes.short_noise)
    } else {
        (step_spikes.baseline_quantile, f64::INFINITY)
    };
    let ratio_at = |position: usize| {
        blame.times[judged[position]] / stats::quantile(around(position).map(|step| blame.times[step]), usual)
    };
    let ratios: Vec<f64> = (0..judged.len()).map(ratio_at).collect();
    let noise = stats::lower_sigma(ratios.iter().copied());
    let min_ratio =
        step_spikes.min_ratio.max(1.0 + step_spikes.min_sigmas * noise.min(max_noise)).min(step_spikes.severe_ratio);

    let explain = |position: usize| {
        let is_calm = |step: &usize| judged.binary_search(step).is_ok_and(|position| ratios[position] < min_ratio);
        let normal: Vec<usize> = around(position).filter(is_calm).collect();
        let slow = &judged[position..=position];
        // Against the steps as they were: taking a large fault out would make every ripple look tall.
        let observed = stats::median(normal.iter().map(|&step| view.replay.observed[step]));
        let ratio = 1.0 + (blame.level(slow) - blame.level(&normal)) / observed.max(blame.level(&normal));
        let mut candidate =
            blame.explain(&Contrast { slow, normal: &normal, affected: slow, pattern: Pattern::Intermittent });
        if ratio >= step_spikes.severe_ratio {
            candidate.severity = Severity::High;
        }
        ratio.is_finite().then_some(Spike { ratio, candidate })
    };
    (0..judged.len()).filter(|&position| ratios[position] >= min_ratio).filter_map(explain).collect()
}

/// The longest stall of each step with an evaluation or a checkpoint, if it is no part of those.
fn beside_routines(view: &JobView) -> Vec<Candidate> {
    let has_routine =
        |step: &usize| matches!(view.exclusions[*step], Some(Exclusion::Evaluation | Exclusion::Checkpoint));
    (0..view.job.steps.len()).filter(has_routine).filter_map(|step| beside_routine(view, step)).collect()
}

fn beside_routine(view: &JobView, step: usize) -> Option<Candidate> {
    let Thresholds { detection, expected_steps, .. } = view.thresholds();
    let (job, usual_steps) = (view.job, sample(&view.judged, MAX_SAMPLED_STEPS));
    // An evaluation loads and allocates by itself.
    let is_foreign = |share: &&NamedTime| {
        matches!(job.names.meaning(share.name).overhead, Some(Role::GarbageCollection | Role::Compilation))
    };
    let longest = job.ranks_in_step(step).flat_map(|cell| &cell.stalls).filter(is_foreign);
    let function = longest.max_by(|a, b| a.time.total_cmp(&b.time))?.name;
    let in_routine = |cell: &RankStep| cell.longest_stall(|name| job.names.meaning(name).routine.is_some());
    let excess_of = |rank: usize| {
        let usual = usual_steps.iter().filter_map(|&step| Some(time_in(&job.rank_step(rank, step)?.stalls, function)));
        let Some(cell) = job.rank_step(rank, step) else { return 0.0 };
        let own = time_in(&cell.stalls, function) - stats::median(usual);
        // A routine's idle time includes that of all it calls.
        let may_be_inside =
            in_routine(cell) >= own && cell.idle < in_routine(cell) + expected_steps.separate_stall_share * own;
        if may_be_inside { 0.0 } else { own }
    };
    let excesses: Vec<f64> = (0..job.ranks.len()).map(excess_of).collect();
    let most = Some(stats::max(excesses.iter().copied())).filter(|most| *most > 0.0)?;
    let is_everywhere = strikes_every_rank(view, function, &[step], &usual_steps, most);
    let ranks: Vec<usize> =
        (0..excesses.len()).filter(|&rank| is_everywhere || excesses[rank] >= detection.culprit_share * most).collect();
    Some(Candidate {
        names: vec![(function, most)],
        ratio: 1.0 + most / view.step_time,
        excess: most,
        is_against_peers: false,
        adjustments: ranks.iter().map(|&rank| Adjustment::CutIdle { rank, step, ns: excesses[rank] }).collect(),
        ..Candidate::of(Fault::LateHost, ranks, vec![step], Pattern::Intermittent)
    })
}
