//! Which ranks do the same work: those of one pipeline stage, recorded or inferred.

use itertools::Itertools;

use super::{Job, Op, Piece, RankStep, group_by};
use crate::groups::connected;
use crate::stats;

const MAX_STAGES: usize = 64;

impl Job<'_> {
    /// Whether it has several ranks, and no two of them recorded the same phase.
    pub(crate) fn has_no_peers(&self) -> bool {
        let is_pipeline = self.ranks.iter().any(|rank| rank.stage.is_some());
        !is_pipeline && self.ranks.len() > 1 && self.peers.len() == self.ranks.len()
    }
}

pub(super) fn find(job: &mut Job) {
    if job.ranks.iter().any(|rank| rank.stage.is_none()) {
        let stages = from_sends(job).or_else(|| from_stagger(job)).or_else(|| from_timers(job)).unwrap_or_default();
        std::iter::zip(&mut job.ranks, stages).for_each(|(rank, stage)| rank.stage = stage);
    }
    let mut stages = group_by(job.ranks.iter().enumerate().map(|(index, rank)| (rank.stage, index)));
    stages.sort_keys();
    job.peers = by_phases(job).unwrap_or_else(|| stages.into_values().collect());
}

/// Ranks with no phase in common have timed different things. Nothing, unless phases are all that there is to go by.
fn by_phases(job: &Job) -> Option<Vec<Vec<usize>>> {
    if !job.depth.is_phases() || job.ranks.iter().any(|rank| rank.stage.is_some()) {
        return None;
    }
    let (mut first_with, mut links) = (foldhash::HashMap::default(), Vec::new());
    for (index, rank) in job.ranks.iter().enumerate() {
        let phases = rank.steps.iter().flatten().flat_map(|it| &it.work).map(|share| share.name);
        let phases: foldhash::HashSet<_> = phases.filter(|_| rank.depth == job.depth).collect();
        links.extend(phases.into_iter().map(|phase| (*first_with.entry(phase).or_insert(index), index)));
    }
    // A rank with no phases at all differs from none.
    let (first, timed) = (links.first()?.1, foldhash::HashSet::from_iter(links.iter().map(|link| link.1)));
    links.extend((0..job.ranks.len()).filter(|rank| !timed.contains(rank)).map(|rank| (first, rank)));
    Some(group_by(connected(job.ranks.len(), links).into_iter().zip(0..)).into_values().collect())
}

/// Each rank's place in a chain of ranks that send to each other, if each rank begins its work after the one before it.
/// A ring that passes data round in lockstep, as ring attention does, is no pipeline.
fn from_sends(job: &Job) -> Option<Vec<Option<i64>>> {
    let mut links = Vec::new();
    for op in job.ops.iter().filter(|op| op.is_p2p) {
        let peer = op.peer.and_then(|peer| job.rank_numbered(peer)).or(job.partner(op));
        links.extend(peer.filter(|&peer| peer > op.rank).map(|peer| (op.rank, peer)));
    }
    // Each rank's next stage is the nearest rank above it that it sends to time and again.
    let mut next = vec![None; job.ranks.len()];
    for (rank, peers) in group_by(links) {
        let (counts, limits) = (peers.into_iter().counts(), job.thresholds);
        let min_sends = limits.peers.min_send_share * *counts.values().max()? as f64;
        let is_regular =
            |sends: usize| sends as f64 >= min_sends && job.recurs(sends, limits.matching.min_recurring_share);
        next[rank] = counts.into_iter().filter(|(_, sends)| is_regular(*sends)).map(|(peer, _)| peer).min();
    }
    let mut is_first = vec![true; job.ranks.len()];
    for &rank in next.iter().flatten() {
        if !std::mem::take(&mut is_first[rank]) {
            return None;
        }
    }
    let chain = |first| std::iter::successors(Some(first), |&rank: &usize| next[rank]).collect::<Vec<_>>();
    let chains: Vec<Vec<usize>> = (0..job.ranks.len()).filter(|&rank| is_first[rank]).map(chain).collect();
    let stages = chains.iter().map(Vec::len).max().filter(|&stages| stages > 1)?;
    let is_staggered = |chain: &Vec<usize>| {
        let lag = |pair: &[usize]| lag_behind(job, pair[1], pair[0]);
        !job.is_timed || chain.windows(2).all(|pair| lag(pair) > job.thresholds.peers.min_stagger)
    };
    let are_whole = chains.iter().all(|chain| chain.len() == stages);
    if stats::mode(chains.iter().map(is_staggered)) != Some(true) || !(are_whole || job.lacks_ranks()) {
        return None;
    }
    // Where a missing rank cuts every chain short, the distance between two stages still shows where they all lie.
    let number = |rank: usize| job.ranks[rank].number.unwrap_or(0);
    let longest = || chains.iter().filter(|chain| chain.len() == stages);
    let stride = stats::mode(longest().map(|chain| number(chain[1]) - number(chain[0])))?;
    let is_missing = |number: i64| (0..job.size() as i64).contains(&number) && job.rank_numbered(number).is_none();
    let is_cut =
        |chain: &Vec<usize>| is_missing(number(chain[0]) - stride) || is_missing(number(chain[stages - 1]) + stride);
    if stride > 0 && longest().all(is_cut) {
        return Some(job.ranks.iter().map(|rank| rank.number.map(|number| number / stride)).collect());
    }
    let mut found = vec![None; job.ranks.len()];
    for chain in chains.iter().filter(|chain| chain.len() == stages) {
        (0..).zip(chain).for_each(|(stage, &rank)| found[rank] = Some(stage));
    }
    // A missing rank breaks a chain, but its parts lie where the whole chains' stages do.
    let size = job.size() as i64;
    let in_block = |rank: &super::Rank| rank.number.map(|number| number * stages as i64 / size);
    let are_blocks =
        std::iter::zip(&job.ranks, &found).all(|(rank, stage)| stage.is_none() || *stage == in_block(rank));
    Some(if are_blocks { job.ranks.iter().map(in_block).collect() } else { found })
}

