//! Follows the waiting to its root.

use std::collections::{BTreeMap, BTreeSet};

use super::behind::{self, Behind};
use super::comm_state::{CommState, Op};
use super::waits::{Wait, Waits};
use crate::thresholds::model::Hang;
use crate::vocabulary::Role;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reason {
    /// Members called different things at one number.
    Mismatch,
    /// Ranks wait in nothing, and others wait for them.
    Absent,
    /// All wait for ranks that have no dump.
    Unrecorded,
    /// All wait for ranks whose dumps are cut, or for too many that have none.
    Unknown,
    /// All enqueued it, but some devices never began it.
    NotStarted,
    /// Some never finished what the others did.
    LeftBehind,
    /// All are in it, and none finished.
    Stalled,
    /// The waiting goes in a circle.
    Cycle,
    /// Nothing is unfinished.
    Quiet,
    /// Operations were finishing as the dumps were taken.
    Running,
    /// Some ranks finished what others had yet to enqueue.
    Staggered,
}

pub(super) struct Root {
    pub(super) reason: Reason,
    /// Whether the job has stopped. If not, it may just have been at work.
    pub(super) is_hang: bool,
    /// The ranks at the root, in order.
    pub(super) ranks: Vec<i64>,
    /// Those of them that never finished what their partners did.
    pub(super) behind: Vec<i64>,
    /// The waits that show it, the clearest first.
    pub(super) waits: Vec<usize>,
}

fn root(reason: Reason, is_hang: bool, ranks: impl IntoIterator<Item = i64>, waits: Vec<usize>) -> Root {
    Root { reason, is_hang, ranks: BTreeSet::from_iter(ranks).into_iter().collect(), behind: Vec::new(), waits }
}

pub(super) fn find(comms: &CommState, waits: &Waits<'_>, limits: &Hang) -> Root {
    let is_overdue = comms.unfinished().any(|op| op.is_overdue(limits));
    if let Some(mismatch) = mismatch(waits) {
        return mismatch;
    }
    let mut found = follow(comms, waits, limits, is_overdue);
    if is_overdue {
        return found;
    }
    let running: Vec<i64> = comms.ranks.iter().filter(|(_, rank)| rank.is_running).map(|(rank, _)| *rank).collect();
    // A rank that fails may dump at once, long before those that wait for it.
    if running.iter().any(|rank| !found.is_hang || found.ranks.binary_search(rank).is_err()) {
        return root(Reason::Running, false, [], Vec::new());
    }
    let overtaken = overtaken(comms);
    if !overtaken.is_empty() {
        return root(Reason::Staggered, false, overtaken, Vec::new());
    }
    let unretired = comms.ranks.values().filter(|rank| rank.has_unretired).count();
    found.is_hang &= running.is_empty() && unretired as f64 <= limits.max_unretired_share * comms.ranks.len() as f64;
    found
}

/// Where the waiting ends, if the job stands still.
fn follow(comms: &CommState, waits: &Waits<'_>, limits: &Hang, is_overdue: bool) -> Root {
    let behind = behind::find(comms, waits, limits);
    let is_behind_sure = !behind.ranks.is_empty() && (behind.is_sure || is_overdue);
    match absent(comms, waits, &behind, is_overdue) {
        Some(mut absent) if absent.is_hang => {
            absent.waits.extend(behind.waits);
            let ranks = absent.ranks.into_iter().chain(behind.ranks.iter().copied());
            Root { behind: Vec::from_iter(behind.ranks.clone()), ..root(Reason::Absent, true, ranks, absent.waits) }
        }
        _ if is_behind_sure => left_behind(behind, true),
        Some(absent) => absent,
        None => {
            let found = dead_end(comms, waits, limits, behind, is_overdue).or_else(|| cycle(waits, is_overdue));
            found.unwrap_or(root(Reason::Quiet, false, [], Vec::new()))
        }
    }
}

fn left_behind(behind: Behind, is_hang: bool) -> Root {
    let ranks = Vec::from_iter(behind.ranks);
    Root { reason: Reason::LeftBehind, is_hang, behind: ranks.clone(), ranks, waits: behind.waits }
}

/// The members of a collective by what they called, the most first.
pub(super) fn calls<'a>(wait: &Wait<'a>) -> Vec<(&'a Op, Vec<i64>)> {
    let finished = wait.finished.iter().filter_map(|(rank, op)| Some((*rank, (*op)?)));
    let members: Vec<(i64, &Op)> = wait.waiters.iter().copied().chain(finished).collect();
    let has_sizes = (wait.op().is_uniform() || wait.op().meaning.is(Role::Broadcast))
        && members.iter().all(|(_, op)| op.bytes.is_some());
    let mut calls = BTreeMap::new();
    for (rank, op) in members {
        calls.entry((&op.name, op.bytes.filter(|_| has_sizes))).or_insert((op, Vec::new())).1.push(rank);
    }
    let mut calls: Vec<(&Op, Vec<i64>)> = calls.into_values().collect();
    calls.iter_mut().for_each(|(_, ranks)| ranks.sort_unstable());
    calls.sort_by_key(|(_, ranks)| std::cmp::Reverse(ranks.len()));
    calls
}

/// Only a collective in which someone is blocked counts: what is queued behind it may be garbled by the same fault.
fn mismatch(waits: &Waits<'_>) -> Option<Root> {
    waits.all.iter().enumerate().filter(|(_, wait)| !wait.blocked.is_empty()).find_map(|(index, wait)| {
        let calls = calls(wait);
        let [(_, most), rest @ ..] = &calls[..] else { return None };
        let is_outvoted = rest.first()?.1.len() < most.len();
        let odd = rest.iter().flat_map(|(_, ranks)| ranks).copied().filter(|_| is_outvoted);
        Some(root(Reason::Mismatch, true, odd, vec![index]))
    })
}

