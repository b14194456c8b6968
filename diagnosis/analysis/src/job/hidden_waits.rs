//! Waiting that nothing recorded as such. Left alone, it would make the victims look idle or slow.

use super::{Job, OrderedMap, RankStep, connected, group_by, unrecorded};
use crate::activity::row::Depth;
use crate::names::Name;
use crate::stats;

pub(super) fn uncover(job: &mut Job) {
    if job.ranks.len() < 2 {
        return;
    }
    if !job.is_timed && job.depth.is_phases() {
        behind_a_chore(job);
    }
    if job.ops.is_empty() || (job.depth.sees_work() && !job.records_waits()) {
        in_idle_time(job);
        in_a_phase(job);
    } else if job.is_timed && job.depth.sees_work() {
        unrecorded::uncover(job);
    } else {
        if !job.is_timed {
            in_unknown_step_lengths(job);
        }
        between_islands(job);
    }
}

/// A pass that holds collectives is longer by just the time that a peer has lost in a named chore.
fn behind_a_chore(job: &mut Job) {
    let (names, stages, steps) = (job.names, job.peers.clone(), job.steps.len());
    for (peers, step) in stages.iter().flat_map(|peers| (0..steps).map(move |step| (peers, step))) {
        let cells = || peers.iter().filter_map(|&rank| job.rank_step(rank, step));
        let chores = || cells().map(|cell| cell.explained_idle(names));
        let (lost, least_work) =
            (stats::max(chores()) - stats::min(chores()), stats::min(cells().map(|cell| cell.busy)));
        let quickest = cells().find(|cell| cell.busy == least_work).map(|cell| cell.work.clone()).unwrap_or_default();
        for &rank in peers.iter().filter(|_| lost >= 0.05 * least_work) {
            let Some(cell) = &mut job.ranks[rank].steps[step] else { continue };
            if (0.75..1.25).contains(&((cell.busy - least_work) / lost)) {
                (cell.busy, cell.work) = (least_work, quickest.clone());
            }
        }
    }
}

/// With the waiting unrecorded, only a named host function tells idling from waiting.
fn in_idle_time(job: &mut Job) {
    for cell in job.ranks.iter_mut().flat_map(|rank| rank.steps.iter_mut().flatten()) {
        cell.idle = cell.explained_idle(job.names);
        // A named stall is most often the loader, which comes first.
        let mut left = cell.idle;
        for piece in &mut cell.pieces {
            let kept = piece.idle.min(left);
            (piece.hidden_wait, piece.idle, left) = (piece.idle - kept, kept, left - kept);
        }
    }
}

/// With collectives alone, the rank that spent least time in them spent the rest on its own.
fn in_unknown_step_lengths(job: &mut Job) {
    for step in (0..job.steps.len()).filter(|_| job.depth == Depth::Collectives) {
        let longest = stats::max(job.ranks_in_step(step).map(|cell| cell.length));
        for cell in
            job.ranks.iter_mut().filter_map(|rank| rank.steps[step].as_mut()).filter(|cell| cell.recorded.is_none())
        {
            cell.busy += longest - cell.length;
            cell.length = longest;
        }
    }
}

/// Ranks that share no recorded exchange still end their steps together. So the time that one such island of
/// ranks has left over, beyond what another has, was spent waiting for that one.
fn between_islands(job: &mut Job) {
    let islands = islands(job);
    let (names, sees_work) = (job.names, job.depth.sees_work());
    let left_over = |cell: &RankStep| if sees_work { cell.idle - cell.explained_idle(names) } else { cell.busy };
    for step in (0..job.steps.len()).filter(|_| islands.len() > 1) {
        let least =
            |ranks: &Vec<usize>| stats::min(ranks.iter().filter_map(|&rank| job.rank_step(rank, step)).map(left_over));
        let least: Vec<f64> = islands.iter().map(least).collect();
        let lengths = job.ranks_in_step(step).map(|cell| cell.length);
        if stats::min(lengths.clone()) < 0.9 * stats::max(lengths) {
            continue;
        }
        let least_of_all = stats::min(least.iter().copied());
        for (&rank, wait) in std::iter::zip(&islands, least)
            .flat_map(|(ranks, least)| ranks.iter().map(move |rank| (rank, least - least_of_all)))
        {
            let Some(cell) = job.ranks[rank].steps[step].as_mut().filter(|_| wait > 0.0) else { continue };
            if sees_work {
                cell.idle -= wait;
                continue;
            }
            for piece in &mut cell.pieces {
                piece.hidden_wait = piece.busy * wait / cell.busy;
                piece.busy -= piece.hidden_wait;
            }
            cell.busy -= wait;
        }
    }
}

/// The sets of ranks that matched exchanges connect.
fn islands(job: &Job) -> Vec<Vec<usize>> {
    let first_member = |matched: usize| job.ops[job.matches[matched].ops[0]].rank;
    let links = job.ops.iter().filter_map(|op| Some((op.rank, first_member(op.matched?))));
    group_by(connected(job.ranks.len(), links).into_iter().zip(0..)).into_values().collect()
}

/// A phase that holds the gradients' exchange is as much longer on each rank as the rest of its step is shorter.
fn in_a_phase(job: &mut Job) {
    if !job.depth.is_phases() && job.depth != Depth::Operators {
        return;
    }
    for peers in job.peers.clone().iter().filter(|peers| peers.len() > 1) {
        let Some(phase) = absorbing_phase(job, peers) else { continue };
        for step in 0..job.steps.len() {
            let least =
                stats::min(peers.iter().filter_map(|&rank| job.rank_step(rank, step)).map(|cell| cell.time_of(phase)));
            for &rank in peers {
                let Some(cell) = &mut job.ranks[rank].steps[step] else { continue };
                for share in cell.work.iter_mut().filter(|share| share.name == phase) {
                    cell.busy -= share.time - least;
                    share.time = least;
                }
            }
        }
    }
}

fn absorbing_phase(job: &Job, peers: &[usize]) -> Option<Name> {
    let mut deviations: OrderedMap<Name, Vec<(f64, f64)>> = OrderedMap::default();
    for step in 0..job.steps.len() {
        let cells: Vec<&RankStep> = peers.iter().filter_map(|&rank| job.rank_step(rank, step)).collect();
        for phase in cells.iter().take(1).flat_map(|cell| cell.work.iter().take(8)).map(|share| share.name) {
            let pair = |cell: &&RankStep| (cell.time_of(phase), cell.busy + cell.idle - cell.time_of(phase));
            let means = (
                stats::mean(cells.iter().map(|cell| pair(cell).0)),
                stats::mean(cells.iter().map(|cell| pair(cell).1)),
            );
            let centred = cells.iter().map(pair).map(|(own, rest)| (own - means.0, rest - means.1));
            deviations.entry(phase).or_default().extend(centred.filter(|(own, _)| own.is_finite()));
        }
    }
    // The slow phase and the one that absorbs it mirror each other. Waiting comes second, and usually in the backward pass.
    let mirrors = deviations.iter().filter(|(_, pairs)| pairs.len() >= 6 && stats::correlation(pairs) < -0.8);
    let cell = peers.iter().find_map(|&rank| job.ranks[rank].steps.iter().flatten().next())?;
    let lateness = |phase: Name| {
        let position = cell.pieces.iter().rposition(|piece| piece.name == Some(phase));
        let text = job.names.text(phase).to_lowercase();
        (position, text.contains("optim"), job.names.meaning(phase).is_backward)
    };
    mirrors.map(|(phase, _)| *phase).max_by_key(|phase| lateness(*phase))
}
