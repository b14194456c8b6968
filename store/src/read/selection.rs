//! Selects rows from several stores, so that each is read once even if other stores or files hold it too.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use lagline_core::{Error, Result, events};
use lagline_jobs::{Capture, JobId};

use super::catalog::Catalog;
use super::holdings::{self, Holdings, Summarized};
use crate::input::InputInfo;
use crate::log::{DataFile, Group, SeenRows, Snapshot};

/// Some rows, and the store that they lie in.
pub(super) type In<T> = (Arc<Snapshot>, T);

/// The rows of some stores that are read.
#[derive(Default)]
pub struct Selection {
    /// The inputs that are read with all their events.
    pub(super) whole: Vec<In<Group>>,
    /// The inputs whose derived rows are read. Their kept events are here only if no whole ones are read.
    pub(super) summed: Vec<In<Summarized>>,
    pub(super) live_events: Vec<In<Group>>,
    pub(super) live_derived: Vec<In<Group>>,
    /// The hashes of the inputs in `summed`.
    summed_hashes: HashSet<String>,
    /// The hashes of the inputs that need not be read from a file.
    held: HashSet<String>,
}

impl Selection {
    /// `files` are the hashes of the inputs beside the stores, and `outgrown` those of which a later version is read.
    ///
    /// A selection that `is_copied` into a store takes an input's derived rows and its events from the same place.
    pub fn new(
        catalog: &Catalog,
        files: &HashSet<String>,
        outgrown: &HashSet<String>,
        is_copied: bool,
    ) -> Result<Self> {
        let (stores, mut selection) = (&catalog.stores[..], Self::default());
        selection.select_summed(stores, files, outgrown)?;
        selection.select_whole(stores, outgrown, is_copied)?;
        let is_read_whole =
            |input: &InputInfo| selection.held.contains(&input.hash) || (!is_copied && files.contains(&input.hash));
        let mut held = Vec::new();
        for (_, summed) in &mut selection.summed {
            summed.events.retain(|group| !group.inputs.iter().all(is_read_whole));
            let kept = summed.events.iter().flat_map(|group| &group.inputs);
            held.extend(kept.chain(summed.inputs.iter().filter(|_| is_copied)).map(|input| input.hash.clone()));
        }
        selection.held.extend(held);
        selection.select_live(stores);
        Ok(selection)
    }

    /// A job's derived rows are needed unless all its inputs can be had whole.
    fn select_summed(
        &mut self,
        stores: &[Holdings],
        files: &HashSet<String>,
        outgrown: &HashSet<String>,
    ) -> Result<()> {
        let whole = stores.iter().flat_map(|store| &store.whole).flat_map(|group| &group.inputs);
        let elsewhere: HashSet<&String> = whole.map(|input| &input.hash).chain(files).chain(outgrown).collect();
        let mut spare = Vec::from_iter(
            stores
                .iter()
                .flat_map(|store| store.summed.iter().map(move |summed| (&store.snapshot, summed)))
                .enumerate(),
        );
        let live = stores.iter().flat_map(|store| &store.live_derived);
        let mut jobs: BTreeSet<JobId> = live.flat_map(|group| holdings::jobs(&group.pieces)).collect();
        let mut needed = Vec::new();
        loop {
            let is_needed = |summed: &Summarized| {
                summed.inputs.iter().any(|input| !elsewhere.contains(&input.hash)) || !summed.jobs().is_disjoint(&jobs)
            };
            let more = Vec::from_iter(spare.extract_if(.., |(_, (_, summed))| is_needed(summed)));
            if more.is_empty() {
                break;
            }
            jobs.extend(more.iter().flat_map(|(_, (_, summed))| summed.jobs()));
            needed.extend(more);
        }
        needed.sort_by_cached_key(|(place, (_, summed))| (Reverse(summed.extent()), *place));
        let mut chosen = Vec::new();
        for (place, (store, summed)) in needed {
            if take(&mut self.summed_hashes, &summed.inputs, outgrown, store.root())? {
                chosen.push((place, (store.clone(), summed.clone())));
            }
        }
        chosen.sort_by_key(|(place, _)| *place);
        self.summed = chosen.into_iter().map(|(_, summed)| summed).collect();
        Ok(())
    }

    fn select_whole(&mut self, stores: &[Holdings], outgrown: &HashSet<String>, is_copied: bool) -> Result<()> {
        let summed = self.summed.iter().flat_map(|(_, summed)| &summed.inputs);
        let summed: HashMap<&String, &InputInfo> = summed.map(|input| (&input.hash, input)).collect();
        // Under the name of another job, an input that is summarized would count twice.
        let fits =
            |input: &InputInfo| summed.get(&input.hash).is_none_or(|it| !is_copied && it.captures == input.captures);
        let mut groups = Vec::from_iter(
            stores.iter().flat_map(|store| store.whole.iter().map(move |group| (&store.snapshot, group))),
        );
        // Inputs whose rows are mixed can only be taken together.
        groups.sort_by_key(|(_, group)| Reverse(group.inputs.len()));
        for (store, group) in groups {
            if group.inputs.iter().any(fits) && take(&mut self.held, &group.inputs, outgrown, store.root())? {
                self.whole.push((store.clone(), group.clone()));
            }
        }
        Ok(())
    }

