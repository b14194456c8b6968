//! Finds how far the ranks' clocks are apart, from the ends of the exchanges they share.

use super::{Job, Op, group_by};
use crate::stats;

/// How closely the ends may agree, from a simulation's to those of a collective on a busy host.
const WIDTHS_NS: [f64; 4] = [20e3, 200e3, 2e6, 10e6];
const MAX_SAMPLES: usize = 256;
const MAX_PARTNERS: usize = 12;

/// One pair of ends that would coincide at this offset.
#[derive(Clone, Copy)]
struct Vote {
    offset: f64,
    step: usize,
}

/// Two operations, known from step to step by their places, that could be one exchange.
struct Pair {
    votes: Vec<Vote>,
    /// How far apart most of the votes lie; NaN if they are few.
    jitter: f64,
}

#[derive(Clone, Copy)]
struct Estimate {
    offset: f64,
    width: f64,
    votes: usize,
}

/// Moves all times to the first rank's clock. Ranks on one host share a clock.
pub(super) fn align(job: &mut Job) {
    let mut offset_of_host = foldhash::HashMap::default();
    for rank in 0..job.ranks.len() {
        let known = job.ranks[rank].host.and_then(|host| offset_of_host.get(&host).copied());
        let offset =
            known.or_else(|| from_matches(job, rank)).or_else(|| from_likely_partners(job, rank)).unwrap_or(0.0);
        // A host's send and its receive end together by chance as often as not, and one machine is the likelier case.
        let is_doubtful = || {
            let ops = job.ops_of(rank);
            job.runs_on_cpus()
                && job.ranks[rank].host.is_none()
                && stats::mode(ops.iter().map(|op| op.is_p2p)) == Some(true)
        };
        let offset =
            if offset.abs() > job.thresholds.clocks.max_doubtful_offset_ns && is_doubtful() { 0.0 } else { offset };
        offset_of_host.extend(job.ranks[rank].host.map(|host| (host, offset)));

        let rank = &mut job.ranks[rank];
        rank.clock_offset = offset;
        job.ops[rank.ops.clone()].iter_mut().for_each(|op| op.start -= offset);
        for rank_step in rank.steps.iter_mut().flatten() {
            rank_step.start -= offset;
            rank_step.pieces.iter_mut().for_each(|piece| piece.start -= offset);
        }
    }
}

/// Earlier ranks are already aligned.
fn from_matches(job: &Job, rank: usize) -> Option<f64> {
    // A send can end long before its receive, so sends are asked only where there is no collective.
    [false, true].into_iter().find_map(|is_p2p| {
        let vote = |op: &Op| {
            let first = job.first_op(&job.matches[op.matched?]);
            (op.is_p2p == is_p2p && first.rank < rank).then_some(Vote { offset: op.end() - first.end(), step: op.step })
        };
        agreed(job, job.ops_of(rank).iter().filter_map(vote).collect()).map(|estimate| estimate.offset)
    })
}

/// Groups are laid out at strides that are nearly always powers of two, or neighbours.
fn from_likely_partners(job: &Job, rank: usize) -> Option<f64> {
    let strides = [3, 6].into_iter().chain((0..usize::BITS).map(|power| 1 << power)).chain([rank]);
    let partners = strides.filter(|&stride| 0 < stride && stride <= rank).map(|stride| rank - stride);
    let pairs: Vec<Vec<Pair>> = partners.map(|partner| possible_pairs(job, rank, partner)).collect();
    // Groups in lockstep offer many offsets, but noise moves their ends apart as it does not those of one exchange.
    let max_jitter = job.thresholds.clocks.max_jitter_ratio
        * stats::min(pairs.iter().flatten().map(|pair| pair.jitter))
        + WIDTHS_NS[0] / 10.0;
    let is_steady = |pair: &Pair| max_jitter.is_nan() || max_jitter > WIDTHS_NS[2] || pair.jitter <= max_jitter;
    let votes = |pairs: Vec<Pair>| pairs.into_iter().filter(is_steady).flat_map(|pair| pair.votes).collect();
    let estimates: Vec<Estimate> = pairs.into_iter().map(votes).filter_map(|votes| agreed(job, votes)).collect();
    let width = stats::min(estimates.iter().map(|estimate| estimate.width));
    likeliest(estimates.into_iter().filter(|estimate| estimate.width == width).collect())
        .map(|estimate| estimate.offset)
}

