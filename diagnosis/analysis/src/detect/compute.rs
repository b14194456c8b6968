//! Ranks whose work takes longer than their peers'.

use super::JobView;
use super::batches::Batches;
use super::breakdown::{self, Of, Profile, WorkDifference};
use super::candidate::{self, Candidate, Fault};
use super::episode::{self, Bar, Episode};
use crate::activity::row::Depth;
use crate::job::{Grid, OrderedMap};
use crate::replay::{Adjustment, WorkShape};
use crate::stats;

/// A few slow kernels can matter while adding this little to a rank's work.
const LEAST_EXCESS: f64 = 0.025;
/// Healthy devices of one model differ by a few percent, so the calls that carry the excess must be this much slower.
pub(super) const LEAST_CALL_RATIO: f64 = 1.075;
const LEAST_EXTRA_WORK: f64 = 1.1;
/// In a running job, two steps with this much excess can be the start of a fault.
const PLAIN_EXCESS: f64 = 0.2;
/// With fewer calls than this, one or two steps cannot show that a rank is slow.
const CALLS_FOR_A_SHORT_CAPTURE: f64 = 20.0;

pub(super) fn slow_ranks(view: &JobView) -> Vec<Candidate> {
    let work = view.work();
    in_all_stages(view, |peers| among(view, peers, &work, Of::Work))
}

/// Where batches differ, a slow device shows far more plainly once they are taken out.
pub(super) fn slow_ranks_amid_uneven_data(view: &JobView) -> Vec<Candidate> {
    let work = view.work();
    in_all_stages(view, |peers| match Batches::among(view, peers, &work) {
        Some((batches, evened)) => among(view, peers, &evened, Of::EvenedWork(&batches)),
        None => Vec::new(),
    })
}

fn in_all_stages(view: &JobView, among: impl Fn(&[usize]) -> Vec<Candidate>) -> Vec<Candidate> {
    let stages = view.job.peers.iter().filter(|peers| peers.len() > 1);
    candidate::merged(stages.flat_map(|peers| among(peers)).collect(), candidate::are_alike)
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
        let steps = 0..view.job.steps.len();
        let unit_of = |step: usize, work: f64| {
            if view.job.depth.sees_work() { work } else { view.replay.observed[step].min(view.step_time) }
        };
        let normal: Vec<f64> = steps
            .clone()
            .map(|step| stats::baseline(work.across(peers, step), |work| 0.04 * unit_of(step, work)))
            .collect();
        let unit: Vec<f64> = steps.clone().map(|step| unit_of(step, normal[step])).collect();
        let series = |&rank: &usize| {
            steps.clone().map(|step| (work[rank][step] - normal[step]) / unit[step]).collect::<Vec<f64>>()
        };
        let mut excess: Vec<Vec<f64>> = peers.iter().map(series).collect();

        // In noisy steps the faster half lies below the middle, which would make every rank look slow.
        let levels: Vec<f64> =
            excess.iter().map(|series| stats::mean(series.iter().map(|excess| excess.min(1.0)))).collect();
        let bias = stats::baseline(levels.iter().copied(), |_| 0.04)
            .max(0.0)
            .min(stats::noise(excess.iter().map(Vec::as_slice)).max(0.0));
        excess.iter_mut().flatten().for_each(|excess| *excess -= bias);
        let spread = if peers.len() >= 8 {
            (stats::quantile(levels.iter().copied(), 0.4) - stats::quantile(levels, 0.1)) / 1.03
        } else {
            0.0
        };
        Self { normal, unit, excess, spread }
    }
}

