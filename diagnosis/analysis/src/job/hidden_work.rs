//! Work that ran beside an exchange, in a job recorded as collectives alone.
//!
//! There it looks like waiting. The longer the exchanges take, the more of it they hide, and the ranks that it
//! is not hidden on would seem to be late.

use super::{Grid, Job, RankStep};
use crate::activity::row::Depth;
use crate::stats;

/// Transfers up to this much longer than the peers' are like theirs.
const TOLERANCE: f64 = 0.1;
/// Transfers that take this many times as long as they can hold up other groups too.
const CONGESTED: f64 = 2.0;

pub(super) fn uncover(job: &mut Job) {
    if job.depth != Depth::Collectives {
        return;
    }
    let mut transfers = Grid::from_fn(job.ranks.len(), job.steps.len(), |_, _| 0.0);
    for (op, matched) in job.ops.iter().filter_map(|op| Some((op, op.matched?))) {
        transfers[op.rank][op.step] += job.matches[matched].transfer;
    }
    for peers in job.peers.clone() {
        let usual = stats::quantile(peers.iter().flat_map(|&rank| transfers[rank].iter().copied()), 0.15);
        for step in 0..job.steps.len() {
            let longest = stats::max(transfers.across(&peers, step));
            // The wait for a missing rank passes for a transfer.
            if longest > CONGESTED * usual && usual > 0.0 && !job.may_lack_ranks() {
                behind_a_slow_group(job, &peers, step, longest - usual);
            } else {
                behind_own_transfers(job, &peers, step);
            }
        }
    }
}

/// Any rank may have worked through the `delay`, so none is late by less than that.
fn behind_a_slow_group(job: &mut Job, peers: &[usize], step: usize, delay: f64) {
    let busiest = stats::max(cells(job, peers, step).map(|cell| cell.busy));
    add_work(job, peers, step, |cell| (busiest - cell.busy).min(delay));
}

/// A rank with long transfers is taken to work as long as its peers with short ones do.
fn behind_own_transfers(job: &mut Job, peers: &[usize], step: usize) {
    let moving = |cell: &RankStep| cell.transfer + cell.unknown;
    let transfer = stats::baseline(cells(job, peers, step).map(moving), |time| TOLERANCE * time);
    let extra = |cell: &RankStep| moving(cell) - (1.0 + TOLERANCE) * transfer;
    let others = cells(job, peers, step).filter(|cell| extra(cell) <= 0.0);
    let busy = stats::baseline(others.map(|cell| cell.busy), |busy| 0.04 * busy);
    add_work(job, peers, step, |cell| (busy - cell.busy).min(extra(cell)));
}

fn cells<'a>(job: &'a Job, peers: &'a [usize], step: usize) -> impl Iterator<Item = &'a RankStep> {
    peers.iter().filter_map(move |&rank| job.rank_step(rank, step))
}

/// It comes out of the waiting first, and then out of the transfers.
fn add_work(job: &mut Job, peers: &[usize], step: usize, hidden: impl Fn(&RankStep) -> f64) {
    for &rank in peers {
        let Some(cell) = &mut job.ranks[rank].steps[step] else { continue };
        let blocked = cell.blocked();
        let hidden = hidden(cell).max(0.0).min(blocked);
        (cell.busy, cell.transfer) = (cell.busy + hidden, cell.transfer.min(blocked - hidden));
    }
}