/// The ranks that had not enqueued a collective which another finished, and could not have finished without them.
fn overtaken(comms: &CommState) -> Vec<i64> {
    let mut ranks = Vec::new();
    for group in comms.groups.values() {
        let finished = group.members.values().flat_map(|member| &member.finished);
        let Some(furthest) = finished.filter(|op| op.is_uniform()).map(|op| op.seq).max() else { continue };
        let behind = group.members.iter().filter(|(rank, member)| {
            let is_whole = comms.ranks.get(rank).is_some_and(|rank| !rank.is_incomplete);
            is_whole && member.last_recorded().is_some_and(|last| member.counter.unwrap_or(last).max(last) < furthest)
        });
        ranks.extend(behind.map(|(rank, _)| *rank));
    }
    ranks
}

fn absent(comms: &CommState, waits: &Waits<'_>, behind: &Behind, is_overdue: bool) -> Option<Root> {
    let (mut ranks, mut shown_by, mut is_sure) = (Vec::new(), Vec::new(), is_overdue);
    // A send or receive that a rank which is behind shows as unfinished may have finished too.
    let is_stale = |wait: &Wait<'_>| wait.op().is_p2p && behind.ranks.contains(&wait.waiters[0].0);
    for (index, wait) in waits.all.iter().enumerate().filter(|(_, wait)| !is_stale(wait)) {
        let before = ranks.len();
        ranks.extend(wait.absent.iter().filter(|rank| comms.is_idle(**rank)));
        is_sure |= ranks.len() > before;
        ranks.extend(wait.ahead.iter().filter(|rank| comms.is_idle(**rank)));
        shown_by.extend((ranks.len() > before).then_some(index));
    }
    // A wait that lacks only these ranks says more than one that lacks their victims too.
    let is_direct = |wait: &Wait<'_>| !wait.blocked.is_empty() && wait.absent.iter().all(|rank| comms.is_idle(*rank));
    shown_by.sort_by_cached_key(|index| !is_direct(&waits.all[*index]));
    (!ranks.is_empty()).then(|| root(Reason::Absent, is_sure, ranks, shown_by))
}

/// Looks at the waits that lack no recorded rank.
fn dead_end(comms: &CommState, waits: &Waits<'_>, limits: &Hang, behind: Behind, is_overdue: bool) -> Option<Root> {
    let is_end = |index: &usize| !waits.all[*index].blocked.is_empty() && waits.all[*index].lacks().next().is_none();
    let ends: Vec<usize> = (0..waits.all.len()).filter(is_end).collect();
    let pick = |ranks_of: &dyn Fn(&Wait<'_>) -> Vec<i64>| {
        let found = ends.iter().map(|index| (*index, ranks_of(&waits.all[*index])));
        let (shown_by, ranks): (Vec<usize>, Vec<Vec<i64>>) = found.filter(|(_, ranks)| !ranks.is_empty()).unzip();
        (!shown_by.is_empty()).then(|| (BTreeSet::from_iter(ranks.concat()), shown_by))
    };
    let not_started = |wait: &Wait<'_>| {
        let in_state = |state| wait.waiters.iter().filter(move |(_, op)| op.is(state)).map(|(rank, _)| *rank);
        let has_begun = in_state("started").next().is_some();
        in_state("scheduled").filter(|_| has_begun).collect()
    };
    if let Some((ranks, shown_by)) = pick(&not_started) {
        return Some(root(Reason::NotStarted, true, ranks, shown_by));
    }
    // What a dump shows of a rank comes before a guess about one that left none.
    if !behind.ranks.is_empty() {
        return Some(left_behind(behind, false));
    }
    if let Some((ranks, shown_by)) = pick(&|wait| wait.unknown.clone()) {
        let is_cut = ranks.iter().any(|rank| comms.ranks.contains_key(rank));
        let are_few = comms.unrecorded().len() <= comms.ranks.len();
        // Among many suspects, most would be victims.
        let is_narrow = ranks.len() == 1 || ranks.len() as f64 / comms.ranks.len() as f64 <= limits.max_suspect_share;
        let reason = if are_few && is_narrow && !is_cut { Reason::Unrecorded } else { Reason::Unknown };
        return Some(root(reason, is_overdue || are_few, ranks, shown_by));
    }
    (!ends.is_empty()).then(|| root(Reason::Stalled, is_overdue, [], ends))
}

/// With no end to the waiting, a walk from any wait comes round.
fn cycle(waits: &Waits<'_>, is_overdue: bool) -> Option<Root> {
    let (mut path, mut places) = (Vec::new(), BTreeMap::new());
    let mut index = *waits.of_rank.values().min()?;
    while !places.contains_key(&index) {
        places.insert(index, path.len());
        path.push(index);
        match waits.all[index].lacks().find_map(|rank| waits.of_rank.get(&rank)) {
            Some(next) => index = *next,
            // It lacks a rank whose dump shows this operation queued, and is cut.
            None => return Some(root(Reason::Unknown, is_overdue, waits.all[index].lacks(), vec![index])),
        }
    }
    let circle = path.split_off(places[&index]);
    let blocked = || circle.iter().map(|index| &waits.all[*index].blocked);
    let (fewest, most) = (blocked().map(Vec::len).min(), blocked().map(Vec::len).max());
    let odd = blocked().filter(|ranks| fewest == most || Some(ranks.len()) < most).flatten().copied();
    // Operations that are all enqueued can run side by side, whatever their order.
    let is_sure = is_overdue || circle.iter().any(|index| !waits.all[*index].absent.is_empty());
    Some(root(Reason::Cycle, is_sure, odd, circle.clone()))
}
