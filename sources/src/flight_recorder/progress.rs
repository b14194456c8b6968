//! How far each entry got, where its own `state` misleads.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::entry::Entry;
use super::group::Group;

/// An operation that is seen complete this soon after it was enqueued did not sit out a hang.
const PROMPT_NS: i64 = 10_000_000_000;
/// This many sends that were overtaken are batched ones: single ones do not pile up so.
const MAX_OVERTAKEN: usize = 8;

/// The watchdog retires what is complete ten times a second, so one that it has yet to retire has just finished.
pub(super) fn is_running(entries: &[Entry<'_>]) -> bool {
    let is_fresh = |entry: &Entry<'_>| {
        let took = entry.seen_completed_ns.zip(entry.created_ns).map(|(end, start)| end - start);
        entry.state.is_none() && !entry.is_retired && took.is_some_and(|ns| ns < PROMPT_NS)
    };
    entries.iter().any(is_fresh) && entries.iter().any(|entry| entry.is_retired)
}

/// The same sign in a dump of unfinished entries. Entries ask the GPU as they are dumped, and the counters are the
/// watchdog's. So if a group's first entry is not the next after its counter, those between have just finished.
pub(super) fn has_unretired(entries: &[Entry<'_>], groups: &BTreeMap<&str, Group<'_>>) -> bool {
    let mut seen = HashSet::default();
    let mut firsts = entries.iter().filter(|entry| entry.state.is_some() && seen.insert(entry.comm));
    firsts.any(|entry| {
        // Sends move the counters too.
        let counters = groups.get(entry.comm).and_then(|group| group.counters).filter(|_| entry.p2ps == 0);
        counters.is_some_and(|counters| entry.collectives.saturating_sub(1) > counters.completed.max(0))
    })
}

pub(super) fn settle(entries: &mut [Entry<'_>], groups: &BTreeMap<&str, Group<'_>>, keeps_finished: bool) {
    for entry in entries.iter_mut().filter(|entry| entry.is_retired && entry.state.is_some()) {
        // Backends without device events never say `completed`.
        entry.state = entry.name.starts_with("nccl").then_some("timed out");
    }
    if keeps_finished { follow_closers(entries) } else { follow_counters(entries, groups) }
}

/// The parts of a batch stay `scheduled` for good. One more entry with their number closes it, and has the state.
fn follow_closers(entries: &mut [Entry<'_>]) {
    let mut finished = HashSet::default();
    for entry in entries.iter_mut().rev() {
        let batch = (entry.comm, entry.is_p2p, entry.seq());
        if entry.state.is_none() {
            finished.insert(batch);
        } else if finished.contains(&batch) {
            entry.state = None;
        }
    }
}

/// A dump of unfinished entries still has the parts of every batch, without the entries that closed them.
fn follow_counters(entries: &mut [Entry<'_>], groups: &BTreeMap<&str, Group<'_>>) {
    let is_overtaken = |entry: &Entry<'_>| {
        let Some(counters) = groups.get(entry.comm).and_then(|group| group.counters) else { return false };
        // The counter may stand at the last operation of the other kind.
        let other = if entry.is_p2p { entry.collectives } else { entry.p2ps };
        let is_telling = other == 0 || (entry.is_p2p && counters.completed != other);
        entry.state == Some("scheduled")
            && entry.name.starts_with("nccl")
            && is_telling
            && entry.seq() <= counters.completed
    };
    let mut overtaken = HashMap::<&str, usize>::default();
    entries.iter().filter(|entry| is_overtaken(entry)).for_each(|entry| *overtaken.entry(entry.comm).or_default() += 1);
    for entry in entries.iter_mut().filter(|entry| is_overtaken(entry)) {
        // Single sends to different peers do finish out of order.
        let has_batches = entry.operations > entry.collectives.saturating_add(entry.p2ps);
        if !entry.is_p2p || has_batches || overtaken.get(entry.comm) > Some(&MAX_OVERTAKEN) {
            entry.state = None;
        }
    }
}
