//! Idle gaps that were the wait in an exchange which nothing recorded. A gap under a named host function is none of them.

use super::{Job, Op, Piece, RankStep};
use crate::stats;

/// A piece of one rank's step in which it did no work.
#[derive(Clone, Copy)]
struct LongGap {
    rank: usize,
    piece: usize,
    end: f64,
    length: f64,
}

pub(super) fn uncover(job: &mut Job) {
    let limits = &job.thresholds.hidden_time;
    let usual_count = |rank: usize| {
        let steps = job.ops_of(rank).chunk_by(|a, b| a.step == b.step);
        stats::quantile(steps.map(|ops| ops.len() as f64), 0.6).ceil() as usize
    };
    let usual_counts = Vec::from_iter((0..job.ranks.len()).map(usual_count));
    for step in 0..job.steps.len() {
        let length = stats::median(job.ranks_in_step(step).map(|it| it.length));
        let gaps = long_gaps(job, step, limits.min_gap_share * length);
        let waits = [
            at_barriers(job, step, &gaps, limits.same_moment * length),
            behind_a_later_peer(job, step, &gaps),
            in_lost_exchanges(job, step, &gaps, &usual_counts),
        ];
        if job.depth.is_on_host() {
            doubt_lost_exchanges(job, step, &usual_counts);
        }
        for (gap, wait) in waits.into_iter().flatten() {
            let Some(rank_step) = &mut job.ranks[gap.rank].steps[step] else { continue };
            let wait =
                wait.min(rank_step.idle - rank_step.explained_idle(job.names)).min(rank_step.pieces[gap.piece].idle);
            let piece = &mut rank_step.pieces[gap.piece];
            (piece.idle, piece.hidden_wait, rank_step.idle) =
                (piece.idle - wait, piece.hidden_wait + wait, rank_step.idle - wait);
        }
    }
}

/// In the order of their ends.
fn long_gaps(job: &Job, step: usize, min_length: f64) -> Vec<LongGap> {
    let mut gaps = Vec::new();
    for (rank, rank_step) in (0..job.ranks.len()).filter_map(|rank| Some((rank, job.rank_step(rank, step)?))) {
        let long =
            rank_step.pieces.iter().enumerate().filter(|(_, piece)| piece.busy == 0.0 && piece.idle > min_length);
        gaps.extend(long.map(|(piece, gap)| LongGap { rank, piece, end: gap.end(), length: gap.idle }));
    }
    gaps.sort_by(|a, b| a.end.total_cmp(&b.end));
    gaps
}

/// Gaps of different lengths that end at one moment on many ranks were a barrier.
fn at_barriers(job: &Job, step: usize, gaps: &[LongGap], tolerance: f64) -> Vec<(LongGap, f64)> {
    let ends = job.ranks_in_step(step).map(RankStep::end);
    let (first_end, last_end) = (stats::min(ends.clone()), stats::max(ends));
    let mut waits = Vec::new();
    for together in gaps.chunk_by(|a, b| b.end - a.end <= tolerance) {
        let lengths = together.iter().map(|gap| gap.length);
        let (shortest, longest) = (stats::min(lengths.clone()), stats::max(lengths));
        let blur = tolerance.max(together[together.len() - 1].end - together[0].end);
        let is_barrier = together.len() >= (job.ranks.len() / 4).max(job.thresholds.hidden_time.min_barrier_ranks)
            && longest - shortest > job.thresholds.hidden_time.min_barrier_ratio * blur;
        // Steps that end together on all ranks, whenever their work does, end in a barrier too.
        let ends_the_step = last_end - first_end <= tolerance && together[0].end >= first_end - tolerance;
        let common = if together.len() == job.ranks.len() { shortest } else { 0.0 };
        waits.extend(together.iter().filter(|_| is_barrier || ends_the_step).map(|gap| (*gap, gap.length - common)));
    }
    waits
}

