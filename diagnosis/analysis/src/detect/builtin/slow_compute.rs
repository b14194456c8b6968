//! Looks for ranks whose work takes longer than their peers', over a range of steps.
//!
//! Peers run the same kernels, and all wait for the slowest. Slower calls mean a slow device, and more calls mean more work.

use lagline_core::Result;

use crate::activity::row::Depth;
use crate::detect::candidate::{Candidate, Fault};
use crate::detect::detector::Detector;
use crate::detect::shared::batches::Batches;
use crate::detect::shared::breakdown::{self, Of, Profile, WorkDifference};
use crate::detect::shared::episode::{self, Bar, Episode};
use crate::detect::view::JobView;
use crate::job::{Grid, OrderedMap};
use crate::replay::{Adjustment, WorkShape};
use crate::stats;
use crate::thresholds::Thresholds;
use crate::tracker::candidates::{are_alike, merged};

/// The three passes of the detector.
pub(super) enum SlowCompute {
    /// With the size of each batch taken out, where batches differ. A slow device is much clearer then.
    AmidUnevenData,
    Plain,
    /// Again, for a second fault on top of the first.
    OnTop,
}

impl Detector for SlowCompute {
    fn name(&self) -> &str {
        match self {
            Self::AmidUnevenData => "slow_compute_amid_uneven_data",
            Self::Plain => "slow_compute",
            Self::OnTop => "slow_compute_on_top",
        }
    }

    fn detect(&self, view: &JobView) -> Result<Vec<Candidate>> {
        if matches!(self, Self::OnTop) && !(0..view.job.ranks.len()).any(|rank| view.has_work_explained(rank)) {
            return Ok(Vec::new());
        }
        let work = view.work();
        let in_stage = |peers: &Vec<usize>| match self {
            Self::AmidUnevenData => Batches::among(view, peers, &work)
                .map_or(Vec::new(), |(batches, evened)| among(view, peers, &evened, Of::EvenedWork(&batches))),
            Self::Plain | Self::OnTop => among(view, peers, &work, Of::Work),
        };
        let stages = view.job.peers.iter().filter(|peers| peers.len() > 1);
        Ok(merged(stages.flat_map(in_stage).collect(), |a, b| are_alike(view.job, a, b)))
    }
}

/// Each peer's work against what is normal among them, step by step.
struct Comparison {
    normal: Vec<f64>,
    /// What the excess is a share of: the normal work, or the step where work cannot be told from idling.
    unit: Vec<f64>,
    /// One series for each peer.
    excess: Vec<Vec<f64>>,
    /// The standard deviation of the peers' standing differences.
    spread: f64,
}

impl Comparison {
    fn new(view: &JobView, peers: &[usize], work: &Grid) -> Self {
        let Thresholds { compute, detection, .. } = view.thresholds();
        let steps = 0..view.job.steps.len();
        let unit_of = |step: usize, work: f64| {
            if view.job.depth.sees_work() { work } else { view.replay.observed[step].min(view.step_time) }
        };
        let normal: Vec<f64> = steps
            .clone()
            .map(|step| stats::baseline(work.across(peers, step), |work| compute.tolerance * unit_of(step, work)))
            .collect();
        let unit: Vec<f64> = steps.clone().map(|step| unit_of(step, normal[step])).collect();
        let series = |&rank: &usize| {
            steps.clone().map(|step| (work[rank][step] - normal[step]) / unit[step]).collect::<Vec<f64>>()
        };
        let mut excess: Vec<Vec<f64>> = peers.iter().map(series).collect();

        // In noisy steps the faster half lies below the middle, which would make every rank look slow.
        let levels: Vec<f64> =
            excess.iter().map(|series| stats::mean(series.iter().map(|excess| excess.min(1.0)))).collect();
        let bias =
            stats::baseline(levels.iter().copied(), |_| compute.tolerance).max(0.0).min(stats::noise(&excess).max(0.0));
        excess.iter_mut().flatten().for_each(|excess| *excess -= bias);
        let spread = if peers.len() >= detection.min_peers_for_spread { stats::lower_sigma(levels) } else { 0.0 };
        Self { normal, unit, excess, spread }
    }
}

