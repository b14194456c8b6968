//! Looks for ranks that need more time of their own than their peers, for whatever reason.
//!
//! The other detectors each know one cause, and need several steps. This one runs last, so that no rank which stands out
//! goes unreported. It works on one step, where the arrivals at collectives are the samples.

use lagline_core::Result;

use crate::detect::candidate::{Candidate, Fault, Severity};
use crate::detect::detector::Detector;
use crate::detect::shared::breakdown::{self, Of, WorkDifference};
use crate::detect::shared::sampling::sample;
use crate::detect::view::JobView;
use crate::job::{Arrivals, Grid, lost_shares};
use crate::replay::Adjustment;
use crate::report::Pattern;
use crate::stats;
use crate::thresholds::Thresholds;
use crate::tracker::candidates::{are_alike, merged};

const MAX_PEERS: usize = 64;

pub(super) struct Outlier;

impl Detector for Outlier {
    fn name(&self) -> &str {
        "outlier"
    }

    fn detect(&self, view: &JobView) -> Result<Vec<Candidate>> {
        let (work, idle) = (view.work(), view.idle());
        let stages = view.job.peers.iter().filter(|peers| peers.len() > 1);
        let mut candidates = Vec::from_iter(stages.flat_map(|peers| among(view, peers, &work, &idle)));
        // Where nothing but collectives is recorded, the time in those that were lost passes for the rank's own.
        for (rank, share) in if view.job.depth.sees_work() { Vec::new() } else { lost_shares(view.job) } {
            candidates.retain(|candidate| candidate.ranks != [rank] || candidate.excess > share * view.step_time);
        }
        let mut candidates = merged(candidates, |a, b| a.severity == b.severity && are_alike(view.job, a, b));
        for candidate in candidates.iter_mut().filter(|candidate| candidate.severity == Severity::Low) {
            if candidate.excess >= view.thresholds().outliers.min_finding_share * view.step_time
                && comes_last(view, &candidate.ranks)
            {
                candidate.severity = Severity::Medium;
            }
        }
        // If only one rank is fast, it may just have less to do.
        let leaves_one = |candidate: &Candidate| {
            let peers = view.job.peers.iter().find(|peers| peers.binary_search(&candidate.ranks[0]).is_ok());
            peers.is_some_and(|peers| peers.len() > 2 && candidate.ranks.len() + 1 >= peers.len())
        };
        for candidate in candidates.iter_mut().filter(|candidate| view.sees_too_few_ranks() || leaves_one(candidate)) {
            candidate.severity = Severity::Low;
        }
        let is_known = |new: &Candidate| {
            view.candidates
                .iter()
                .any(|known| known.is_lasting() && (known.fault, &known.ranks) == (new.fault, &new.ranks))
        };
        candidates.retain(|new| !is_known(new));
        Ok(candidates)
    }
}

fn comes_last(view: &JobView, ranks: &[usize]) -> bool {
    Arrivals::of(view.job, ranks, &view.judged).p_value() * view.job.ranks.len() as f64
        <= view.thresholds().outliers.false_alarm_rate
}

/// The level of a minority that is clearly faster than all the rest, which it then waits for.
fn fastest_few(view: &JobView, levels: &[f64]) -> Option<f64> {
    let outliers = &view.thresholds().outliers;
    let levels = stats::sorted(levels.iter().copied());
    let is_gap = |count: &usize| {
        let gap = levels[*count] - levels[count - 1];
        gap >= outliers.min_share_on_cpu * view.step_time
            && gap >= outliers.min_gap_ratio * (levels[count - 1] - levels[0])
    };
    (1..levels.len().div_ceil(2)).rev().find(is_gap).map(|count| stats::median(levels[..count].iter().copied()))
}

