//! The operations in which ranks wait, and whom each of them lacks.

use std::collections::{BTreeMap, BTreeSet};

use super::comm_state::{CommState, Group, Op};
use crate::vocabulary::Role;

/// At how many different collectives of a group the members that finished it are listed. Keeps the work linear.
const MAX_FRONTS: usize = 8;

/// A collective, or the sends or receives of one rank with one peer.
pub(super) struct Wait<'a> {
    /// Who is in it, with its own record of it.
    pub(super) waiters: Vec<(i64, &'a Op)>,
    /// The waiters that have nothing unfinished before it.
    pub(super) blocked: Vec<i64>,
    /// Who has enqueued it, but behind something else that is unfinished.
    pub(super) queued: Vec<i64>,
    /// Who never enqueued it. A rank is listed only at the first collective of a group that it lacks.
    pub(super) absent: Vec<i64>,
    /// Who has no record of it, and a counter that is past it: it has finished it, or the counter counts sends.
    pub(super) ahead: Vec<i64>,
    /// Who has finished it, with the record of that where it is kept.
    pub(super) finished: Vec<(i64, Option<&'a Op>)>,
    /// The last collective of the group that any of those has finished.
    pub(super) furthest: Option<i64>,
    /// Who has no dump, or one that is cut short of it.
    pub(super) unknown: Vec<i64>,
}

impl<'a> Wait<'a> {
    fn of(waiters: Vec<(i64, &'a Op)>) -> Self {
        let [blocked, queued, absent, ahead, unknown] = Default::default();
        Self { waiters, blocked, queued, absent, ahead, finished: Vec::new(), furthest: None, unknown }
    }

    pub(super) fn op(&self) -> &'a Op {
        self.waiters[0].1
    }

    pub(super) fn waiting(&self) -> Vec<i64> {
        self.waiters.iter().map(|(rank, _)| *rank).collect()
    }

    /// The ranks that are known not to have come to it.
    pub(super) fn lacks(&self) -> impl Iterator<Item = i64> {
        self.absent.iter().chain(&self.ahead).chain(&self.queued).copied()
    }
}

pub(super) struct Waits<'a> {
    /// Those in which most ranks are blocked come first, and among them the earliest. None is without a waiter.
    pub(super) all: Vec<Wait<'a>>,
    /// The wait in which each rank is blocked.
    pub(super) of_rank: BTreeMap<i64, usize>,
}

impl<'a> Waits<'a> {
    pub(super) fn new(comms: &'a CommState) -> Self {
        let mut all: Vec<Wait<'a>> = comms.groups.values().flat_map(|group| collectives(comms, group)).collect();
        all.extend(sends_and_receives(comms));
        all.sort_by_key(|wait| (wait.op().is_p2p, std::cmp::Reverse(wait.blocked.len()), wait.op().enqueued_ns));
        let blocked =
            all.iter().enumerate().flat_map(|(index, wait)| wait.blocked.iter().map(move |rank| (*rank, index)));
        Self { of_rank: blocked.collect(), all }
    }
}

fn collectives<'a>(comms: &'a CommState, group: &'a Group) -> Vec<Wait<'a>> {
    let mut waits = BTreeMap::<i64, Wait<'a>>::new();
    for (rank, member) in &group.members {
        for (seq, place) in &member.unfinished {
            let Some(op) = comms.ranks.get(rank).and_then(|state| state.unfinished.get(*place)) else { continue };
            let wait = waits.entry(*seq).or_insert_with(|| Wait::of(Vec::new()));
            wait.waiters.push((*rank, op));
            if *place == 0 { &mut wait.blocked } else { &mut wait.queued }.push(*rank);
        }
    }
    let (Some(&first), Some(&last)) = (waits.keys().next(), waits.keys().next_back()) else { return Vec::new() };
    // A member's front is its first unfinished collective.
    let fronts: BTreeSet<i64> =
        group.members.values().filter_map(|member| member.unfinished.keys().next().copied()).collect();
    for (&rank, member) in &group.members {
        let (recorded, state) = (member.last_recorded(), comms.ranks.get(&rank));
        let is_ahead = recorded.is_none() && member.counter > Some(last);
        let reached = if is_ahead { None } else { recorded.max(member.counter.filter(|counter| *counter <= last)) };
        let is_known = state.is_some_and(|state| !state.is_incomplete);
        let finished_through = member.unfinished.keys().next().map(|front| front.saturating_sub(1)).or(reached);
        let is_past = |front: &&i64| reached >= Some(**front) && !member.unfinished.contains_key(*front);
        for front in fronts.iter().take(MAX_FRONTS).filter(is_past) {
            let Some(wait) = waits.get_mut(front) else { continue };
            let record = member.finished.iter().find(|op| op.seq == *front);
            if is_known || record.is_some() {
                wait.finished.push((rank, record));
                wait.furthest = wait.furthest.max(finished_through.filter(|_| is_known));
            } else {
                wait.unknown.push(rank);
            }
        }
        let next = reached.map_or(first, |seq| seq.saturating_add(1));
        match waits.range_mut(next..).next() {
            Some((_, wait)) if !is_known => wait.unknown.push(rank),
            Some((_, wait)) if is_ahead => wait.ahead.push(rank),
            Some((_, wait)) => wait.absent.push(rank),
            None => {}
        }
    }
    waits.into_values().collect()
}

/// The two ends count their sends differently, so a send is met by any unfinished receive from its rank.
fn sends_and_receives(comms: &CommState) -> Vec<Wait<'_>> {
    let mut channels = BTreeMap::<_, (usize, &Op)>::new();
    for (&rank, state) in &comms.ranks {
        for (place, op) in state.unfinished.iter().enumerate().filter(|(_, op)| op.is_p2p) {
            let is_send = op.meaning.is(Role::Send);
            channels.entry((rank, op.peer, &op.comm, is_send)).or_insert((place, op));
        }
    }
    let mut waits = Vec::new();
    // The entry that closes a batch has no peer, and adds nothing to its parts.
    for (&(rank, peer, comm, is_send), &(place, op)) in channels.iter().filter(|(key, at)| key.1.is_some() || at.0 == 0)
    {
        let mut wait = Wait::of(vec![(rank, op)]);
        wait.blocked.extend((place == 0).then_some(rank));
        if let Some(peer) = peer {
            match (comms.ranks.get(&peer), channels.get(&(peer, Some(rank), comm, !is_send))) {
                (Some(state), Some((_, theirs))) => {
                    let is_beside = |first: &Op| first.is_p2p && first.comm == theirs.comm;
                    wait.queued.extend((!state.unfinished.first().is_some_and(is_beside)).then_some(peer));
                }
                (Some(state), None) if !state.is_incomplete => wait.absent.push(peer),
                _ => wait.unknown.push(peer),
            }
        }
        waits.push(wait);
    }
    waits
}