    fn select_live(&mut self, stores: &[Holdings]) {
        let mut seen = SeenRows::default();
        self.held.iter().for_each(|hash| seen.add_input(hash.clone()));
        // What a thinned store lacks can lie in many short ranges, so the store with the most rows goes first.
        let mut by_rows = Vec::from_iter(stores);
        by_rows.sort_by_key(|it| Reverse(it.live_events.iter().map(|piece| piece.rows).fold(0, u64::saturating_add)));
        for Holdings { snapshot, live_events, .. } in by_rows {
            self.live_events.push((snapshot.clone(), new_rows(&mut seen, events::TABLE, live_events)));
        }
        let mut by_table = HashMap::<&str, SeenRows>::new();
        for Holdings { snapshot, live_derived, .. } in stores {
            for groups in live_derived.chunk_by(|a, b| a.table == b.table) {
                let (table, pieces) = (groups[0].table.as_str(), groups.iter().flat_map(|group| &group.pieces));
                self.live_derived.push((snapshot.clone(), new_rows(by_table.entry(table).or_default(), table, pieces)));
            }
        }
    }

    /// Whether the input with this hash is read from a store, and so not from a file.
    pub fn holds(&self, hash: &str) -> bool {
        self.held.contains(hash)
    }

    /// Whether the stored derived rows that are read cover the input with this hash.
    pub fn is_summed(&self, hash: &str) -> bool {
        self.summed_hashes.contains(hash)
    }

    /// The inputs that are read, in either way.
    pub fn inputs(&self) -> impl Iterator<Item = &InputInfo> {
        let whole = self.whole.iter().flat_map(|(_, group)| &group.inputs).filter(|it| !self.is_summed(&it.hash));
        whole.chain(self.summed.iter().flat_map(|(_, summed)| &summed.inputs))
    }

    /// For each job whose inputs are summarized, a store that keeps it so.
    pub fn summed_jobs(&self) -> HashMap<JobId, &Path> {
        let jobs =
            self.summed.iter().flat_map(|(store, summed)| summed.jobs().into_iter().map(|job| (job, store.root())));
        jobs.collect()
    }

    /// Refuses whole events that would be passed over, as their job is read from another store's derived rows.
    pub(super) fn check_one_way(&self, recorded: &BTreeSet<JobId>) -> Result<()> {
        for (store, group) in &self.whole {
            let others = group.inputs.iter().filter(|input| !self.is_summed(&input.hash));
            let mut jobs = others.flat_map(|input| &input.captures).map(Capture::id);
            if let Some(job) = jobs.find(|job| recorded.contains(job) && !store.recorded_jobs().contains(job)) {
                let cause = format!("another store keeps its job `{job}` as summaries; keep it one way in both");
                return Err(Error::input(store.root(), cause));
            }
        }
        Ok(())
    }

    /// The jobs whose derived rows are read as they are stored, in the stores that `count`.
    pub(super) fn recorded_jobs(&self, count: impl Fn(&Snapshot) -> bool) -> BTreeSet<JobId> {
        self.derived().filter(|(store, _)| count(store)).flat_map(|(_, group)| holdings::jobs(&group.pieces)).collect()
    }

    /// The pieces of `table` that are read, which is `events` or a derived one.
    pub(super) fn pieces<'a>(&'a self, table: &'a str) -> impl Iterator<Item = (&'a Snapshot, &'a DataFile)> {
        let kept = self.summed.iter().flat_map(|(store, summed)| summed.events.iter().map(move |group| (store, group)));
        let events = by_group(&self.whole).chain(kept).chain(by_group(&self.live_events));
        let groups = events.chain(self.derived()).filter(move |(_, group)| group.table == table);
        groups.flat_map(|(store, group)| group.pieces.iter().map(move |piece| (&**store, piece)))
    }

    fn derived(&self) -> impl Iterator<Item = (&Arc<Snapshot>, &Group)> {
        let summed = self.summed.iter().flat_map(|(store, summed)| summed.derived.iter().map(move |it| (store, it)));
        summed.chain(by_group(&self.live_derived))
    }
}

fn by_group(groups: &[In<Group>]) -> impl Iterator<Item = (&Arc<Snapshot>, &Group)> {
    groups.iter().map(|(store, group)| (store, group))
}

/// Those rows of `pieces` that have not been `seen`.
pub(super) fn new_rows<'a>(seen: &mut SeenRows, table: &str, pieces: impl IntoIterator<Item = &'a DataFile>) -> Group {
    Group { table: table.into(), inputs: Vec::new(), pieces: pieces.into_iter().flat_map(|it| seen.add(it)).collect() }
}

/// Adds `inputs` to those `taken`, unless they are all there or outgrown. Their rows cannot be divided.
fn take(taken: &mut HashSet<String>, inputs: &[InputInfo], outgrown: &HashSet<String>, store: &Path) -> Result<bool> {
    let is_elsewhere = |input: &&InputInfo| taken.contains(&input.hash) || outgrown.contains(&input.hash);
    match inputs.iter().partition::<Vec<_>, _>(is_elsewhere) {
        (_, own) if own.is_empty() => Ok(false),
        (elsewhere, own) if !elsewhere.is_empty() => Err(indivisible(store, elsewhere[0], own[0])),
        _ => {
            taken.extend(inputs.iter().map(|input| input.hash.clone()));
            Ok(true)
        }
    }
}

pub(super) fn indivisible(store: &Path, elsewhere: &InputInfo, own: &InputInfo) -> Error {
    let cause = format!(
        "its rows of {} are given again elsewhere, and cannot be parted from those of {}; give that input too",
        elsewhere.name, own.name
    );
    Error::input(store, cause)
}
