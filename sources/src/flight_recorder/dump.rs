//! What one rank's dump says: its groups, their counters, and its entries.

use std::collections::BTreeMap;

use lagline_jobs::assign::numbering::MAX_RANKS;

use super::entry::{Entry, short_text};
use super::group::{Counters, Group};
use super::progress;
use super::tree::Value;

/// Far above real dumps. It bounds what shared references can make of a small file.
const MAX_LISTED_RANKS: usize = 1 << 23;

#[derive(Default)]
pub(super) struct Dump<'a> {
    /// By name.
    pub(super) groups: BTreeMap<&'a str, Group<'a>>,
    /// The oldest first.
    pub(super) entries: Vec<Entry<'a>>,
    /// How many entries and groups could not be read.
    pub(super) unreadable: u64,
    /// Whether it lists what has finished too.
    pub(super) keeps_finished: bool,
    /// Whether some of its entries are lost.
    pub(super) has_gaps: bool,
    /// Whether the rank may be waiting in something that the entries do not show.
    pub(super) is_incomplete: bool,
    /// Whether something had finished a moment before the dump.
    pub(super) is_running: bool,
    /// Whether the watchdog had yet to count something that had finished, at a time that the dump does not give.
    pub(super) has_unretired: bool,
    /// Whether its file holds nothing.
    pub(super) is_empty: bool,
    /// Whether it lists groups, and the rank is in none of them.
    pub(super) is_of_another_rank: bool,
}

impl<'a> Dump<'a> {
    pub(super) fn new(root: Value<'a>, rank: i64, is_cut: bool) -> Self {
        let [config, status, listed] = root.fields(["pg_config", "pg_status", "entries"]);
        let (mut groups, mut unreadable, mut room) = (BTreeMap::<_, Group<'_>>::new(), 0, MAX_LISTED_RANKS);
        for (name, group) in config.pairs() {
            let [description, ranks] = group.fields(["desc", "ranks"]);
            match short_text(name).zip(listed_ranks(ranks, &mut room)) {
                // Some versions list gloo's groups before they have names, each over the one before.
                Some(("", _)) => {}
                Some((name, ranks)) => {
                    groups.insert(name, Group { description: short_text(description), ranks, counters: None });
                }
                None => unreadable += 1,
            }
        }
        let has_groups = !groups.is_empty();
        groups.retain(|_, group| group.ranks.is_empty() || group.ranks.contains(&rank));
        let is_of_another_rank = has_groups && groups.is_empty();
        let mut entries = Vec::new();
        let mut has_gaps = is_cut;
        for entry in listed.items() {
            match Entry::new(entry) {
                Some(entry) => entries.push(entry),
                None => (unreadable, has_gaps) = (unreadable + 1, true),
            }
        }
        for entry in &entries {
            let group = groups.entry(entry.comm).or_default();
            group.description = group.description.or(entry.description);
        }

        let counters: BTreeMap<i64, Counters> = status.pairs().filter_map(counters).collect();
        let is_idle = counters.values().all(|counters| counters.enqueued == counters.completed);
        let ends_in_status = root.pairs().last().is_some_and(|(key, _)| key.text() == Some("pg_status"));
        let is_surely_idle = is_idle && !counters.is_empty() && !(is_cut && ends_in_status);
        let is_incomplete = if has_gaps { !is_surely_idle } else { listed.is_null() && !is_idle };
        let keeps_finished = entries.iter().any(|entry| entry.state.is_none());
        link(&mut groups, &entries, &counters);
        if has_gaps && is_surely_idle {
            entries.iter_mut().for_each(|entry| entry.state = None);
        }
        let is_running = progress::is_running(&entries);
        progress::settle(&mut entries, &groups, keeps_finished);
        let has_unretired = !keeps_finished && !has_gaps && progress::has_unretired(&entries, &groups);
        Self {
            groups,
            entries,
            unreadable,
            keeps_finished,
            has_gaps,
            is_incomplete,
            is_running,
            has_unretired,
            is_empty: false,
            is_of_another_rank,
        }
    }

    /// When its first and its last entry were made.
    pub(super) fn entries_ns(&self) -> Option<(i64, i64)> {
        let times = self.entries.iter().filter_map(|entry| entry.created_ns);
        times.clone().min().zip(times.max())
    }

    pub(super) fn world_size(&self) -> Option<i64> {
        let is_world = |(name, group): &(&&str, &Group<'_>)| **name == "0" || group.description == Some("default_pg");
        let (_, world) = self.groups.iter().find(is_world)?;
        Some(world.ranks.len() as i64).filter(|size| *size > 0)
    }
}

/// From a string such as `[0, 8]`, or a list. `room` is how many more all the groups may have.
fn listed_ranks(ranks: Value<'_>, room: &mut usize) -> Option<Vec<i64>> {
    let text = ranks.text();
    // White space counts against the limit too, as scanning it takes time.
    *room = room.checked_sub(text.map_or(0, |text| text.len() / 8))?;
    let mut keep = |rank: Option<i64>| {
        *room = room.checked_sub(1)?;
        rank.filter(|rank| (0..MAX_RANKS).contains(rank))
    };
    match text {
        Some(text) => {
            let parts = text.split(['[', ']', ',']).map(str::trim_ascii).filter(|part| !part.is_empty());
            parts.map(|part| keep(part.parse().ok())).collect()
        }
        None if ranks.is_null() => None,
        None => ranks.items().map(|rank| keep(rank.integer())).collect(),
    }
}

fn counters((pg_id, status): (Value<'_>, Value<'_>)) -> Option<(i64, Counters)> {
    let [enqueued, completed] = status.fields(["last_enqueued_collective", "last_completed_collective"]);
    Some((pg_id.integer()?, Counters { enqueued: enqueued.integer()?, completed: completed.integer()? }))
}

/// Gives groups their counters, which are kept under local numbers that only entries link to names.
fn link<'a>(groups: &mut BTreeMap<&'a str, Group<'a>>, entries: &[Entry<'a>], counters: &BTreeMap<i64, Counters>) {
    let mut ids: BTreeMap<&str, i64> = entries.iter().filter_map(|entry| Some((entry.comm, entry.pg_id?))).collect();
    // Names and numbers both count up as groups are made, so they pair off if there are as many of each.
    let mut names: Vec<(Option<u64>, &str)> = groups.keys().map(|name| (name.parse().ok(), *name)).collect();
    names.sort_unstable();
    let paired: BTreeMap<&str, i64> = names.iter().map(|(_, name)| *name).zip(counters.keys().copied()).collect();
    let is_ordered = names.len() == 1 || names.iter().all(|(number, _)| number.is_some());
    if names.len() == counters.len() && is_ordered && ids.iter().all(|(name, id)| paired.get(name) == Some(id)) {
        ids = paired;
    } else if !ids.values().any(|id| *id == 0) {
        ids.entry("0").or_insert(0);
    }
    for (name, group) in groups {
        group.counters = ids.get(name).and_then(|id| counters.get(id)).copied();
    }
}
