//! Work that is shared out unevenly, between the ranks or the microbatches of a step.

use std::f64::consts::SQRT_2;

use super::breakdown::{self, Of};
use super::candidate::{Candidate, Fault};
use super::{Exclusion, JobView, sample};
use crate::activity::row::Depth;
use crate::job::{Grid, OrderedMap, RankStep, group_by};
use crate::names::Name;
use crate::replay::{Adjustment, WhatIf, WorkShape};
use crate::report::Pattern;
use crate::stats;

/// Devices given the same work stay well within this standard deviation.
const LEAST_VARIATION: f64 = 0.045;
/// Past this, a device's variation can only come from its work.
const CLEAR_VARIATION: f64 = 0.1;
/// Where it is the same on the devices of two stages, this much variation is already the data's.
const LEAST_SHARED_VARIATION: f64 = 0.015;
const LEAST_STEPS: usize = 4;

/// Work that is shared out badly does not go away when that is mended: all ranks get an equal part of it.
pub(super) fn hand_over(view: &JobView, candidate: &mut Candidate) {
    let job = view.job;
    // On a CPU, warming up counts as work. It is no part of a fault, and must not be moved about with it.
    let warms_up = |step: usize| job.depth == Depth::Operators && view.exclusions[step] == Some(Exclusion::WarmUp);
    candidate.adjustments.retain(|adjustment| {
        !matches!(*adjustment, Adjustment::ScaleWork { step, .. } | Adjustment::Reshape { step, .. } | Adjustment::Trim { step, .. } if warms_up(step))
    });
    let stage_of = |rank: &usize| job.ranks[*rank].stage;
    let takers: Vec<usize> = match candidate.fault {
        Fault::LongStage => (0..job.ranks.len()).collect(),
        _ if candidate.moves_work() => {
            (0..job.ranks.len()).filter(|rank| stage_of(rank) == stage_of(&candidate.ranks[0])).collect()
        }
        _ => return,
    };
    let what_if = WhatIf::new(job, &candidate.adjustments);
    // On a CPU, a stage with time to spare loses some of it in calls that nothing timed. The long one shows what is needed.
    let unnamed_idle =
        |rank, step| job.rank_step(rank, step).map_or(f64::NAN, |it| it.idle - it.explained_idle(job.names));
    let needed_idle = stats::median(view.judged.iter().map(|&step| unnamed_idle(candidate.ranks[0], step)));
    for &step in candidate.steps.iter().filter(|&&step| !warms_up(step)) {
        let cells = || takers.iter().filter_map(|&rank| Some((rank, job.rank_step(rank, step)?.busy)));
        let part = stats::mean(cells().map(|(rank, busy)| busy * (1.0 - what_if.work_scale[rank][step])));
        candidate.handovers.extend(cells().map(|(rank, _)| Adjustment::AddWork { rank, step, ns: part }));
        if candidate.fault != Fault::LongStage {
            candidate.handovers.extend(cells().map(|(rank, _)| Adjustment::Reshape {
                rank,
                step,
                shape: WorkShape::Usual,
            }));
        } else if job.runs_on_cpus() {
            let cut = |(rank, _)| Adjustment::CutIdle { rank, step, ns: unnamed_idle(rank, step) - needed_idle };
            candidate
                .handovers
                .extend(cells().filter(|(rank, _)| candidate.ranks.binary_search(rank).is_err()).map(cut));
        }
    }
}

/// Work that differs from batch to batch, so that a different rank or microbatch is the slowest each time.
pub(super) fn uneven_data(view: &JobView) -> Vec<Candidate> {
    let (job, work) = (view.job, view.work());
    if view.judged.len() < LEAST_STEPS || job.depth == Depth::Steps || view.sees_too_few_ranks() {
        return Vec::new();
    }
    let between_ranks =
        job.peers.iter().filter(|peers| peers.len() > 1).filter_map(|peers| unevenness(view, peers, &work));
    let Some((ratio, names)) = between_ranks
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .or_else(|| between_microbatches(view))
        .or_else(|| between_pipelines(view, &work))
    else {
        return Vec::new();
    };
    let mut candidate =
        Candidate::of(Fault::UnevenData, Vec::new(), (0..job.steps.len()).collect(), Pattern::Persistent);
    let mut excesses = Vec::new();
    for peers in &job.peers {
        let means: Vec<f64> = (0..job.steps.len()).map(|step| stats::mean(work.across(peers, step))).collect();
        let (usual, noise) = (stats::mean(means.iter().copied()), stats::noise([means.as_slice()]));
        for (position, &step) in view.judged.iter().enumerate() {
            excesses.push(stats::max(work.across(peers, step)) - means[step]);
            // A level that shifts for all ranks alike is another fault, and has to stay for its own detector.
            let around = view.judged[position.saturating_sub(4)..].iter().take(9);
            let level = stats::median(around.map(|&other| means[other]));
            let even = if (level - usual).abs() < 2.0 * noise { usual } else { level };
            for &rank in peers {
                candidate.adjustments.push(Adjustment::ScaleWork { rank, step, by: even / work[rank][step] });
                candidate.adjustments.push(Adjustment::Reshape { rank, step, shape: WorkShape::Even });
            }
        }
    }
    vec![Candidate { ratio, names, excess: stats::mean(excesses), ..candidate }]
}

