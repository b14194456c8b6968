//! Matches exchanges by what was recorded of them: communicator and sequence number, or the two ends of a send.

use itertools::Itertools;

use super::{Basis, Job, Op, OrderedMap, group_by};
use crate::vocabulary::Direction;

pub(super) fn by_record(job: &mut Job) {
    by_sequence(job);
    sends_with_receives(job);
    if !job.is_timed {
        by_position(job);
    }
}

fn by_sequence(job: &mut Job) {
    // Some recorders count for each kind of operation, or anew in each step.
    let numbered = job.ops.iter().enumerate().filter(|(_, op)| !op.is_p2p);
    let groups = group_by(numbered.filter_map(|(index, op)| Some(((op.comm?, op.seq?), index))));
    for ops in groups.into_values() {
        for ops in split_repeats(job, ops, |op| (Some(op.name), None)) {
            for ops in split_repeats(job, ops, |op| (None, Some(op.step))) {
                if !has_repeats(job, &ops) {
                    job.add_match(ops, Basis::Recorded);
                }
            }
        }
    }
}

fn has_repeats(job: &Job, ops: &[usize]) -> bool {
    ops.windows(2).any(|pair| job.ops[pair[0]].rank == job.ops[pair[1]].rank)
}

/// Splits `ops` by `key` if some rank is among them twice.
fn split_repeats(
    job: &Job,
    ops: Vec<usize>,
    key: fn(&Op) -> (Option<crate::names::Name>, Option<usize>),
) -> Vec<Vec<usize>> {
    if !has_repeats(job, &ops) {
        return vec![ops];
    }
    group_by(ops.into_iter().map(|op| (key(&job.ops[op]), op))).into_values().collect()
}

/// Sends between two ranks arrive in order, so the n-th send is the n-th receive if both recorded as many.
fn sends_with_receives(job: &mut Job) {
    let mut stems = OrderedMap::default();
    let mut stem_ids = OrderedMap::default();
    let mut channel = |op: &Op| {
        let peer = job.rank_numbered(op.peer?)?;
        let stem = *stems.entry(op.name).or_insert_with(|| {
            stem_ids.insert_full(job.names.vocabulary.without_direction(job.names.text(op.name)), ()).0
        });
        let (from, to) = match job.names.meaning(op.name).direction? {
            Direction::Send => (op.rank, peer),
            Direction::Receive => (peer, op.rank),
        };
        Some((from, to, stem, op.step))
    };
    let p2p = job.ops.iter().enumerate().filter(|(_, op)| op.is_p2p);
    let channels = group_by(p2p.filter_map(|(index, op)| Some((channel(op)?, index))));
    for ((from, ..), mut ops) in channels {
        // A recorder may count them as they are posted, and time them as they are waited for, in another order.
        ops.sort_by_key(|&op| job.ops[op].seq);
        let (sends, receives): (Vec<usize>, Vec<usize>) = ops.into_iter().partition(|&op| job.ops[op].rank == from);
        if sends.len() == receives.len() {
            std::iter::zip(sends, receives)
                .for_each(|(send, receive)| job.add_match(vec![send, receive], Basis::Recorded));
        }
    }
}

/// Without times there is only the order within a step, and that counts only where all ranks recorded as many.
fn by_position(job: &mut Job) {
    let unmatched = job.ops.iter().enumerate().filter(|(_, op)| op.matched.is_none() && !op.is_p2p);
    let key = |op: &Op| (op.comm, op.comm.map_or(job.ranks[op.rank].stage, |_| None), op.name, op.step);
    for ops in group_by(unmatched.map(|(index, op)| (key(op), index))).into_values() {
        for ops in in_order(job, &ops) {
            job.add_match(ops, Basis::Recorded);
        }
    }
}

/// The first operations of all ranks, then the second ones, and so on; nothing if the ranks' counts differ.
/// `ops` must be in the order of [`Job::ops`].
pub(super) fn in_order(job: &Job, ops: &[usize]) -> Vec<Vec<usize>> {
    let by_rank: Vec<&[usize]> = ops.chunk_by(|&a, &b| job.ops[a].rank == job.ops[b].rank).collect();
    let count = by_rank.iter().map(|ops| ops.len()).all_equal_value().unwrap_or(0);
    (0..count).map(|position| by_rank.iter().map(|ops| ops[position]).collect()).collect()
}
