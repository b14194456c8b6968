//! Whether a match has all its members. The wait for one that is missing looks just like a slow transfer.

use super::{Basis, Job, Match, Op, OrderedMap, group_by};
use crate::stats;

/// How many of a step's operations that were left over are held against each match.
const MAX_TRIED: usize = 16;

pub(super) fn settle(job: &mut Job) {
    let lane = |op: usize| (job.ops[op].rank, job.ops[op].name, job.ops[op].comm, job.ops[op].stream);
    let collectives = job.matches.iter().filter(|matched| !job.first_op(matched).is_p2p);
    let in_lanes = group_by(collectives.flat_map(|it| it.ops.iter().map(|&op| (lane(op), it.ops.len()))));
    let usual: OrderedMap<_, usize> =
        in_lanes.into_iter().map(|(lane, sizes)| (lane, stats::mode(sizes).unwrap_or(0))).collect();

    // Groups that serve one purpose have one size. Not quite the largest: ranks that lack their partners can pass for a group.
    let kind = |op: &Op| (op.name, op.bytes, op.stream);
    let purpose = |matched: &Match| kind(job.first_op(matched));
    let members = job.matches.iter().flat_map(|matched| matched.ops.iter().map(move |_| matched));
    let sizes = group_by(members.filter(|_| job.may_lack_ranks()).map(|it| (purpose(it), it.ops.len() as f64)));
    let full_size = |sizes| stats::quantile(sizes, job.thresholds.network.full_group_quantile).ceil() as usize;
    let full: OrderedMap<_, usize> = sizes.into_iter().map(|(purpose, sizes)| (purpose, full_size(sizes))).collect();

    // One that was left over and is far shorter may well be the last arrival's part.
    let left_over = job.ops.iter().filter(|op| op.matched.is_none() && !op.is_p2p && !job.may_lack_ranks());
    let left_over = group_by(left_over.map(|op| ((op.name, op.comm, op.bytes, op.step), op)));
    let may_lack_one = |matched: &Match| {
        let op = job.first_op(matched);
        let could_belong = |other: &&Op| {
            job.thresholds.matching.min_split_ratio * other.duration < matched.transfer
                && matched.ops.iter().all(|&op| job.ops[op].rank != other.rank)
        };
        let alike = left_over.get(&(op.name, op.comm, op.bytes, op.step));
        matched.basis == Basis::EndTime && alike.is_some_and(|ops| ops.iter().take(MAX_TRIED).any(could_belong))
    };

    let is_whole = |matched: &Match| {
        let size = matched.ops.len();
        if job.first_op(matched).is_p2p {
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