/// The slowest peer's work over the mean, and the names that vary, if the data is to blame.
fn unevenness(view: &JobView, peers: &[usize], work: &Grid) -> Option<(f64, Vec<(Name, f64)>)> {
    let mut deviations = Vec::new();
    let (mut leads, mut uneven_steps) = (vec![0; peers.len()], 0);
    let (mut slowest, mut outliers) = (Vec::new(), Vec::new());
    let standing: Vec<f64> = peers.iter().map(|&rank| stats::median(work.along(rank, &view.judged))).collect();
    for &step in &view.judged {
        let relative: Vec<f64> =
            std::iter::zip(work.across(peers, step), &standing).map(|(work, standing)| work / standing).collect();
        let (mean, most, least) =
            (stats::mean(relative.clone()), stats::max(relative.clone()), stats::min(relative.clone()));
        deviations.extend(relative.iter().map(|work| (work / mean - 1.0).clamp(-0.5, 0.5)));
        slowest.push(most / mean);
        let lead = most / stats::median(relative.clone()) - 1.0;
        outliers.push(f64::from(lead >= CLEAR_VARIATION.max(6.0 * stats::robust_sigma(relative.clone()))));
        if (most - least) / mean >= 1.5 * LEAST_VARIATION {
            uneven_steps += 1;
            std::iter::zip(&mut leads, &relative)
                .for_each(|(leads, work)| *leads += usize::from(*work - mean >= 0.8 * (most - mean)));
        }
    }
    let count = peers.len() as f64;
    let variation =
        (stats::mean(deviations.iter().map(|deviation| deviation * deviation)) * count / (count - 1.0)).sqrt();
    let is_uneven =
        (variation >= LEAST_VARIATION && 5 * uneven_steps >= 2 * view.judged.len()) || stats::mean(outliers) >= 0.5;
    // One rank that is slow on and off is a bad rank.
    let slowest_changes = leads.iter().all(|&leads| 100 * leads <= 85 * uneven_steps);
    if !is_uneven || !slowest_changes {
        return None;
    }
    let varying = Varying::among(view, &sample(peers, 32));
    let is_from_data = match view.job.depth {
        // Between overlapped collectives only a sliver of the work shows, and that varies by chance.
        depth if !depth.sees_work() => {
            let seen = stats::median(standing.iter().copied()) / view.step_time;
            view.job.is_timed && variation >= CLEAR_VARIATION && seen >= 0.3 && !view.job.runs_on_cpus()
        }
        depth if depth.is_on_host() => {
            varying.correlation >= if variation >= 1.5 * CLEAR_VARIATION || varying.is_confined { 0.7 } else { 0.85 }
        }
        _ => variation >= CLEAR_VARIATION || varying.correlation >= 0.5 || varying.is_confined,
    };
    is_from_data.then(|| (stats::mean(slowest), varying.names))
}

/// How the parts of the work vary. A long batch is long in both passes, while noise strikes each part on its own.
struct Varying {
    /// By their standard deviation, the largest first.
    names: Vec<(Name, f64)>,
    /// Between the two that vary most.
    correlation: f64,
    /// Whether one of them varies far more than the work does in general.
    is_confined: bool,
}

impl Varying {
    fn among(view: &JobView, ranks: &[usize]) -> Self {
        let usual = breakdown::profile(view, ranks, &view.judged, Of::Work).names;
        let mut deviations: OrderedMap<Name, Vec<f64>> =
            usual.iter().filter(|(_, typical)| typical.time > 0.0).map(|(name, _)| (*name, Vec::new())).collect();
        // From one step to the next, which leaves out what a slow device adds to some of its kernels for good.
        let steps = sample(&view.judged, 100);
        for (&rank, pair) in ranks.iter().flat_map(|rank| steps.windows(2).map(move |pair| (rank, pair))) {
            let times = |step: usize| {
                let (shares, scale) = (&view.job.rank_step(rank, step)?.work, view.what_if.work_scale[rank][step]);
                Some(shares.iter().map(|share| (share.name, share.time * scale)).collect::<OrderedMap<_, _>>())
            };
            let Some((before, after)) = times(pair[0]).zip(times(pair[1])) else { continue };
            for (name, series) in &mut deviations {
                let change = after.get(name).unwrap_or(&0.0) - before.get(name).unwrap_or(&0.0);
                // Clipped, so that a few stalls do not decide the correlation.
                series.push((change / usual[name].time / SQRT_2).clamp(-1.0, 1.0));
            }
        }
        let variation = |series: &Vec<f64>| stats::mean(series.iter().map(|deviation| deviation * deviation)).sqrt();
        let mut names: Vec<(Name, f64)> =
            deviations.iter().map(|(name, series)| (*name, variation(series) * usual[name].time)).collect();
        names.sort_by(|a, b| b.1.total_cmp(&a.1));
        let series = |place: usize| names.get(place).map_or(&[][..], |(name, _)| &deviations[name]);
        let pairs: Vec<(f64, f64)> = std::iter::zip(series(0), series(1)).map(|(a, b)| (*a, *b)).collect();
        let calmest = stats::quantile(deviations.values().map(variation), 0.25);
        let is_confined =
            names.len() == 1 || names.first().is_some_and(|(name, _)| variation(&deviations[name]) >= 3.0 * calmest);
        Self { correlation: stats::correlation(&pairs), is_confined, names: breakdown::carriers(names) }
    }
}

