//! Looks for work that differs from batch to batch, so that another rank or microbatch is the slowest each time.
//!
//! Every step waits for its longest batch, though no rank is at fault. Unlike noise, a long batch is long in all its passes.

use std::f64::consts::SQRT_2;

use lagline_core::Result;

use crate::activity::row::Depth;
use crate::detect::candidate::{Candidate, Fault};
use crate::detect::detector::Detector;
use crate::detect::shared::breakdown::{self, Of};
use crate::detect::shared::sampling::{MAX_SAMPLED_RANKS, sample};
use crate::detect::view::JobView;
use crate::job::{Grid, OrderedMap, RankStep, group_by};
use crate::names::Name;
use crate::replay::{Adjustment, WorkShape};
use crate::report::Pattern;
use crate::stats;
use crate::thresholds::Thresholds;

const MAX_STEPS: usize = 100;

pub(super) struct UnevenData;

impl Detector for UnevenData {
    fn name(&self) -> &str {
        "uneven_data"
    }

    fn detect(&self, view: &JobView) -> Result<Vec<Candidate>> {
        let Thresholds { detection, uneven_data, .. } = view.thresholds();
        let (job, work) = (view.job, view.work());
        if view.judged.len() < uneven_data.min_steps || job.depth == Depth::Steps || view.sees_too_few_ranks() {
            return Ok(Vec::new());
        }
        let between_ranks =
            job.peers.iter().filter(|peers| peers.len() > 1).filter_map(|peers| unevenness(view, peers, &work));
        let Some((ratio, names)) = between_ranks
            .max_by(|a, b| a.0.total_cmp(&b.0))
            .or_else(|| between_microbatches(view))
            .or_else(|| between_pipelines(view, &work))
        else {
            return Ok(Vec::new());
        };
        let mut candidate =
            Candidate::of(Fault::UnevenData, Vec::new(), (0..job.steps.len()).collect(), Pattern::Persistent);
        let mut excesses = Vec::new();
        for peers in &job.peers {
            let means: Vec<f64> = (0..job.steps.len()).map(|step| stats::mean(work.across(peers, step))).collect();
            let (usual, noise) = (stats::mean(means.iter().copied()), stats::noise([&means]));
            for (position, &step) in view.judged.iter().enumerate() {
                excesses.push(stats::max(work.across(peers, step)) - means[step]);
                // A level that shifts for all ranks alike is another fault, and has to stay for its own detector.
                let around = view.judged[position.saturating_sub(uneven_data.min_steps)..]
                    .iter()
                    .take(2 * uneven_data.min_steps + 1);
                let level = stats::median(around.map(|&other| means[other]));
                let even = if (level - usual).abs() < detection.floor_sigmas * noise { usual } else { level };
                for &rank in peers {
                    candidate.adjustments.push(Adjustment::ScaleWork { rank, step, by: even / work[rank][step] });
                    candidate.adjustments.push(Adjustment::Reshape { rank, step, shape: WorkShape::Even });
                }
            }
        }
        Ok(vec![Candidate { ratio, names, excess: stats::mean(excesses), ..candidate }])
    }
}

/// Each peer's median work; and for each judged step, each peer's work over that.
fn relative_work(view: &JobView, peers: &[usize], work: &Grid) -> (Vec<f64>, Vec<Vec<f64>>) {
    let standing = Vec::from_iter(peers.iter().map(|&rank| stats::median(work.along(rank, &view.judged))));
    let in_step = |&step: &usize| work.across(peers, step).zip(&standing).map(|(own, usual)| own / usual).collect();
    let steps = view.judged.iter().map(in_step).collect();
    (standing, steps)
}