fn among(view: &JobView, peers: &[usize], work: &Grid, idle: &Grid) -> Vec<Candidate> {
    let Thresholds { attribution, detection, episodes, outliers, .. } = view.thresholds();
    let (job, steps) = (view.job, &view.judged);
    let normal = |figure: &dyn Fn(usize, usize) -> f64| {
        let in_step = |&step: &usize| {
            stats::baseline(peers.iter().map(|&rank| figure(rank, step)), |_| outliers.tolerance * view.step_time)
        };
        Vec::from_iter(steps.iter().map(in_step))
    };
    let own = |rank: usize, step: usize| work[rank][step] + idle[rank][step];
    let normal_own = normal(&own);
    let excess = |rank: usize| std::iter::zip(steps, &normal_own).map(move |(&step, normal)| own(rank, step) - normal);
    let levels = Vec::from_iter(peers.iter().map(|&rank| stats::median(excess(rank))));
    // In noisy steps the faster half lies below the middle, and the slowest of many is further out than that of few.
    let usual = stats::baseline(levels.iter().copied(), |_| outliers.tolerance * view.step_time);
    let spread =
        if peers.len() >= detection.min_peers_for_spread { stats::robust_sigma(levels.iter().copied()) } else { 0.0 };
    let fastest = fastest_few(view, &levels).filter(|level| steps.len() >= detection.min_steps && *level < usual);
    let (usual, spread) = fastest.map_or((usual, spread), |level| (level, 0.0));
    let share = if job.runs_on_cpus() && steps.len() < detection.min_steps {
        outliers.min_share_on_cpu
    } else {
        outliers.min_suspect_share
    };
    let bar = (fastest.map_or(share, |_| outliers.min_finding_share) * view.step_time)
        .max(stats::outlier_bound(spread, peers.len()));
    let (calm, high): (Vec<_>, Vec<_>) =
        std::iter::zip(peers.iter().copied(), levels).partition(|(_, level)| level - usual < bar);
    let calm = Vec::from_iter(calm.into_iter().map(|(rank, _)| rank));

    let candidate = |(rank, level): (usize, f64)| {
        let (level, least) = (level - usual, stats::quantile(excess(rank), outliers.steady_quantile) - usual);
        if !level.is_finite() || (least <= 0.0 && !comes_last(view, &[rank])) {
            return None;
        }
        let typical = |grid: &Grid, rank: usize| stats::median(grid.along(rank, steps));
        let normal_work = stats::median(sample(&calm, MAX_PEERS).iter().map(|&peer| typical(work, peer)));
        let in_work = (typical(work, rank) - normal_work).clamp(0.0, level);
        let profiles =
            |of: Of| (breakdown::profile(view, &[rank], steps, of), breakdown::profile(view, &calm, steps, of));
        let (fault, names) = if !job.depth.sees_work() {
            (Fault::Unexplained, Vec::new())
        } else if in_work >= detection.dominant_share * level {
            let (own, normal) = profiles(Of::Work);
            let difference = WorkDifference::between(view, &own, &normal, 1.0);
            (difference.fault(job), difference.names)
        } else {
            let (own, normal) = profiles(Of::Stalls);
            let mut names = breakdown::stalling_functions(view, &own, &normal);
            names.retain(|(_, ns)| *ns >= attribution.min_function_share * level);
            (Fault::LateHost, names)
        };
        let adjustments = |&step: &usize| {
            let by = normal_work / (normal_work + in_work);
            [Adjustment::ScaleWork { rank, step, by }, Adjustment::CutIdle { rank, step, ns: level - in_work }]
        };
        // Of two steps, one may have all of it.
        let has_it = std::iter::zip(steps, excess(rank)).filter(|(_, ns)| ns - usual >= episodes.gap_level * level);
        let (own_steps, pattern) = match Vec::from_iter(has_it.map(|(step, _)| *step)) {
            one if steps.len() == 2 && one.len() == 1 => (one, Pattern::Intermittent),
            _ => (Vec::from_iter(0..job.steps.len()), Pattern::Persistent),
        };
        // So large an excess in each of several steps, which the others waited for, needs no further proof.
        let is_enough = steps.len() >= if job.runs_on_cpus() { detection.min_steps } else { 2 };
        let is_clear = is_enough && job.records_waits() && least >= outliers.clear_share * view.step_time;
        Some(Candidate {
            names,
            excess: level,
            ratio: if fault == Fault::LateHost {
                view.ratio_of_step(view.step_time, level)
            } else {
                1.0 + level / normal_work
            },
            is_residual: true,
            severity: if is_clear { Severity::Medium } else { Severity::Low },
            adjustments: own_steps.iter().flat_map(adjustments).collect(),
            ..Candidate::of(fault, vec![rank], own_steps, pattern)
        })
    };
    high.into_iter().filter_map(candidate).collect()
}
