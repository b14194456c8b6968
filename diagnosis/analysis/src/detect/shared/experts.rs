//! Tells hot experts from a slow device by where in the step the excess lies.
//!
//! Experts run between the all-to-all that brings their tokens and the one that takes the results back. If they get more
//! tokens, only those places take longer. A slow device is slow before the first all-to-all too, whatever its kernels' names.

use crate::job::{Job, Op};
use crate::stats;
use crate::thresholds::Thresholds;
use crate::vocabulary::Role;

/// NCCL runs an all-to-all under the name of a send, but a pipeline's sends go to another stage.
pub(crate) fn is_all_to_all(job: &Job, op: &Op) -> bool {
    let stays_in_stage = || {
        let members = job.matched_ops(op);
        let is_peer = |&other: &usize| job.ranks[job.ops[other].rank].stage == job.ranks[op.rank].stage;
        op.peer.is_none() && (job.peers.len() == 1 || (!members.is_empty() && members.iter().all(is_peer)))
    };
    job.names.meaning(op.name).is(Role::AllToAll) && (!op.is_p2p || stays_in_stage())
}

/// The work before a step's first all-to-all, between each two, and after the last.
pub(crate) fn work_by_place(job: &Job, rank: usize, step: usize) -> Vec<f64> {
    let Some(cell) = job.rank_step(rank, step) else { return Vec::new() };
    let ops = job.ops_of(rank);
    let ops = ops[ops.partition_point(|op| op.start < cell.start)..].iter().take_while(|op| op.start < cell.end());
    let cuts = Vec::from_iter(ops.filter(|op| is_all_to_all(job, op)).map(|op| op.start));
    let mut work = vec![0.0; cuts.len() + 1];
    cell.pieces.iter().for_each(|piece| work[cuts.partition_point(|cut| *cut <= piece.start)] += piece.busy);
    work
}

/// If the excess lies in the experts' places: how many times as long the other work takes.
pub(crate) fn ratio_elsewhere(thresholds: &Thresholds, slow: &[f64], normal: &[f64]) -> Option<f64> {
    let Thresholds { compute, detection, hot_experts, .. } = thresholds;
    let places = Vec::from_iter(std::iter::zip(slow, normal).map(|(slow, normal)| (*slow, *normal)));
    let total = stats::sum(normal.iter().copied());
    let ratio = |&(slow, normal): &(f64, f64)| slow / normal;
    // A little work between two all-to-alls, such as the exchange of the tokens' counts, is no place of its own.
    let is_tiny = |&(_, normal): &(f64, f64)| normal < hot_experts.min_segment * total / places.len() as f64;
    let places = Vec::from_iter(places.iter().copied().filter(|place| !is_tiny(place)));
    let pace = ratio(places.first().filter(|_| slow.len() == normal.len())?);
    let cut = pace.midpoint(stats::quantile(places.iter().map(ratio), detection.high_quantile));
    let is_hot = |place: &(f64, f64)| ratio(place) > cut.max(compute.min_call_ratio * pace);
    let sum = |hot: bool| {
        let places = || places.iter().filter(move |place| is_hot(place) == hot);
        (stats::sum(places().map(|place| place.0)), stats::sum(places().map(|place| place.1)))
    };
    // Experts have a forward and a backward pass, and so at least two places.
    let comes_back = places.iter().filter(|place| is_hot(place)).count() >= 2;
    let (hot, others) = (sum(true), sum(false));
    // A kernel that is slow before the first all-to-all too is not the experts', though other work may be untouched.
    let is_theirs = is_confined(thresholds, ratio(&hot), ratio(&others)) && is_confined(thresholds, ratio(&hot), pace);
    (comes_back && others.1 >= hot_experts.min_work_elsewhere * total && is_theirs).then(|| ratio(&others))
}

/// The same from phases that are named for the experts, as pairs of the slow time and the normal one.
pub(crate) fn ratio_of_other_phases(thresholds: &Thresholds, experts: (f64, f64), others: (f64, f64)) -> Option<f64> {
    let ratio = others.0 / others.1;
    (others.1 >= thresholds.hot_experts.min_work_elsewhere * (others.1 + experts.1)
        && is_confined(thresholds, experts.0 / experts.1, ratio))
    .then_some(ratio)
}

fn is_confined(thresholds: &Thresholds, in_experts: f64, elsewhere: f64) -> bool {
    elsewhere - 1.0 < thresholds.hot_experts.max_excess_elsewhere * (in_experts - 1.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Attention and experts in turn, forward and back.
    const NORMAL: [f64; 7] = [10.0, 12.0, 10.0, 12.0, 20.0, 24.0, 25.0];

    fn slowed(attention: f64, experts: f64) -> Option<f64> {
        let slow = Vec::from_iter(NORMAL.iter().zip([attention, experts].iter().cycle()).map(|(ns, by)| ns * by));
        ratio_elsewhere(&Thresholds::default(), &slow, &NORMAL)
    }

    #[test]
    fn only_an_excess_that_is_confined_to_the_experts_is_theirs() {
        assert_eq!(slowed(1.0, 2.0), Some(1.0));
        assert_eq!([slowed(1.6, 1.6), slowed(2.0, 1.0), slowed(1.5, 1.9)], [None; 3]);
    }
}