/// The slowest peer's work over the mean, and the names that vary, if the data is to blame.
fn unevenness(view: &JobView, peers: &[usize], work: &Grid) -> Option<(f64, Vec<(Name, f64)>)> {
    let Thresholds { detection, uneven_data, .. } = view.thresholds();
    let mut deviations = Vec::new();
    let (mut leads, mut uneven_steps) = (vec![0; peers.len()], 0_u32);
    let (mut slowest, mut outliers) = (Vec::new(), Vec::new());
    let (standing, steps) = relative_work(view, peers, work);
    for relative in steps {
        let (mean, most, least) =
            (stats::mean(relative.clone()), stats::max(relative.clone()), stats::min(relative.clone()));
        deviations.extend(
            relative
                .iter()
                .map(|work| (work / mean - 1.0).clamp(-uneven_data.max_deviation, uneven_data.max_deviation)),
        );
        slowest.push(most / mean);
        let lead = most / stats::median(relative.clone()) - 1.0;
        outliers.push(f64::from(
            lead >= uneven_data.clear_variation.max(uneven_data.outlier_sigmas * stats::robust_sigma(relative.clone())),
        ));
        if (most - least) / mean >= uneven_data.min_range {
            uneven_steps += 1;
            std::iter::zip(&mut leads, &relative)
                .for_each(|(leads, work)| *leads += u32::from(*work - mean >= uneven_data.lead_share * (most - mean)));
        }
    }
    let count = peers.len() as f64;
    let variation =
        (stats::mean(deviations.iter().map(|deviation| deviation * deviation)) * count / (count - 1.0)).sqrt();
    let is_uneven = (variation >= uneven_data.min_variation
        && f64::from(uneven_steps) / view.judged.len() as f64 >= uneven_data.min_uneven_steps)
        || stats::mean(outliers) >= detection.dominant_share;
    // One rank that is slow on and off is a bad rank.
    let slowest_changes =
        leads.iter().all(|&leads| f64::from(leads) / f64::from(uneven_steps.max(1)) <= uneven_data.max_leads);
    if !is_uneven || !slowest_changes {
        return None;
    }
    let varying = Varying::among(view, &sample(peers, 2 * MAX_SAMPLED_RANKS));
    let is_from_data = match view.job.depth {
        // Between overlapped collectives only a sliver of the work shows, and that varies by chance.
        depth if !depth.sees_work() => {
            let seen = stats::median(standing.iter().copied()) / view.step_time;
            view.job.is_timed
                && variation >= uneven_data.clear_variation
                && seen >= uneven_data.min_visible_work
                && !view.job.runs_on_cpus()
        }
        depth if depth.is_on_host() => {
            varying.correlation
                >= if variation >= uneven_data.clear_variation_on_cpu || varying.is_confined {
                    uneven_data.min_correlation_if_clear
                } else {
                    uneven_data.min_correlation_on_cpu
                }
        }
        _ => {
            variation >= uneven_data.clear_variation
                || varying.correlation >= uneven_data.min_correlation
                || varying.is_confined
        }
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
        let Thresholds { detection, uneven_data, .. } = view.thresholds();
        let usual = breakdown::profile(view, ranks, &view.judged, Of::Work).names;
        let mut deviations: OrderedMap<Name, Vec<f64>> =
            usual.iter().filter(|(_, typical)| typical.time > 0.0).map(|(name, _)| (*name, Vec::new())).collect();
        // From one step to the next, which leaves out what a slow device adds to some of its kernels for good.
        let steps = sample(&view.judged, MAX_STEPS);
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
        let calmest = stats::quantile(deviations.values().map(variation), detection.low_quantile);
        let is_confined = names.len() == 1
            || names
                .first()
                .is_some_and(|(name, _)| variation(&deviations[name]) >= uneven_data.confined_ratio * calmest);
        Self { correlation: stats::correlation(&pairs), is_confined, names: breakdown::carriers(view.job, names) }
    }
}

/// With one pipeline there are no peers, but a long microbatch is long on every stage.
fn between_microbatches(view: &JobView) -> Option<(f64, Vec<(Name, f64)>)> {
    let uneven_data = &view.thresholds().uneven_data;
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
    let is_from_data = pairs.len() >= uneven_data.min_samples
        && variation >= uneven_data.min_variation
        && stats::correlation(&pairs) >= uneven_data.min_stage_correlation;
    is_from_data.then(|| (stats::mean(longest), Varying::among(view, &first[..1]).names))
}

/// Many microbatches nearly average out over a step, but what is left is the same on all stages of a pipeline.
fn between_pipelines(view: &JobView, work: &Grid) -> Option<(f64, Vec<(Name, f64)>)> {
    let uneven_data = &view.thresholds().uneven_data;
    let [first, second, ..] = &view.job.peers[..] else { return None };
    let from_mean = |relative: Vec<f64>| {
        let mean = stats::mean(relative.iter().copied());
        Vec::from_iter(relative.iter().map(|work| work / mean - 1.0))
    };
    let deviations = |peers: &[usize]| Vec::from_iter(relative_work(view, peers, work).1.into_iter().map(from_mean));
    let (own, next) = (deviations(first), deviations(second));
    let pairs: Vec<(f64, f64)> = std::iter::zip(own.concat(), next.concat()).collect();
    // The bulk of the steps, since a fault that strikes a whole pipeline in a few is also the same on its stages.
    let variation = stats::noise((0..first.len()).map(|peer| Vec::from_iter(own.iter().map(|step| step[peer]))));
    let is_from_data = view.job.depth.sees_work()
        && view.judged.len() >= uneven_data.min_samples
        && first.len() == second.len()
        && variation >= uneven_data.min_shared_variation
        && stats::correlation(&pairs) >= uneven_data.min_stage_correlation;
    let slowest = own.iter().map(|step| 1.0 + stats::max(step.iter().copied()));
    is_from_data.then(|| (stats::mean(slowest), Varying::among(view, &sample(first, 2 * MAX_SAMPLED_RANKS)).names))
}