/// Every pair of operations in the first steps that could be one exchange.
fn possible_pairs(job: &Job, rank: usize, partner: usize) -> Vec<Pair> {
    let by_step = |rank: usize| job.ops_of(rank).chunk_by(|a, b| a.step == b.step);
    let theirs: foldhash::HashMap<usize, &[Op]> = by_step(partner).take(64).map(|ops| (ops[0].step, ops)).collect();
    let could_pair = |own: &Op, other: &Op| {
        let points_at = |op: &Op, rank: usize| op.peer.is_none() || op.peer == job.ranks[rank].number;
        let is_alike = if own.is_p2p { other.is_p2p } else { own.name == other.name && own.comm == other.comm };
        is_alike && points_at(own, partner) && points_at(other, rank)
    };
    let mut votes = Vec::new();
    for ops in by_step(rank).take(16) {
        let Some(theirs) = theirs.get(&ops[0].step) else { continue };
        // The exchanges that span the most ranks come at the ends of a step.
        let per_end = MAX_SAMPLES / 32;
        for (position, own) in
            ops.iter().enumerate().filter(|(position, _)| *position < per_end || position + per_end >= ops.len())
        {
            let candidates = theirs.iter().filter(|other| could_pair(own, other));
            let place =
                if 2 * position < ops.len() { position as isize } else { position as isize - ops.len() as isize };
            let vote =
                |(nth, other): (usize, &Op)| ((place, nth), Vote { offset: own.end() - other.end(), step: own.step });
            match place >= 0 {
                true => votes.extend(candidates.take(MAX_PARTNERS).enumerate().map(vote)),
                false => votes.extend(candidates.rev().take(MAX_PARTNERS).enumerate().map(vote)),
            }
        }
    }
    let pair = |votes: Vec<Vote>| {
        let quantile = |share| stats::quantile(votes.iter().map(|vote| vote.offset), share);
        let is_enough = votes.len() >= job.thresholds.clocks.min_steps;
        Pair { jitter: if is_enough { quantile(0.85) - quantile(0.15) } else { f64::NAN }, votes }
    };
    group_by(votes).into_values().map(pair).collect()
}

/// The offset that nearly every step votes for, at the tightest width where there is one.
fn agreed(job: &Job, mut votes: Vec<Vote>) -> Option<Estimate> {
    votes.sort_by(|a, b| a.offset.total_cmp(&b.offset));
    let steps = votes.iter().map(|vote| vote.step).collect::<foldhash::HashSet<_>>().len();
    WIDTHS_NS.into_iter().find_map(|width| {
        let mut in_window: foldhash::HashMap<usize, usize> = Default::default();
        let (mut first, mut estimates) = (0, Vec::new());
        for (last, vote) in votes.iter().enumerate() {
            *in_window.entry(vote.step).or_default() += 1;
            while vote.offset - votes[first].offset > width {
                let count = in_window.entry(votes[first].step).or_default();
                *count -= 1;
                if *count == 0 {
                    in_window.remove(&votes[first].step);
                }
                first += 1;
            }
            if in_window.len() as f64 / steps as f64 >= job.thresholds.clocks.min_agreeing_share && last > first {
                estimates.push(Estimate { offset: votes[first.midpoint(last)].offset, width, votes: last - first + 1 });
            }
        }
        likeliest(estimates)
    })
}

/// A steady job has many offsets that fit, one layer or microbatch apart. Clocks are seldom far off, so of
/// the well supported ones, the best near the smallest is taken.
fn likeliest(estimates: Vec<Estimate>) -> Option<Estimate> {
    let most = estimates.iter().map(|estimate| estimate.votes).max()?;
    let supported = estimates.iter().filter(|estimate| 2 * estimate.votes > most);
    let smallest = supported.clone().min_by(|a, b| a.offset.abs().total_cmp(&b.offset.abs()))?;
    supported
        .filter(|estimate| (estimate.offset - smallest.offset).abs() <= smallest.width)
        .max_by_key(|estimate| estimate.votes)
        .copied()
}
