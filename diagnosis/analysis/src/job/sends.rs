//! Sends and receives that a host timed. Each ends when its thread gets round to waiting for it, so the two ends of a
//! transfer need not end together. What holds is that both were under way at some moment, and that sends arrive in order.

use super::{Basis, Job, Match, Op, OrderedMap, Piece, RankStep, group_by};
use crate::names::Name;
use crate::stats;
use crate::vocabulary::Direction;

/// Every sender is tried with every receiver, so larger jobs are left to be matched by their ends.
const MAX_RANKS: usize = 64;

fn direction(job: &Job, op: &Op) -> Option<Direction> {
    job.names.meaning(op.name).direction.filter(|_| op.is_p2p)
}

fn passes<'a>(job: &Job, rank_step: &'a RankStep) -> Vec<&'a Piece> {
    let longest = stats::max(rank_step.pieces.iter().map(|piece| piece.busy));
    rank_step.pieces.iter().filter(|piece| piece.busy > job.thresholds.matching.min_pass_share * longest).collect()
}

/// Matches those that name no peer. A stage sends forward to one rank and backward to another, so each of these two
/// series of sends is held against each series of receives as a whole.
pub(super) fn by_order(job: &mut Job) {
    if job.ranks.len() > MAX_RANKS || !job.depth.sees_work() {
        return;
    }
    let mut series: OrderedMap<_, Vec<usize>> = OrderedMap::default();
    let unmatched = (0..job.ops.len()).filter(|&op| job.ops[op].matched.is_none() && job.ops[op].peer.is_none());
    for ((rank, step), ops) in group_by(unmatched.map(|op| ((job.ops[op].rank, job.ops[op].step), op))) {
        let passes = job.rank_step(rank, step).map_or(Vec::new(), |own| passes(job, own));
        for (index, op) in ops.into_iter().map(|index| (index, &job.ops[index])) {
            let Some(direction) = direction(job, op) else { continue };
            // A send follows the pass that made its data, and a receive comes before the one that needs it.
            let pass = match direction {
                Direction::Send => passes[..passes.partition_point(|pass| pass.start < op.start)].last(),
                Direction::Receive => passes.get(passes.partition_point(|pass| pass.end() <= op.end())),
            };
            let is_backward = pass.and_then(|pass| pass.name).is_some_and(|name| job.names.meaning(name).is_backward);
            let stem = job.names.vocabulary.without_direction(job.names.text(op.name));
            series.entry((direction, (stem, is_backward), rank)).or_default().push(index);
        }
    }
    let mut candidates = Vec::new();
    for (sender, ((_, way, from), sends)) in series.iter().enumerate().filter(|(_, (key, _))| key.0 == Direction::Send)
    {
        for (receiver, ((direction, other_way, to), receives)) in series.iter().enumerate() {
            if *direction == Direction::Receive && way == other_way && from != to {
                let pairs = in_order(job, sends, receives);
                let share = pairs.len() as f64 / sends.len().max(receives.len()) as f64;
                let delay = stats::mean(pairs.iter().map(|pair| job.common_time(pair).max(1.0).ln()));
                let is_enough = share >= job.thresholds.matching.min_paired_share;
                candidates.extend(is_enough.then_some((delay - 10.0 * share, [sender, receiver], pairs)));
            }
        }
    }
    candidates.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut is_taken = vec![false; series.len()];
    for (_, ends, pairs) in candidates {
        if ends.iter().all(|&end| !is_taken[end]) {
            ends.into_iter().for_each(|end| is_taken[end] = true);
            pairs.into_iter().for_each(|pair| job.add_match(pair.into(), Basis::EndTime));
        }
    }
}

/// Pairs them first to first, and passes over those that were never under way together.
fn in_order(job: &Job, mut sends: &[usize], mut receives: &[usize]) -> Vec<[usize; 2]> {
    let (mut pairs, slack) = (Vec::new(), job.thresholds.clocks.slack_ns);
    while let ([send, later_sends @ ..], [receive, later_receives @ ..]) = (sends, receives) {
        let (sent, received) = (&job.ops[*send], &job.ops[*receive]);
        if received.end() + slack < sent.start || received.step < sent.step {
            receives = later_receives;
        } else if sent.end() + slack < received.start || sent.step < received.step {
            sends = later_sends;
        } else {
            pairs.push([*send, *receive]);
            (sends, receives) = (later_sends, later_receives);
        }
    }
    pairs
}

