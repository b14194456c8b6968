//! Matches the exchanges that carry no sequence number, by the fact that all members end together.
//!
//! How closely they do depends on the hardware, while unrelated groups in lockstep end nearly together too.
//! So several tolerances are tried, and the tightest wins at which the same groups come up step after step.
//! That is done within each set of [`partners`] first, and then for what is left of them all.

use itertools::Itertools;

use super::matching::in_order;
use super::{Basis, Job, Op, group_by, halves, partners};
use crate::stats;

#[derive(Clone, Copy)]
enum Rule {
    /// Each member ends within so many nanoseconds of another.
    Within(f64),
    /// Each member ends within a good part of the transfer of another.
    Loosely,
    /// The members are at the same place in the step, and under way at the same time.
    InOrder,
}

const UNKNOWN_GROUP: [Rule; 6] =
    [Rule::Within(2e3), Rule::Within(10e3), Rule::Within(50e3), Rule::Within(250e3), Rule::Loosely, Rule::InOrder];
const KNOWN_GROUP: [Rule; 2] = [Rule::InOrder, Rule::Loosely];
const SENDS: [Rule; 5] =
    [Rule::Within(2e3), Rule::Within(10e3), Rule::Within(50e3), Rule::Within(250e3), Rule::Loosely];

pub(super) fn by_end_time(job: &mut Job) {
    let family = |op: &Op| {
        let own = job.ranks[op.rank].number;
        let link = op.peer.filter(|_| op.is_p2p).map(|peer| (own.min(Some(peer)), own.max(Some(peer))));
        (op.comm.filter(|_| link.is_none()), (!op.is_p2p).then_some(op.name), link)
    };
    let unmatched = job.ops.iter().enumerate().filter(|(_, op)| op.matched.is_none());
    let first_inferred = job.matches.len();
    for ((comm, name, link), mut ops) in group_by(unmatched.map(|(index, op)| (family(op), index))) {
        let (rules, basis): (&[Rule], _) = match (comm, name, link) {
            (Some(_), Some(_), _) | (_, _, Some(_)) => (&KNOWN_GROUP, Basis::Recorded),
            (None, Some(_), _) => (&UNKNOWN_GROUP, Basis::EndTime),
            (_, None, None) => (&SENDS, Basis::EndTime),
        };
        ops.sort_by(|&a, &b| job.ops[a].end().total_cmp(&job.ops[b].end()));
        // Even between two known ranks, several streams may carry sends at once.
        if name.is_none() || basis == Basis::EndTime {
            for set in partners::sets(job, &ops) {
                match_recurring(job, set, rules, basis);
            }
            ops.retain(|&op| job.ops[op].matched.is_none());
        }
        let rest = match_recurring(job, ops, rules, basis);
        clusters(job, &rest, Rule::Loosely).into_iter().for_each(|cluster| job.add_match(cluster, basis));
    }
    halves::join(job, first_inferred);
    if !job.may_lack_ranks() {
        adopt_leftovers(job, first_inferred);
    }
}

/// A collective has other members. So those that a rank has left over step after step, because its ends lie apart from
/// theirs, join the match like them that was under way with them and ended closest.
fn adopt_leftovers(job: &mut Job, first_inferred: usize) {
    let kind = |op: &Op| (op.name, op.comm, op.bytes, op.step);
    let left_over = job.ops.iter().enumerate().filter(|(_, op)| op.matched.is_none() && !op.is_p2p);
    let lanes = group_by(left_over.map(|(index, op)| ((op.rank, op.name, op.stream), index)));
    let regular = Vec::from_iter(
        lanes.into_values().filter(|ops| job.recurs(ops.len(), job.thresholds.matching.min_leftover_share)).flatten(),
    );
    let inferred = (first_inferred..job.matches.len()).filter(|_| !regular.is_empty());
    let end = |job: &Job, matched: usize| job.first_op(&job.matches[matched]).end();
    let mut alike = group_by(inferred.map(|index| (kind(job.first_op(&job.matches[index])), (end(job, index), index))));
    alike.values_mut().for_each(|matches| matches.sort_by(|a, b| a.0.total_cmp(&b.0)));
    for index in regular {
        let op = job.ops[index];
        let Some(matches) = alike.get(&kind(&op)) else { continue };
        let place = matches.partition_point(|(end, _)| *end < op.end());
        let fits = |&&(_, matched): &&(f64, usize)| {
            let members = &job.matches[matched].ops;
            members.iter().all(|&member| job.ops[member].rank != op.rank && job.overlap(&[member, index]))
        };
        let near = matches[place.saturating_sub(1)..matches.len().min(place + 1)].iter().filter(fits);
        if let Some(&(_, closest)) = near.min_by(|a, b| (a.0 - op.end()).abs().total_cmp(&(b.0 - op.end()).abs())) {
            let matched = &mut job.matches[closest];
            matched.ops.insert(matched.ops.partition_point(|member| *member < index), index);
            (matched.transfer, job.ops[index].matched) = (matched.transfer.min(op.duration), Some(closest));
        }
    }
}