/// A gap that ends just as the last peer has done as much of its work was the wait for that peer.
fn behind_a_later_peer(job: &Job, step: usize, gaps: &[LongGap]) -> Vec<(LongGap, f64)> {
    let latest = |peers: &Vec<usize>| {
        let rank_steps = peers.iter().filter_map(|&rank| Some((rank, job.rank_step(rank, step)?)));
        rank_steps
            .map(|(rank, rank_step)| (reaches(rank_step, 0.9), rank, rank_step))
            .max_by(|a, b| a.0.total_cmp(&b.0))
    };
    let latest = Vec::from_iter(job.peers.iter().filter(|_| !gaps.is_empty()).map(latest));
    let limits = &job.thresholds.hidden_time;
    let is_a_wait = |gap: &&LongGap| {
        let stage = job.peers.iter().position(|peers| peers.binary_search(&gap.rank).is_ok());
        let (Some((_, peer, theirs)), Some(own)) = (stage.and_then(|it| latest[it]), job.rank_step(gap.rank, step))
        else {
            return false;
        };
        let done = stats::sum(own.pieces[..gap.piece].iter().map(|piece| piece.busy)) / own.busy;
        peer != gap.rank
            && (reaches(theirs, done - limits.same_progress) - gap.end).abs() <= limits.handover_share * gap.length
    };
    gaps.iter().filter(is_a_wait).map(|gap| (*gap, gap.length)).collect()
}

/// When it has done this share of its work; NaN for none.
fn reaches(rank_step: &RankStep, share: f64) -> f64 {
    let mut left = share * rank_step.busy;
    let within = |piece: &Piece| {
        left -= piece.busy;
        (left <= 0.0).then(|| piece.end() + left)
    };
    rank_step.pieces.iter().filter(|_| share > 0.0).find_map(within).unwrap_or(f64::NAN)
}

/// A rank that has fewer exchanges than usual may have spent a gap in one whose record was lost.
fn in_lost_exchanges(job: &Job, step: usize, gaps: &[LongGap], usual_counts: &[usize]) -> Vec<(LongGap, f64)> {
    let lacks_some = |gap: &&LongGap| ops_in(job, gap.rank, step).len() < usual_counts[gap.rank];
    let gaps = Vec::from_iter(gaps.iter().filter(lacks_some));
    let ranks = 0..if gaps.is_empty() { 0 } else { job.ranks.len() };
    let ops = Vec::from_iter(ranks.flat_map(|rank| ops_in(job, rank, step)));
    let ends = stats::sorted(ops.iter().filter(|op| job.whole_match(op).is_none()).map(|op| op.end()));
    let ends_with_one = |gap: &&LongGap| {
        let leeway = job.thresholds.hidden_time.handover_share * gap.length;
        ends.get(ends.partition_point(|end| *end < gap.end - leeway)).is_some_and(|end| *end <= gap.end + leeway)
    };
    gaps.into_iter().filter(|gap| ops.is_empty() || ends_with_one(gap)).map(|gap| (*gap, gap.length)).collect()
}

/// On a host, the wait in a lost exchange passes for the work of the phase around it.
fn doubt_lost_exchanges(job: &mut Job, step: usize, usual_counts: &[usize]) {
    let ops = (0..job.ranks.len()).flat_map(|rank| ops_in(job, rank, step));
    let longest = stats::max(ops.filter(|op| !op.is_p2p && job.whole_match(op).is_none()).map(|op| op.duration));
    for (rank, &usual) in usual_counts.iter().enumerate() {
        let lacks_some = ops_in(job, rank, step).len() < usual;
        let Some(rank_step) = job.ranks[rank].steps[step].as_mut().filter(|_| lacks_some) else { continue };
        rank_step.is_unclear = longest >= job.thresholds.hidden_time.min_unclear_share * rank_step.length
            && rank_step.explained_idle(job.names) < longest / 2.0;
    }
}

fn ops_in<'a>(job: &'a Job, rank: usize, step: usize) -> &'a [Op] {
    let ops = job.ops_of(rank);
    let ops = &ops[ops.partition_point(|op| op.step < step)..];
    &ops[..ops.partition_point(|op| op.step <= step)]
}