fn among(view: &JobView, peers: &[usize], work: &Grid, of: Of) -> Vec<Candidate> {
    let comparison = Comparison::new(view, peers, work);
    let noise = stats::noise(comparison.excess.iter().map(Vec::as_slice));
    // The slowest of many healthy ranks is further out than the slowest of few.
    let outlier = comparison.spread * (1.0 + (2.0 * (peers.len() as f64).ln()).sqrt());
    let floor = match view.job.depth {
        Depth::Steps => 0.1_f64.max(outlier),
        Depth::Collectives if view.job.rank_steps().all(|cell| cell.recorded.is_none()) && !view.job.is_timed => 0.25,
        Depth::Collectives => 0.06_f64.max(outlier),
        depth if depth.is_on_host() => LEAST_EXCESS.max(1.5 * noise).min(0.25),
        _ => LEAST_EXCESS,
    };
    let plain = Bar { noise, floor: floor.max(PLAIN_EXCESS) };
    let find = |series: &Vec<f64>| {
        let just_begun = || episode::just_begun(series, plain).filter(|_| view.job.is_running);
        episode::find(series, Bar { noise, floor }).or_else(just_begun)
    };
    let episodes: Vec<Option<Episode>> = comparison.excess.iter().map(find).collect();
    let healthy: Vec<usize> =
        std::iter::zip(peers, &episodes).filter(|(_, episode)| episode.is_none()).map(|(rank, _)| *rank).collect();
    let mut normal_profiles: OrderedMap<Vec<usize>, Profile> = OrderedMap::default();

    let mut candidates = Vec::new();
    for ((&rank, series), episode) in std::iter::zip(peers, &comparison.excess).zip(episodes) {
        let Some(Episode { steps, mut level, pattern }) = episode else { continue };
        // A few long batches in a row pass by themselves.
        if steps.last().is_some_and(|last| last + 1 < series.len()) && level < 2.5 * noise {
            continue;
        }
        // What comes on top later may be another fault, and is left for the second pass.
        let first_stage = first_stage(&steps, series, noise);
        let mut is_partial = first_stage.len() < steps.len();
        if is_partial {
            level = stats::median(first_stage.iter().map(|&step| series[step]));
        }
        let mut candidate = Candidate::of(Fault::Unexplained, vec![rank], steps.clone(), pattern);
        if view.job.depth.sees_work() {
            let profile = |ranks: &[usize]| breakdown::profile(view, ranks, first_stage, of);
            let (normal, own) =
                (normal_profiles.entry(first_stage.to_vec()).or_insert_with(|| profile(&healthy)), profile(&[rank]));
            // What an earlier fault did to the mix of its calls says nothing about this one.
            let before: Vec<usize> = (0..steps[0]).filter(|&step| view.what_if.work_scale[rank][step] != 1.0).collect();
            let before = (before.len() >= 3).then(|| breakdown::profile(view, &[rank], &before, of));
            let normal = before.as_ref().filter(|before| !before.names.is_empty()).unwrap_or(normal);
            let difference = WorkDifference::between(view, &own, normal, LEAST_CALL_RATIO.max(1.0 + outlier));
            let calls = stats::sum(own.names.values().map(|typical| typical.count));
            let Some(fault) = fault_of(view, &difference, calls).filter(|_| !healthy.is_empty()) else { continue };
            (candidate.fault, candidate.names) = (fault, difference.names);
            // Likewise hot experts on a device that is slow in all else too.
            if let Some(ratio) = difference.ratio_beside_experts.filter(|ratio| *ratio >= LEAST_EXTRA_WORK)
                && fault == Fault::HotExperts
            {
                (candidate.fault, level, is_partial) = (Fault::SlowWork, ratio - 1.0, true);
            }
        } else if view.judged.len() < 3 {
            continue;
        }
        candidate.ratio = 1.0 + level;
        candidate.excess = level * stats::median(steps.iter().map(|&step| comparison.unit[step]));
        candidate.adjustments.extend(steps.iter().map(|&step| {
            // As much of a step's excess as noise can explain is not the fault's: uneven batches, say.
            let leeway = 3.0 * noise.max(0.0) * (1.0 + level);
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
fn first_stage<'a>(steps: &'a [usize], excess: &[f64], noise: f64) -> &'a [usize] {
    const LEAST: usize = 3;
    let judged = steps.iter().map(|&step| excess[step]).filter(|excess| excess.is_finite());
    let level = stats::median(judged.take(LEAST));
    let above: Vec<f64> = steps.iter().map(|&step| (1.0 + excess[step]) / (1.0 + level) - 1.0).collect();
    let jump = episode::find(&above, Bar { noise, floor: 0.08_f64.max(3.0 * noise) }).map(|jump| jump.steps[0]);
    &steps[..jump.filter(|jump| *jump >= LEAST).unwrap_or(steps.len())]
}

/// The fault, if the difference is clear enough to be one.
fn fault_of(view: &JobView, difference: &WorkDifference, calls: f64) -> Option<Fault> {
    let (fault, is_short) = (difference.fault(), view.judged.len() < 3);
    let is_clear = match fault {
        Fault::MoreWork | Fault::LateHost => {
            difference.ratio >= LEAST_EXTRA_WORK && !is_short && !view.sees_too_few_ranks()
        }
        _ if difference.ratio <= 1.0 || difference.from_slow_calls < 0.6 => false,
        _ if is_short => {
            calls >= CALLS_FOR_A_SHORT_CAPTURE && difference.ratio >= 1.15 && difference.from_calls.abs() < 0.05
        }
        _ => true,
    };
    is_clear.then_some(fault)
}