/// The transfer is over when the first of the two has ended, and the other was only waited for later. If even the first
/// was not waited for until its rank had done some work, the transfer may have been over long before.
pub(super) fn settle_transfers(job: &mut Job) {
    let transfer = |matched: &Match| {
        let &[a, b] = &matched.ops[..] else { return None };
        let (a, b, delay) = (&job.ops[a], &job.ops[b], job.common_time(&matched.ops));
        let first = if a.end() < b.end() { a } else { b };
        let pieces = &job.rank_step(first.rank, first.step)?.pieces;
        let work = pieces[..pieces.partition_point(|piece| piece.start < first.end())].iter().rfind(|it| it.busy > 0.0);
        let waited = work.map_or(delay, |work| (first.end() - work.end()).max(0.0));
        let end_together = (a.end() - b.end()).abs() <= job.thresholds.clocks.slack_ns;
        (a.is_p2p && delay >= 0.0).then_some(if end_together { delay } else { delay.min(waited) })
    };
    let transfers = job.matches.iter().enumerate().filter_map(|(index, matched)| {
        let (a, b) = (&job.ops[matched.ops[0]], &job.ops[*matched.ops.last()?]);
        let link = (a.rank, b.rank, a.step, a.bytes.or(b.bytes));
        a.is_p2p.then(|| (link, (index, transfer(matched).unwrap_or(matched.transfer))))
    });
    // A slow link slows all its transfers, in both directions. What only some of them take longer is a busy host.
    for alike in group_by(transfers).into_values() {
        let usual = stats::quantile(alike.iter().map(|(_, ns)| *ns), 0.25);
        alike.into_iter().for_each(|(index, ns)| job.matches[index].transfer = ns.min(usual));
    }
}

/// A recorder may time only the wait for a send, which can come long after the data has arrived. Such a send is moved
/// back to the end of the pass that made its data. Returns whether any was, which leaves the operations out of order.
pub(super) fn backdate(job: &mut Job) -> bool {
    let pairs = job.matches.iter().filter_map(|matched| <[usize; 2]>::try_from(&matched.ops[..]).ok());
    let pairs = pairs.map(|[a, b]| if direction(job, &job.ops[a]) == Some(Direction::Send) { [a, b] } else { [b, a] });
    let pairs = pairs.filter(|&[send, _]| direction(job, &job.ops[send]) == Some(Direction::Send));
    let channel = |[send, receive]: [usize; 2]| (job.ops[send].rank, job.ops[receive].rank, job.ops[send].step);
    let slack = job.thresholds.clocks.slack_ns;
    let is_late = |&[send, receive]: &[usize; 2]| job.ops[send].start > job.ops[receive].end() + slack;
    let has_waited = |receive: usize| job.ops[receive].duration > slack;

    let mut starts = Vec::new();
    for ((rank, _, step), mut pairs) in group_by(pairs.map(|pair| (channel(pair), pair))) {
        let Some(rank_step) = job.rank_step(rank, step).filter(|_| pairs.iter().any(is_late)) else { continue };
        let passes = passes(job, rank_step);
        let passes = passes.chunk_by(|a, b| a.microbatch.is_some() && (a.name, a.microbatch) == (b.name, b.microbatch));
        let mut passes: Vec<&Piece> = passes.filter_map(|pieces| pieces.last().copied()).collect();
        let is_done_by = |pass: &Piece, receive: usize| pass.start + pass.busy <= job.ops[receive].end();
        // A receive that had to wait ends just after the pass that it waited for, which shows the kind of those passes.
        let waited = pairs.iter().filter(|[_, receive]| has_waited(*receive));
        let kinds = waited.filter_map(|[_, receive]| passes.iter().rfind(|pass| is_done_by(pass, *receive)));
        let kinds: OrderedMap<Option<Name>, _> = group_by(kinds.map(|pass| (pass.name, ())));
        let enough = |kind: &&Option<Name>| passes.iter().filter(|pass| pass.name == **kind).count() >= pairs.len();
        if let Some(&kind) = kinds.keys().filter(enough).max_by_key(|kind| kinds[*kind].len()) {
            passes.retain(|pass| pass.name == kind);
        }
        // Going back, each receive takes the latest pass that it can. Going on, one that did not wait takes the earliest.
        pairs.sort_by(|a, b| job.ops[a[1]].end().total_cmp(&job.ops[b[1]].end()));
        let mut bound = passes.len();
        let latest = Vec::from_iter(pairs.iter().rev().map_while(|&[_, receive]| {
            bound = passes[..bound].iter().rposition(|pass| is_done_by(pass, receive))?;
            Some(bound)
        }));
        let mut next = 0;
        for (pair @ &[send, receive], latest) in pairs.iter().rev().zip(latest).collect::<Vec<_>>().into_iter().rev() {
            let pass = if has_waited(receive) { latest } else { next };
            starts.extend(is_late(pair).then(|| (send, passes[pass].end().min(job.ops[receive].end()))));
            next = pass + 1;
        }
    }
    for &(send, start) in &starts {
        let send = &mut job.ops[send];
        (send.start, send.duration) = (start, send.end() - start);
    }
    !starts.is_empty()
}