/// Stages as equal blocks of ranks, each of which begins its work later than the one before, and ends its passes sooner.
fn from_stagger(job: &Job) -> Option<Vec<Option<i64>>> {
    let (ranks, size) = (0..job.ranks.len(), job.size());
    let has_sends = job.ops.iter().any(|op| op.is_p2p);
    let passes_end = |rank_step: &RankStep| {
        let is_pass = |piece: &&Piece| {
            piece.microbatch.is_some() || piece.name.is_some_and(|name| job.names.meaning(name).is_backward)
        };
        rank_step.pieces.iter().rfind(is_pass).map(Piece::end)
    };
    let begins: Vec<f64> = ranks.clone().map(|rank| typical_moment(job, rank, |own| work_begins(job, own))).collect();
    let ends: Vec<f64> = ranks.clone().map(|rank| -typical_moment(job, rank, passes_end)).collect();
    let blocks =
        |stages: usize| job.ranks.iter().map(move |rank| rank.number.map(|number| number / (size / stages) as i64));
    let rises = |moments: &[f64], stages: usize, clearance: f64| {
        let blocks = group_by(blocks(stages).zip(moments.iter().copied()));
        let levels: Vec<f64> = blocks.values().map(|block| stats::median(block.iter().copied())).collect();
        let min_rise = stats::min(levels.windows(2).map(|pair| pair[1] - pair[0]));
        let spread = |block: &Vec<f64>| stats::quantile(block.iter().copied(), 0.4) - stats::min(block.iter().copied());
        let within = stats::median(blocks.values().map(spread));
        blocks.len() == stages && min_rise > job.thresholds.peers.min_stagger.max(clearance * within)
    };
    // A late host also begins later, but does not end sooner.
    let fits = |&stages: &usize| {
        size.is_multiple_of(stages)
            && rises(&begins, stages, job.thresholds.peers.min_stagger_ratio)
            && (rises(&ends, stages, 0.0) || has_sends && ends[0].is_nan())
            && !meet_while_working(job, &blocks(stages).collect::<Vec<_>>())
    };
    (2..=size.min(MAX_STAGES)).rev().filter(|_| job.is_timed).find(fits).map(|stages| blocks(stages).collect())
}

/// Stages as equal blocks of ranks, where the first and the last each lack a timer for sends that the others have.
fn from_timers(job: &Job) -> Option<Vec<Option<i64>>> {
    let sends = |rank: &super::Rank| {
        job.ops[rank.ops.clone()].iter().filter(|op| op.is_p2p).map(|op| op.name).collect::<foldhash::HashSet<_>>()
    };
    let sends: Vec<_> = job.ranks.iter().filter(|_| !job.is_timed && !job.may_lack_ranks()).map(sends).collect();
    let blocks: Vec<usize> = sends.chunk_by(|a, b| a == b).map(<[_]>::len).collect();
    let [size, .., last] = blocks[..] else { return None };
    (size == last && blocks.iter().all(|block| block % size == 0))
        .then(|| (0..sends.len()).map(|rank| Some((rank / size) as i64)).collect())
}

/// Stages share a collective only before or after their passes.
fn meet_while_working(job: &Job, stages: &[Option<i64>]) -> bool {
    let spans_stages = |op: &&Op| {
        !op.is_p2p && job.matched_ops(op).iter().any(|&other| stages[job.ops[other].rank] != stages[op.rank])
    };
    let is_amid_work = |op: &&Op| {
        job.rank_step(op.rank, op.step).is_some_and(|rank_step| {
            let done =
                stats::sum(rank_step.pieces.iter().filter(|piece| piece.start < op.start).map(|piece| piece.busy));
            (job.thresholds.peers.mid_work_start..job.thresholds.peers.mid_work_end).contains(&(done / rank_step.busy))
        })
    };
    let meetings = job.ops_of(0).iter().filter(spans_stages).filter(is_amid_work);
    2 * meetings.map(|op| op.step).unique().count() > job.steps.len()
}

fn lag_behind(job: &Job, rank: usize, other: usize) -> f64 {
    let lag = |step| {
        let (own, other) = (job.rank_step(rank, step)?, job.rank_step(other, step)?);
        Some((work_begins(job, own)? - work_begins(job, other)?) / own.length)
    };
    stats::median((0..job.steps.len()).filter_map(lag))
}

/// When in its step a rank usually reaches some moment, as a share of the step.
fn typical_moment(job: &Job, rank: usize, moment: impl Fn(&RankStep) -> Option<f64>) -> f64 {
    let rank_steps = job.ranks[rank].steps.iter().flatten().take(64);
    // A slow loader blurs the moments, so the quick steps are the clear ones.
    let longest = job.thresholds.peers.max_step_ratio * stats::quantile(rank_steps.clone().map(|it| it.length), 0.2);
    let rank_steps = rank_steps.filter(|it| it.length <= longest);
    stats::median(rank_steps.filter_map(|rank_step| Some((moment(rank_step)? - rank_step.start) / rank_step.length)))
}

/// Past the small kernels that every rank runs at the start of a step.
fn work_begins(job: &Job, rank_step: &RankStep) -> Option<f64> {
    let mut done = 0.0;
    rank_step.pieces.iter().find_map(|piece| {
        done += piece.busy;
        (done >= job.thresholds.peers.start_share * rank_step.busy).then_some(piece.start)
    })
}
