//! Work that ran beside an exchange, in a job recorded as collectives alone.
//!
//! There it looks like waiting. The longer the exchanges take, the more of it they hide, and the ranks that it
//! is not hidden on would seem to be late.

use super::{Grid, Job, RankStep};
use crate::activity::row::Depth;
use crate::stats;
use crate::thresholds::Thresholds;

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
            if longest > job.thresholds.hidden_time.congestion_ratio * usual && usual > 0.0 && !job.may_lack_ranks() {
                behind_a_slow_group(job, &peers, step, longest - usual);
            } else {
                behind_own_transfers(job, &peers, step);
            }
        }
    }
}

/// Any rank may have worked through the `delay`, so none is late by less than that.
fn behind_a_slow_group(job: &mut Job, peers: &[usize], step: usize, delay: f64) {
    let busiest = stats::max(job.steps_of(peers, step).map(|it| it.busy));
    add_work(job, peers, step, |rank_step| (busiest - rank_step.busy).min(delay));
}

/// A rank with long transfers is taken to work as long as its peers with short ones do.
fn behind_own_transfers(job: &mut Job, peers: &[usize], step: usize) {
    let Thresholds { compute, network, .. } = job.thresholds;
    let moving = |rank_step: &RankStep| rank_step.transfer + rank_step.unknown;
    let transfer = stats::baseline(job.steps_of(peers, step).map(moving), |time| network.tolerance * time);
    let extra = |rank_step: &RankStep| moving(rank_step) - (1.0 + network.tolerance) * transfer;
    let others = job.steps_of(peers, step).filter(|it| extra(it) <= 0.0);
    let busy = stats::baseline(others.map(|it| it.busy), |busy| compute.tolerance * busy);
    add_work(job, peers, step, |rank_step| (busy - rank_step.busy).min(extra(rank_step)));
}

/// It comes out of the waiting first, and then out of the transfers.
fn add_work(job: &mut Job, peers: &[usize], step: usize, hidden: impl Fn(&RankStep) -> f64) {
    for &rank in peers {
        let Some(rank_step) = &mut job.ranks[rank].steps[step] else { continue };
        let blocked = rank_step.blocked();
        let hidden = hidden(rank_step).max(0.0).min(blocked);
        (rank_step.busy, rank_step.transfer) = (rank_step.busy + hidden, rank_step.transfer.min(blocked - hidden));
    }
}
