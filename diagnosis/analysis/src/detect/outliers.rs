//! Ranks that need more time of their own than their peers, for whatever reason.
//!
//! The other detectors each know one cause, and need several steps to be sure of it. This one is the net below them, so
//! that no rank which stands out is dropped in silence. It works on one step, where the arrivals at collectives are the samples.

use super::breakdown::{self, Of, WorkDifference};
use super::candidate::{self, Candidate, Fault, Severity};
use super::{JobView, sample};
use crate::job::{Arrivals, Grid, lost_shares};
use crate::replay::Adjustment;
use crate::report::Pattern;
use crate::stats;

/// A rank stands out from this share of a step. Healthy devices of one model differ by less.
pub(crate) const MIN_SUSPECT_SHARE: f64 = 0.05;
/// On a CPU, one or two steps differ by up to this share between healthy ranks.
const MIN_SHARE_OF_A_HICCUP: f64 = 0.15;
/// And it is a finding from this share, if the evidence is sure.
pub(crate) const MIN_FINDING_SHARE: f64 = 0.1;
/// The chance that some rank of a job of equal ranks comes last so often.
const FALSE_ALARM_RATE: f64 = 0.001;

pub(super) fn outliers(view: &JobView) -> Vec<Candidate> {
    let (work, idle) = (view.work(), view.idle());
    let stages = view.job.peers.iter().filter(|peers| peers.len() > 1);
    let mut candidates = Vec::from_iter(stages.flat_map(|peers| among(view, peers, &work, &idle)));
    // Where nothing but collectives is recorded, the time in those that were lost passes for the rank's own.
    for (rank, share) in if view.job.depth.sees_work() { Vec::new() } else { lost_shares(view.job) } {
        candidates.retain(|candidate| candidate.ranks != [rank] || candidate.excess > share * view.step_time);
    }
    let mut candidates = candidate::merged(candidates, |a, b| a.severity == b.severity && candidate::are_alike(a, b));
    for candidate in candidates.iter_mut().filter(|candidate| candidate.severity == Severity::Low) {
        if candidate.excess >= MIN_FINDING_SHARE * view.step_time && comes_last(view, &candidate.ranks) {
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
    candidates
}

fn comes_last(view: &JobView, ranks: &[usize]) -> bool {
    Arrivals::of(view.job, ranks, &view.judged).p_value() * view.job.ranks.len() as f64 <= FALSE_ALARM_RATE
}

/// The level of a minority that is clearly faster than all the rest, which it then waits for.
fn fastest_few(levels: &[f64], step_time: f64) -> Option<f64> {
    let levels = stats::sorted(levels.iter().copied());
    let is_gap = |count: &usize| {
        let gap = levels[*count] - levels[count - 1];
        gap >= MIN_SHARE_OF_A_HICCUP * step_time && gap >= 3.0 * (levels[count - 1] - levels[0])
    };
    (1..levels.len().div_ceil(2)).rev().find(is_gap).map(|count| stats::median(levels[..count].iter().copied()))
}

fn among(view: &JobView, peers: &[usize], work: &Grid, idle: &Grid) -> Vec<Candidate> {
    let (job, steps) = (view.job, &view.judged);
    let normal = |figure: &dyn Fn(usize, usize) -> f64| {
        let in_step =
            |&step: &usize| stats::baseline(peers.iter().map(|&rank| figure(rank, step)), |_| 0.02 * view.step_time);
        Vec::from_iter(steps.iter().map(in_step))
    };
    let own = |rank: usize, step: usize| work[rank][step] + idle[rank][step];
    let normal_own = normal(&own);
    let excess = |rank: usize| std::iter::zip(steps, &normal_own).map(move |(&step, normal)| own(rank, step) - normal);
    let levels = Vec::from_iter(peers.iter().map(|&rank| stats::median(excess(rank))));
    // In noisy steps the faster half lies below the middle, and the slowest of many is further out than that of few.
    let usual = stats::baseline(levels.iter().copied(), |_| 0.02 * view.step_time);
    let spread = if peers.len() >= 8 { stats::robust_sigma(levels.iter().copied()) } else { 0.0 };
    let fastest = fastest_few(&levels, view.step_time).filter(|level| steps.len() >= 3 && *level < usual);
    let (usual, spread) = fastest.map_or((usual, spread), |level| (level, 0.0));
    let share = if job.runs_on_cpus() && steps.len() < 3 { MIN_SHARE_OF_A_HICCUP } else { MIN_SUSPECT_SHARE };
    let bar = (fastest.map_or(share, |_| MIN_FINDING_SHARE) * view.step_time)
        .max(spread * (1.0 + (2.0 * (peers.len() as f64).ln()).sqrt()));
    let (calm, high): (Vec<_>, Vec<_>) =
        std::iter::zip(peers.iter().copied(), levels).partition(|(_, level)| level - usual < bar);
    let calm = Vec::from_iter(calm.into_iter().map(|(rank, _)| rank));

    let candidate = |(rank, level): (usize, f64)| {
        let (level, least) = (level - usual, stats::quantile(excess(rank), 0.1) - usual);
        if !level.is_finite() || (least <= 0.0 && !comes_last(view, &[rank])) {
            return None;
        }
        let typical = |grid: &Grid, rank: usize| stats::median(grid.along(rank, steps));
        let normal_work = stats::median(sample(&calm, 64).iter().map(|&peer| typical(work, peer)));
        let in_work = (typical(work, rank) - normal_work).clamp(0.0, level);
        let profiles =
            |of: Of| (breakdown::profile(view, &[rank], steps, of), breakdown::profile(view, &calm, steps, of));
        let (fault, names) = if !job.depth.sees_work() {
            (Fault::Unexplained, Vec::new())
        } else if in_work >= level / 2.0 {
            let (own, normal) = profiles(Of::Work);
            let difference = WorkDifference::between(view, &own, &normal, 1.0);
            (difference.fault(), difference.names)
        } else {
            let (own, normal) = profiles(Of::Stalls);
            let mut names = breakdown::stalling_functions(view, &own, &normal);
            names.retain(|(_, ns)| *ns >= 0.05 * level);
            (Fault::LateHost, names)
        };
        let adjustments = |&step: &usize| {
            let by = normal_work / (normal_work + in_work);
            [Adjustment::ScaleWork { rank, step, by }, Adjustment::CutIdle { rank, step, ns: level - in_work }]
        };
        // Of two steps, one may have all of it.
        let has_it = std::iter::zip(steps, excess(rank)).filter(|(_, ns)| ns - usual >= 0.3 * level);
        let (own_steps, pattern) = match Vec::from_iter(has_it.map(|(step, _)| *step)) {
            one if steps.len() == 2 && one.len() == 1 => (one, Pattern::Intermittent),
            _ => (Vec::from_iter(0..job.steps.len()), Pattern::Persistent),
        };
        // So large an excess in each of several steps, which the others waited for, needs no further proof.
        let is_enough = steps.len() >= if job.runs_on_cpus() { 3 } else { 2 };
        let is_plain = is_enough && job.records_waits() && least >= 2.0 * MIN_FINDING_SHARE * view.step_time;
        Some(Candidate {
            names,
            excess: level,
            ratio: 1.0
                + level
                    / if fault == Fault::LateHost {
                        (view.step_time - level).max(0.01 * view.step_time)
                    } else {
                        normal_work
                    },
            severity: if is_plain { Severity::Medium } else { Severity::Low },
            adjustments: own_steps.iter().flat_map(adjustments).collect(),
            ..Candidate::of(fault, vec![rank], own_steps, pattern)
        })
    };
    high.into_iter().filter_map(candidate).collect()
}
