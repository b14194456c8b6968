//! The inputs of some stores, and which of them have grown from which.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use lagline_core::{Context, Result, events};
use lagline_jobs::{Capture, JobId};

use super::holdings::Holdings;
use super::row_keys::RowKeys;
use crate::input::InputInfo;
use crate::log::{DataFile, Group, Snapshot};

/// Gives the events of an input, if it can be read.
pub(super) type ReadKeys<'a> = &'a dyn Fn() -> Result<Option<RowKeys>>;

/// The inputs of some stores.
#[derive(Default)]
pub struct Catalog {
    pub(super) stores: Vec<Holdings>,
    /// Sorted by their prefixes.
    entries: Vec<Entry>,
    /// The places of each input's entries.
    by_hash: HashMap<String, Vec<usize>>,
    /// For each input that a store has replaced, the place of its latest version there.
    replaced: HashMap<String, usize>,
}

/// One input in one store.
struct Entry {
    record: InputInfo,
    store: usize,
    /// The events that are its alone.
    pieces: Vec<DataFile>,
    /// Whether those are all its events.
    is_whole: bool,
}

impl Catalog {
    pub(super) fn new(snapshots: &[Arc<Snapshot>]) -> Self {
        let stores = Vec::from_iter(snapshots.iter().cloned().map(Holdings::new));
        let mut entries = Vec::new();
        for (store, holdings) in stores.iter().enumerate() {
            let mut add = |record: &InputInfo, events: Option<&Group>, is_whole: bool| {
                let own = events.filter(|group| group.inputs.len() == 1);
                let (pieces, is_whole) = own.map_or((Vec::new(), false), |group| (group.pieces.clone(), is_whole));
                entries.push(Entry { record: record.clone(), store, pieces, is_whole });
            };
            for group in &holdings.whole {
                group.inputs.iter().for_each(|input| add(input, Some(group), true));
            }
            for summed in &holdings.summed {
                let kept: HashMap<_, _> = summed.events.iter().map(|group| (&group.inputs[0].hash, group)).collect();
                summed.inputs.iter().for_each(|input| add(input, kept.get(&input.hash).copied(), false));
            }
        }
        entries.sort_by(|a, b| a.record.prefixes.cmp(&b.record.prefixes));
        let (mut by_hash, mut replaced) = (HashMap::<_, Vec<_>>::new(), HashMap::new());
        for (place, Entry { record, store, .. }) in entries.iter().enumerate() {
            by_hash.entry(record.hash.clone()).or_default().push(place);
            let snapshot = &stores[*store].snapshot;
            for table in snapshot.tables().filter(|table| *table == events::TABLE || snapshot.is_derived(table)) {
                replaced.extend(snapshot.earlier_versions(table, &record.hash).map(|hash| (hash.clone(), place)));
            }
        }
        Self { stores, entries, by_hash, replaced }
    }

    /// Every input of every store.
    pub fn inputs(&self) -> impl Iterator<Item = &InputInfo> {
        self.entries.iter().map(|entry| &entry.record)
    }

    /// Whether a store keeps the summaries of some input.
    pub fn has_summed(&self) -> bool {
        self.stores.iter().any(|store| !store.summed.is_empty())
    }

    /// The jobs of all the stores.
    pub fn jobs(&self) -> impl Iterator<Item = JobId> {
        self.stores.iter().flat_map(|store| store.snapshot.jobs())
    }

    /// Those that were recorded live.
    pub fn live_jobs(&self) -> impl Iterator<Item = JobId> {
        self.stores.iter().flat_map(|store| store.snapshot.live_jobs())
    }

    /// The input with this hash.
    pub fn find(&self, hash: &str) -> Option<&InputInfo> {
        self.entries_of(hash).next().map(|entry| &entry.record)
    }

    /// The hashes of the inputs that one store holds, and another has a later version of.
    pub fn outgrown(&self, context: &Context) -> Result<HashSet<String>> {
        let pairs = if self.stores.len() > 1 { self.outgrown_in(self, context)? } else { Vec::new() };
        Ok(pairs.into_iter().map(|(earlier, _)| earlier.hash.clone()).collect())
    }

    /// Each of its inputs that `other` has a later version of, with that version.
    pub(super) fn outgrown_in<'a>(
        &'a self,
        other: &'a Self,
        context: &Context,
    ) -> Result<Vec<(&'a InputInfo, &'a InputInfo)>> {
        let mut pairs = Vec::new();
        for Entry { record, store, pieces, .. } in &self.entries {
            let keys = || RowKeys::of(&self.stores[*store].snapshot, pieces, &record.captures, context).map(Some);
            pairs.extend(other.later_version(record, &keys, context)?.map(|later| (record, later)));
        }
        Ok(pairs)
    }

    /// The longest stored input that has grown from `earlier`, whose events `keys` gives.
    pub fn later_version(
        &self,
        earlier: &InputInfo,
        keys: ReadKeys<'_>,
        context: &Context,
    ) -> Result<Option<&InputInfo>> {
        let first = self.entries.partition_point(|entry| entry.record.prefixes < earlier.prefixes);
        let alike = self.entries[first..]
            .iter()
            .take_while(|entry| !earlier.prefixes.is_empty() && entry.record.prefixes.starts_with(&earlier.prefixes));
        let mut longer = Vec::from_iter(alike.filter(|entry| entry.record.offset > earlier.offset));
        // A store that holds both has found them to be different.
        longer.retain(|later| self.entries_of(&earlier.hash).all(|entry| self.entry_in(entry.store, later).is_none()));
        longer.sort_by_key(|entry| (Reverse(entry.record.offset), &entry.record.hash, !entry.is_whole));
        longer.dedup_by_key(|entry| &entry.record.hash);
        let replacement = self.replaced.get(&earlier.hash).map(|place| &self.entries[*place].record);
        for later in longer {
            if replacement.is_some_and(|it| it.hash == later.record.hash)
                || self.continues(later, earlier, keys, context)?
            {
                return Ok(Some(&later.record));
            }
        }
        Ok(replacement)
    }

    /// Whether `later` has grown from `earlier`. Their prefix hashes match, so only the end has to be compared, by events.
    fn continues(&self, later: &Entry, earlier: &InputInfo, keys: ReadKeys<'_>, context: &Context) -> Result<bool> {
        let Some(keys) = keys()? else { return Ok(false) };
        if later.is_whole {
            return keys.are_among(&self.stores[later.store].snapshot, &later.pieces, earlier.is_cut, context);
        }
        let [(own_start, own_end), (start, end)] = [&keys.captures, &later.record.captures].map(|it| extent(it));
        Ok(own_start == start && own_end <= end)
    }

    fn entries_of(&self, hash: &str) -> impl Iterator<Item = &Entry> + use<'_> {
        self.by_hash.get(hash).into_iter().flatten().map(|place| &self.entries[*place])
    }

    fn entry_in(&self, store: usize, input: &Entry) -> Option<&Entry> {
        self.entries_of(&input.record.hash).find(|entry| entry.store == store)
    }
}

/// The first moment and the first step, and the last step.
fn extent(captures: &[Capture]) -> ([Option<i64>; 2], Option<i64>) {
    let first_ns = captures.iter().filter_map(|capture| Some(capture.time_ns?.0)).min();
    let steps = captures.iter().filter_map(|capture| capture.steps);
    ([first_ns, steps.clone().map(|(first, _)| first).min()], steps.map(|(_, last)| last).max())
}
