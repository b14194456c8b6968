//! Which ranks do the same work: those of one pipeline stage, recorded or inferred.

use super::{Cell, Job, group_by};
use crate::stats;

pub(super) fn find(job: &mut Job) {
    if job.ranks.iter().any(|rank| rank.stage.is_none()) {
        for pipeline in pipelines(job).unwrap_or_default() {
            (0..).zip(pipeline).for_each(|(stage, rank)| job.ranks[rank].stage = Some(stage));
        }
    }
    let mut stages = group_by(job.ranks.iter().enumerate().map(|(index, rank)| (rank.stage, index)));
    stages.sort_keys();
    job.peers = stages.into_values().collect();
}

/// The chains of ranks that send to each other, if each rank begins its work after the one before it.
/// A ring that passes data round in lockstep, as ring attention does, is no pipeline.
fn pipelines(job: &Job) -> Option<Vec<Vec<usize>>> {
    let mut links = Vec::new();
    for op in job.ops.iter().filter(|op| op.is_p2p) {
        let members = op.matched.map(|index| &job.matches[index].ops).filter(|ops| ops.len() == 2);
        let matched_peer = members.map(|ops| job.ops[ops[0]].rank + job.ops[ops[1]].rank - op.rank);
        let peer = op.peer.and_then(|peer| job.rank_numbered(peer)).or(matched_peer);
        links.extend(peer.filter(|&peer| peer > op.rank).map(|peer| (op.rank, peer)));
    }
    // Each rank's next stage is the nearest rank above it that it sends to time and again.
    let mut next = vec![None; job.ranks.len()];
    for (rank, peers) in group_by(links) {
        let counts = group_by(peers.into_iter().map(|peer| (peer, ())));
        let most = counts.values().map(Vec::len).max()?;
        let regular = counts.iter().filter(|(_, sends)| 4 * sends.len() >= most && 2 * sends.len() >= job.steps.len());
        next[rank] = regular.map(|(peer, _)| *peer).min();
    }
    let mut is_first = vec![true; job.ranks.len()];
    for &rank in next.iter().flatten() {
        if !std::mem::take(&mut is_first[rank]) {
            return None;
        }
    }
    let chain = |first| std::iter::successors(Some(first), |&rank: &usize| next[rank]).collect::<Vec<_>>();
    let mut chains: Vec<Vec<usize>> = (0..job.ranks.len()).filter(|&rank| is_first[rank]).map(chain).collect();
    let stages = chains.iter().map(Vec::len).max().filter(|&stages| stages > 1)?;
    // A missing rank breaks a chain, and leaves its parts without a known stage.
    chains.retain(|chain| chain.len() == stages);
    let is_staggered =
        |chain: &Vec<usize>| !job.is_timed || chain.windows(2).all(|pair| begins_later(job, pair[1], pair[0]));
    let is_whole = job.lacks_ranks() || chains.len() * stages == job.ranks.len();
    (is_whole && stats::mode(chains.iter().map(is_staggered)) == Some(true)).then_some(chains)
}

fn begins_later(job: &Job, rank: usize, than: usize) -> bool {
    let begins = |cell: &Cell| {
        let mut done = 0.0;
        cell.pieces.iter().find_map(|piece| {
            done += piece.busy;
            (done >= 0.005 * cell.busy).then_some(piece.start)
        })
    };
    let lag = |step| {
        let (own, other) = (job.cell(rank, step)?, job.cell(than, step)?);
        Some((begins(own)? - begins(other)?) / own.length)
    };
    stats::median((0..job.steps.len()).filter_map(lag)) > 0.002
}
