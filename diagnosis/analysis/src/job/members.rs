//! Whether a match has all its members. The wait for one that is missing looks just like a slow transfer.

use super::{Basis, Job, Match, Op, OrderedMap, group_by};
use crate::stats;

/// How many of a step's operations that were left over are held against each match.
const MAX_TRIED: usize = 16;

pub(super) fn settle(job: &mut Job) {
    let first = |matched: &Match| &job.ops[matched.ops[0]];
    let lane = |op: usize| (job.ops[op].rank, job.ops[op].name, job.ops[op].comm, job.ops[op].stream);
    let mut sizes_in_lane: OrderedMap<_, Vec<usize>> = OrderedMap::default();
    for matched in job.matches.iter().filter(|matched| !first(matched).is_p2p) {
        matched.ops.iter().for_each(|&op| sizes_in_lane.entry(lane(op)).or_default().push(matched.ops.len()));
    }
    let usual: OrderedMap<_, usize> =
        sizes_in_lane.into_iter().map(|(lane, sizes)| (lane, stats::mode(sizes).unwrap_or(0))).collect();

    // Groups that serve one purpose have one size. Not quite the largest: ranks that lack their partners can pass for a group.
    let purpose = |matched: &Match| (first(matched).name, first(matched).bytes, first(matched).stream);
    let members = job.matches.iter().flat_map(|matched| matched.ops.iter().map(move |_| matched));
    let sizes = group_by(members.filter(|_| job.may_lack_ranks()).map(|it| (purpose(it), it.ops.len() as f64)));
    let full: OrderedMap<_, usize> =
        sizes.into_iter().map(|(purpose, sizes)| (purpose, stats::quantile(sizes, 0.9).ceil() as usize)).collect();

    // One that was left over and is far shorter may well be the last arrival's part.
    let left_over = job.ops.iter().filter(|op| op.matched.is_none() && !op.is_p2p && !job.may_lack_ranks());
    let left_over = group_by(left_over.map(|op| ((op.name, op.comm, op.bytes, op.step), op)));
    let may_lack_one = |matched: &Match| {
        let op = first(matched);
        let could_belong = |other: &&Op| {
            job.thresholds.matching.min_split_ratio * other.duration < matched.transfer
                && matched.ops.iter().all(|&op| job.ops[op].rank != other.rank)
        };
        let alike = left_over.get(&(op.name, op.comm, op.bytes, op.step));
        matched.basis == Basis::EndTime && alike.is_some_and(|ops| ops.iter().take(MAX_TRIED).any(could_belong))
    };

    let is_whole = |matched: &Match| {
        let size = matched.ops.len();
        if first(matched).is_p2p {
            let direction = |op: usize| job.names.meaning(job.ops[op].name).direction;
            let is_one_way =
                matched.ops.iter().all(|&op| direction(op).is_some() && direction(op) == direction(matched.ops[0]));
            return !is_one_way && (matched.basis == Basis::Recorded || !job.may_lack_ranks());
        }
        // A job divides into groups of one size. Two ranks may also pair up outside of those, as for shared embeddings.
        let fits_the_job = size == 2 || job.may_lack_ranks() || job.size().is_multiple_of(size);
        // A group of all recorded ranks most likely has the others too.
        let could_be_whole = size < job.ranks.len() && (!job.lacks_ranks() || job.size().is_multiple_of(size));
        matched.ops.iter().all(|&op| size >= usual[&lane(op)])
            && !may_lack_one(matched)
            && (matched.basis == Basis::Recorded || fits_the_job)
            && full.get(&purpose(matched)).is_none_or(|&full| could_be_whole && size >= full)
    };
    let wholes: Vec<bool> = job.matches.iter().map(is_whole).collect();
    std::iter::zip(&mut job.matches, wholes).for_each(|(matched, is_whole)| matched.is_whole = is_whole);
}