/// With one pipeline there are no peers, but a long microbatch is long on every stage.
fn between_microbatches(view: &JobView) -> Option<(f64, Vec<(Name, f64)>)> {
    let [first, second, ..] = &view.job.peers[..] else { return None };
    let relative = |cell: &RankStep| {
        let mut totals: OrderedMap<i32, f64> = OrderedMap::default();
        cell.pieces
            .iter()
            .filter_map(|piece| Some((piece.microbatch?, piece.busy)))
            .for_each(|(microbatch, busy)| *totals.entry(microbatch).or_default() += busy);
        let mean = stats::mean(totals.values().copied());
        totals.values_mut().for_each(|total| *total /= mean);
        totals
    };
    let (mut shares, mut longest) = (Vec::new(), Vec::new());
    for (a, b) in view
        .judged
        .iter()
        .filter_map(|&step| view.job.rank_step(first[0], step).zip(view.job.rank_step(second[0], step)))
    {
        let (a, b) = (relative(a), relative(b));
        shares.extend(a.iter().filter_map(|(microbatch, own)| Some((*microbatch, (*own, *b.get(microbatch)?)))));
        longest.push(stats::max(a.values().copied()));
    }
    // The first or last microbatch may always hold other work too, on every stage.
    let from_usual = |shares: Vec<(f64, f64)>| {
        let usual = (stats::mean(shares.iter().map(|pair| pair.0)), stats::mean(shares.iter().map(|pair| pair.1)));
        shares.into_iter().map(move |(own, next)| (own - usual.0, next - usual.1))
    };
    let pairs: Vec<(f64, f64)> = group_by(shares).into_values().flat_map(from_usual).collect();
    let variation = stats::mean(pairs.iter().map(|(own, _)| own.powi(2))).sqrt();
    let is_from_data = pairs.len() >= 12 && variation >= LEAST_VARIATION && stats::correlation(&pairs) >= 0.8;
    is_from_data.then(|| (stats::mean(longest), Varying::among(view, &first[..1]).names))
}

/// Many microbatches nearly average out over a step, but what is left is the same on all stages of a pipeline.
fn between_pipelines(view: &JobView, work: &Grid) -> Option<(f64, Vec<(Name, f64)>)> {
    let [first, second, ..] = &view.job.peers[..] else { return None };
    let deviations = |peers: &[usize]| {
        let standing: Vec<f64> = peers.iter().map(|&rank| stats::median(work.along(rank, &view.judged))).collect();
        let in_step = |&step: &usize| {
            let relative =
                || std::iter::zip(work.across(peers, step), &standing).map(|(work, standing)| work / standing);
            let mean = stats::mean(relative());
            relative().map(|work| work / mean - 1.0).collect::<Vec<f64>>()
        };
        view.judged.iter().map(in_step).collect::<Vec<_>>()
    };
    let (own, next) = (deviations(first), deviations(second));
    let pairs: Vec<(f64, f64)> = std::iter::zip(own.concat(), next.concat()).collect();
    // The bulk of the steps, since a fault that strikes a whole pipeline in a few is also the same on its stages.
    let variation = stats::noise(
        Vec::from_iter((0..first.len()).map(|peer| Vec::from_iter(own.iter().map(|step| step[peer]))))
            .iter()
            .map(Vec::as_slice),
    );
    let is_from_data = view.job.depth.sees_work()
        && view.judged.len() >= 3 * LEAST_STEPS
        && first.len() == second.len()
        && variation >= LEAST_SHARED_VARIATION
        && stats::correlation(&pairs) >= 0.8;
    let slowest = own.iter().map(|step| 1.0 + stats::max(step.iter().copied()));
    is_from_data.then(|| (stats::mean(slowest), Varying::among(view, &sample(first, 32)).names))
}