/// Matches the groups that come up step after step, and returns the other operations. They must be sorted by end.
fn match_recurring(job: &mut Job, mut ops: Vec<usize>, rules: &[Rule], basis: Basis) -> Vec<usize> {
    let coverage = |rule: &Rule| recurring(job, clusters(job, &ops, *rule)).iter().map(Vec::len).sum::<usize>() as f64;
    let coverages: Vec<f64> = rules.iter().map(coverage).collect();
    let best = stats::max(coverages.iter().copied());
    let tightest =
        coverages.iter().position(|&coverage| coverage >= job.thresholds.matching.min_coverage * best).unwrap_or(0);
    for &rule in &rules[tightest..] {
        recurring(job, clusters(job, &ops, rule)).into_iter().for_each(|cluster| job.add_match(cluster, basis));
        ops.retain(|&op| job.ops[op].matched.is_none());
    }
    ops
}

/// `ops` must be sorted by end.
fn clusters(job: &Job, ops: &[usize], rule: Rule) -> Vec<Vec<usize>> {
    if let Rule::InOrder = rule {
        let steps = group_by(ops.iter().sorted_unstable().map(|&op| (job.ops[op].step, op)));
        return steps.values().flat_map(|ops| in_order(job, ops)).filter(|ops| job.overlap(ops)).collect();
    }
    let loose =
        |transfer: f64| f64::max(job.thresholds.matching.loose_share * transfer, job.thresholds.matching.min_loose_ns);
    let mut found: Vec<Vec<usize>> = Vec::new();
    // The run of ends that follow each other closely: its first cluster, and its shortest operation.
    let (mut run, mut shortest) = (0, 0.0);
    let mut free_from = foldhash::HashMap::default();
    for (place, &index) in ops.iter().enumerate() {
        let op = &job.ops[index];
        let free = free_from.entry(op.rank).or_insert(0);
        let joins = found.get(run).is_some_and(|cluster| {
            let (first, last) = (&job.ops[cluster[0]], &job.ops[ops[place - 1]]);
            let tolerance = if let Rule::Within(ns) = rule { ns } else { loose(op.duration.min(shortest)) };
            // A rank can end two exchanges at once, such as a send and a receive, if both were under way.
            let slack = if *free > run { 0.0 } else { tolerance.min(job.thresholds.clocks.slack_ns) };
            op.end() - last.end() <= tolerance && op.start < first.end() + slack
        });
        (run, shortest) = if joins { (run, op.duration.min(shortest)) } else { (found.len(), op.duration) };
        let cluster = run.max(*free);
        found.resize_with(found.len().max(cluster + 1), Vec::new);
        found[cluster].push(index);
        *free = cluster + 1;
    }
    found
}

/// The clusters of two or more whose members meet step after step.
fn recurring(job: &Job, mut clusters: Vec<Vec<usize>>) -> Vec<Vec<usize>> {
    clusters.retain(|cluster| cluster.len() > 1);
    clusters.iter_mut().for_each(|cluster| cluster.sort_unstable());
    let members = |cluster: &[usize]| cluster.iter().map(|&op| job.ops[op].rank).collect::<Vec<_>>();
    let groups = group_by(clusters.into_iter().map(|cluster| (members(&cluster), cluster)));
    groups
        .into_values()
        .filter(|meetings| job.recurs(meetings.len(), job.thresholds.matching.min_recurring_share))
        .flatten()
        .collect()
}