fn among(view: &JobView, peers: &[usize], work: &Grid, of: Of) -> Vec<Candidate> {
    let Thresholds { compute, detection, .. } = view.thresholds();
    let comparison = Comparison::new(view, peers, work);
    let noise = stats::noise(&comparison.excess);
    let outlier = stats::outlier_bound(comparison.spread, peers.len());
    let floor = match view.job.depth {
        Depth::Steps => compute.min_excess_by_steps.max(outlier),
        Depth::Collectives if view.job.rank_steps().all(|cell| cell.recorded.is_none()) && !view.job.is_timed => {
            compute.min_excess_untimed
        }
        Depth::Collectives => compute.min_excess_by_collectives.max(outlier),
        depth if depth.is_on_host() => {
            compute.min_excess.max(detection.cpu_floor_sigmas * noise).min(detection.max_cpu_floor)
        }
        _ => compute.min_excess,
    };
    let clear = Bar { noise, floor: floor.max(compute.clear_excess) };
    let find = |series: &Vec<f64>| {
        let just_begun = || episode::just_begun(view.thresholds(), series, clear).filter(|_| view.job.is_running);
        episode::find(view.thresholds(), series, Bar { noise, floor }).or_else(just_begun)
    };
    let episodes: Vec<Option<Episode>> = comparison.excess.iter().map(find).collect();
    let healthy: Vec<usize> =
        std::iter::zip(peers, &episodes).filter(|(_, episode)| episode.is_none()).map(|(rank, _)| *rank).collect();
    let mut normal_profiles: OrderedMap<Vec<usize>, Profile> = OrderedMap::default();

    let mut candidates = Vec::new();
    for ((&rank, series), episode) in std::iter::zip(peers, &comparison.excess).zip(episodes) {
        let Some(Episode { steps, mut level, pattern }) = episode else { continue };
        // A few long batches in a row also look like an episode that has ended.
        if steps.last().is_some_and(|last| last + 1 < series.len()) && level < compute.ended_sigmas * noise {
            continue;
        }
        // What comes on top later may be another fault, and is left for the second pass.
        let first_level = first_level(view, &steps, series, noise);
        let mut is_partial = first_level.len() < steps.len();
        if is_partial {
            level = stats::median(first_level.iter().map(|&step| series[step]));
        }
        let mut candidate = Candidate::of(Fault::Unexplained, vec![rank], steps.clone(), pattern);
        if view.job.depth.sees_work() {
            let profile = |ranks: &[usize]| breakdown::profile(view, ranks, first_level, of);
            let (normal, own) =
                (normal_profiles.entry(first_level.to_vec()).or_insert_with(|| profile(&healthy)), profile(&[rank]));
            // What an earlier fault did to the mix of its calls says nothing about this one.
            let before: Vec<usize> = (0..steps[0]).filter(|&step| view.what_if.work_scale[rank][step] != 1.0).collect();
            let before = (before.len() >= detection.min_steps).then(|| breakdown::profile(view, &[rank], &before, of));
            let normal = before.as_ref().filter(|before| !before.names.is_empty()).unwrap_or(normal);
            let difference = WorkDifference::between(view, &own, normal, compute.min_call_ratio.max(1.0 + outlier));
            let calls = stats::sum(own.names.values().map(|typical| typical.count));
            let Some(fault) = fault_of(view, &difference, calls).filter(|_| !healthy.is_empty()) else { continue };
            (candidate.fault, candidate.names) = (fault, difference.names);
            // Likewise hot experts on a device that is slow in all else too.
            if let Some(ratio) = difference.ratio_beside_experts.filter(|ratio| *ratio >= compute.min_extra_work)
                && fault == Fault::HotExperts
            {
                (candidate.fault, level, is_partial) = (Fault::SlowWork, ratio - 1.0, true);
            }
        } else if view.judged.len() < detection.min_steps {
            continue;
        }
        candidate.ratio = 1.0 + level;
        candidate.excess = level * stats::median(steps.iter().map(|&step| comparison.unit[step]));
        candidate.adjustments.extend(steps.iter().map(|&step| {
            // As much of a step's excess as noise can explain is not the fault's: uneven batches, say.
            let leeway = detection.noise_sigmas * noise.max(0.0) * (1.0 + level);
            let share = match series[step] {
                own if is_partial || !own.is_finite() => level,
                own => level.clamp(own - leeway, own + leeway).max(0.0),
            };
            let by = comparison.normal[step] / (comparison.normal[step] + share * comparison.unit[step]);
            Adjustment::ScaleWork { rank, step, by: if by.is_finite() { by } else { 1.0 / (1.0 + level) } }
        }));
        // The usual shape would take the unevenness of its batches away too.
        if !is_partial && matches!(of, Of::Work) {
            candidate.adjustments.extend(steps.iter().map(|&step| Adjustment::Reshape {
                rank,
                step,
                shape: WorkShape::Usual,
            }));
        }
        candidates.push(candidate);
    }
    candidates
}

/// The steps before the excess jumps to a clearly higher level; all of them if it never does.
fn first_level<'a>(view: &JobView, steps: &'a [usize], excess: &[f64], noise: f64) -> &'a [usize] {
    let Thresholds { compute, detection, .. } = view.thresholds();
    let judged = steps.iter().map(|&step| excess[step]).filter(|excess| excess.is_finite());
    let level = stats::median(judged.take(detection.min_steps));
    let above: Vec<f64> = steps.iter().map(|&step| (1.0 + excess[step]) / (1.0 + level) - 1.0).collect();
    let jump = episode::find(
        view.thresholds(),
        &above,
        Bar { noise, floor: compute.second_fault_excess.max(detection.noise_sigmas * noise) },
    )
    .map(|jump| jump.steps[0]);
    &steps[..jump.filter(|jump| *jump >= detection.min_steps).unwrap_or(steps.len())]
}

/// The fault, if the difference is clear enough to be one.
fn fault_of(view: &JobView, difference: &WorkDifference, calls: f64) -> Option<Fault> {
    let Thresholds { compute, detection, .. } = view.thresholds();
    let (fault, is_short) = (difference.fault(view.job), view.judged.len() < detection.min_steps);
    let is_clear = match fault {
        Fault::MoreWork | Fault::LateHost => {
            difference.ratio >= compute.min_extra_work && !is_short && !view.sees_too_few_ranks()
        }
        _ if difference.ratio <= 1.0 || difference.from_slow_calls < compute.min_slow_call_share => false,
        _ if is_short => {
            calls >= compute.short_min_calls
                && difference.ratio >= compute.short_min_ratio
                && difference.from_calls.abs() < compute.short_max_from_calls
        }
        _ => true,
    };
    is_clear.then_some(fault)
}
