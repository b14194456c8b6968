//! Groups that were taken for two, because their members' ends lie too far apart, and sends paired with sends.
//!
//! The half without the last arrival would show its wait as a slow transfer. It gives itself away by ending, time and
//! again, with a much shorter match of the same other rank. A group that is really slow does so only by chance.

use itertools::Itertools;

use super::{Basis, Job, Match, Op, OrderedMap, group_by};
use crate::groups::connected;
use crate::stats;

/// How many matches on either side of one's own end are looked at.
const NEIGHBOURS: usize = 8;

/// Joins the halves among the matches from `first` on.
pub(super) fn join(job: &mut Job, first: usize) {
    let limits = &job.thresholds.matching;
    let mut matches = job.matches.split_off(first);
    matches.iter().flat_map(|matched| &matched.ops).for_each(|&op| job.ops[op].matched = None);
    matches.sort_by(|a, b| job.first_op(a).end().total_cmp(&job.first_op(b).end()));
    let wholes = connected(matches.len(), regular(job, &matches, &ending_together(job, &matches)));
    for parts in group_by(std::iter::zip(wholes, matches)).into_values() {
        let transfer = stats::min(parts.iter().map(|part| part.transfer));
        let ops_of = |is_long: bool| {
            let parts = parts.iter().filter(|part| (part.transfer > limits.min_split_ratio * transfer) == is_long);
            Vec::from_iter(parts.flat_map(|part| &part.ops).copied().sorted_unstable())
        };
        let (long, short, basis) = (ops_of(true), ops_of(false), parts[0].basis);
        let are_sends = parts.iter().all(|part| part.ops.len() == 2 && job.first_op(part).is_p2p);
        if are_sends && long.len() == short.len() {
            // Pipelines in lockstep have their ranks in the same order on both stages.
            std::iter::zip(long, short).for_each(|(long, short)| job.add_match(vec![long, short], basis));
        } else if parts.len() == 1 || parts.iter().flat_map(|part| &part.ops).map(|&op| job.ops[op].rank).all_unique() {
            job.add_match([long, short].concat(), basis);
        } else {
            parts.into_iter().for_each(|part| job.add_match(part.ops, part.basis));
        }
    }
}

/// Pairs of a match and a much shorter one like it that ends with it, by their places in `matches`.
fn ending_together(job: &Job, matches: &[Match]) -> Vec<(usize, usize)> {
    let limits = &job.thresholds.matching;
    let kind = |matched: &Match| {
        let op = job.first_op(matched);
        (matched.basis, op.bytes, (!op.is_p2p).then_some((op.name, op.stream)))
    };
    let explains = |&(own, other): &(usize, usize)| {
        let (own, other) = (&matches[own], &matches[other]);
        (own.basis == Basis::EndTime && kind(own) == kind(other))
            && own.transfer > limits.min_split_ratio * other.transfer
            && (job.first_op(other).end() - job.first_op(own).end()).abs()
                <= f64::max(limits.loose_share * other.transfer, limits.max_split_end_share * own.transfer)
    };
    let nearby = |own: usize| own.saturating_sub(NEIGHBOURS)..matches.len().min(own + NEIGHBOURS + 1);
    (0..matches.len()).flat_map(|own| nearby(own).map(move |other| (own, other))).filter(explains).collect()
}

/// The `pairs` that are no chance: most of the stream's matches that are so long end with that last arrival.
fn regular(job: &Job, matches: &[Match], pairs: &[(usize, usize)]) -> Vec<(usize, usize)> {
    let limits = &job.thresholds.matching;
    let lane = |op: &Op| (op.rank, op.name, op.stream);
    let ops_of = |place: usize| matches[place].ops.iter().map(|&op| &job.ops[op]);
    let in_lanes =
        (0..matches.len()).flat_map(|place| ops_of(place).map(move |op| (lane(op), matches[place].transfer)));
    let transfers: OrderedMap<_, Vec<f64>> =
        group_by(in_lanes).into_iter().map(|(lane, transfers)| (lane, stats::sorted(transfers))).collect();

    let mut meetings: OrderedMap<_, f64> = OrderedMap::default();
    for &(own, other) in pairs {
        for meeting in ops_of(own).flat_map(|own| ops_of(other).map(move |other| (lane(own), other.rank))) {
            *meetings.entry(meeting).or_default() += 1.0;
        }
    }
    let is_regular = |&&(own, other): &&(usize, usize)| {
        let (lane, other) = (lane(job.first_op(&matches[own])), &matches[other]);
        let all = &transfers[&lane];
        let long = all.len() - all.partition_point(|transfer| *transfer <= limits.min_split_ratio * other.transfer);
        meetings[&(lane, job.last_arrival(other))] >= limits.min_split_share * long.max(job.steps.len()) as f64
    };
    pairs.iter().filter(is_regular).copied().collect()
}
