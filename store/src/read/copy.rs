//! Copies stores into a store: only the rows that it lacks, with their inputs and writers.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use lagline_core::blocking::{Put, Request};
use lagline_core::{Context, Error, Message, Notice, NoticeKind, Result, events};
use lagline_jobs::Capture;

use super::catalog::{Catalog, ReadKeys};
use super::choice::JobChoice;
use super::holdings::{self, Summarized};
use super::plan::FileRead;
use super::reader::Reader;
use super::selection::{Selection, indivisible, new_rows};
use crate::input::{ALREADY_STORED, InputInfo};
use crate::log::{DataFile, Group, Import, SeenRows, Snapshot, Target};

/// The sink that is copied into, with the inputs that it holds.
pub struct Destination<'a> {
    /// The inputs that it holds.
    pub inputs: &'a [InputInfo],
    by_hash: HashMap<&'a str, usize>,
    /// The inputs from this place on are left out. Those before it are wanted by others.
    skip_from: usize,
    /// Whether nobody else reads the source.
    is_alone: bool,
    /// Set if it is a store, which can import rows.
    target: Option<&'a Target>,
    /// That store.
    catalog: Catalog,
}

impl<'a> Destination<'a> {
    /// A sink with these `inputs`. Those from `skip_from` on are left out. It `is_alone` if nobody else reads the source.
    pub fn new(inputs: &'a [InputInfo], skip_from: usize, is_alone: bool, target: Option<&'a Target>) -> Result<Self> {
        let snapshot = target.map(|target| Snapshot::read(&target.root).map(Arc::new)).transpose()?;
        let by_hash = inputs.iter().enumerate().map(|(place, input)| (input.hash.as_str(), place)).collect();
        Ok(Self { inputs, by_hash, skip_from, is_alone, target, catalog: Catalog::new(snapshot.as_slice()) })
    }

    /// Its input with this hash.
    pub fn find(&self, hash: &str) -> Option<&'a InputInfo> {
        self.by_hash.get(hash).map(|place| &self.inputs[*place])
    }

    /// Whether the input with this hash is left out, given that it [is held](Self::holder).
    pub fn skips(&self, hash: &str) -> bool {
        self.by_hash.get(hash).map_or(self.is_alone, |place| *place >= self.skip_from)
    }

    /// Its record of `input`, or of a later version of that.
    pub fn holder(&self, input: &InputInfo, keys: ReadKeys<'_>, context: &Context) -> Result<Option<&InputInfo>> {
        match self.find(&input.hash) {
            Some(record) => Ok(Some(record)),
            None => self.catalog.later_version(input, keys, context),
        }
    }

    pub(super) fn snapshot(&self) -> Option<&Arc<Snapshot>> {
        self.catalog.stores.first().map(|store| &store.snapshot)
    }
}

/// The reads and checkpoints that copy a selection.
pub(super) struct Copier<'a> {
    destination: &'a Destination<'a>,
    request: &'a Request,
    choice: &'a JobChoice,
    /// For each input that the destination has a later version of, that version.
    later: HashMap<&'a str, &'a InputInfo>,
    /// For each input that the destination has an earlier version of, the hash of that version.
    earlier: HashMap<&'a str, &'a str>,
}

impl<'a> Copier<'a> {
    pub(super) fn new(
        from: &'a Catalog,
        destination: &'a Destination<'a>,
        request: &'a Request,
        choice: &'a JobChoice,
    ) -> Result<Self> {
        let later = from.outgrown_in(&destination.catalog, &request.context)?.into_iter();
        let earlier = destination.catalog.outgrown_in(from, &request.context)?.into_iter();
        let later = later.map(|(earlier, later)| (earlier.hash.as_str(), later)).collect();
        let earlier = earlier.map(|(earlier, later)| (later.hash.as_str(), earlier.hash.as_str())).collect();
        Ok(Self { destination, request, choice, later, earlier })
    }

    /// Derived rows go first, so that an interrupted copy never shows a job's retained events as complete.
    pub(super) fn copy(&self, from: &Catalog, selection: &Selection, put: Put<'_, Message>) -> Result<()> {
        if self.destination.target.is_none() {
            self.check_needs_no_import(selection)?;
        } else {
            for (store, group) in &selection.live_derived {
                self.import_new_rows(store, group, put)?;
            }
            for (store, summed) in &selection.summed {
                self.import_summed(store, summed, put)?;
            }
            from.stores.iter().try_for_each(|store| self.import_other_tables(&store.snapshot, put))?;
        }
        let imports_events = self.destination.target.is_some_and(|target| target.keeps_events);
        let mut reads = Vec::new();
        for (store, group) in &selection.whole {
            match &group.inputs[..] {
                [_, _, ..] if imports_events => self.import_inputs(store, &group.inputs, vec![group.clone()], put)?,
                inputs => reads.extend(self.reads(store, inputs, &group.pieces)?),
            }
        }
        let recorded = selection.recorded_jobs(|_| true);
        for (store, group) in &selection.live_events {
            if imports_events {
                self.import_new_rows(store, group, put)?;
                continue;
            }
            for pieces in group.pieces.chunk_by(|a, b| a.name == b.name) {
                // The derived rows of these jobs have been imported, and are not to be made again.
                if self.destination.target.is_none() || !holdings::jobs(pieces).any(|job| recorded.contains(&job)) {
                    reads.extend(self.reads(store, &[as_input(&pieces[0])], pieces)?);
                }
            }
        }
        self.read(reads, put)
    }

    /// A sink that is no store, or has other sources too, can be given only events.
    fn check_needs_no_import(&self, selection: &Selection) -> Result<()> {
        let lacks =
            |summed: &Summarized| summed.inputs.iter().any(|input| self.destination.find(&input.hash).is_none());
        let summed = selection.summed.iter().filter(|(_, summed)| lacks(summed));
        let summed = summed.flat_map(|(store, summed)| summed.derived.iter().map(move |group| (store, group)));
        let mut derived = summed.chain(selection.live_derived.iter().map(|(store, group)| (store, group)));
        let Some((store, job)) = derived.find_map(|(store, it)| Some((store, holdings::jobs(&it.pieces).next()?)))
        else {
            return Ok(());
        };
        let cause =
            format!("it keeps only some events of job `{job}`; copy it with a store that reads no other source");
        Err(Error::input(store.root(), cause))
    }

    /// The reads for the events of `inputs`, which end with their checkpoints.
    fn reads<'b>(
        &self,
        store: &'b Snapshot,
        inputs: &[InputInfo],
        pieces: &'b [DataFile],
    ) -> Result<Vec<FileRead<'b>>> {
        if self.is_left_out(store, inputs)? {
            return Ok(Vec::new());
        }
        let mut reads = Vec::from_iter(pieces.iter().map(|piece| FileRead::new(store, piece)));
        if let Some(last) = reads.last_mut() {
            last.after.extend(inputs.iter().map(|input| Message::Checkpoint(self.record(input).into_checkpoint())));
        }
        Ok(reads)
    }

    /// Whether `inputs` are of other jobs, or the destination holds them and nobody else wants them.
    fn is_left_out(&self, store: &Snapshot, inputs: &[InputInfo]) -> Result<bool> {
        if !self.choice.stores(store.root(), inputs.iter().flat_map(|input| &input.captures))? {
            return Ok(true);
        }
        let is_held = |input: &&InputInfo| {
            self.destination.find(&input.hash).is_some() || self.later.contains_key(input.hash.as_str())
        };
        match inputs.iter().partition::<Vec<_>, _>(is_held) {
            (held, _) if held.is_empty() => Ok(false),
            (held, new) if !new.is_empty() => Err(indivisible(store.root(), held[0], new[0])),
            (held, _) if held.iter().all(|input| self.destination.skips(&input.hash)) => {
                let notice = |input: &InputInfo| Notice::new(NoticeKind::Skipped, ALREADY_STORED).in_file(&input.name);
                held.into_iter().for_each(|input| self.request.context.report(notice(input)));
                Ok(true)
            }
            _ => Ok(false),
        }
    }

    /// The record of `input` for the destination. If that has a later version, its record makes it leave the rows out.
    fn record(&self, input: &InputInfo) -> InputInfo {
        let mut record = self.later.get(input.hash.as_str()).map_or(input, |later| *later).clone();
        let earlier = self.earlier.get(input.hash.as_str()).map(|hash| (*hash).to_owned());
        record.replaces = earlier.or(record.replaces.take_if(|hash| self.destination.find(hash).is_some()));
        if let Some(job) = &self.choice.job {
            record.captures.iter_mut().for_each(|capture| capture.job = job.into());
        }
        record
    }

    fn import_summed(&self, store: &Arc<Snapshot>, summed: &Summarized, put: Put<'_, Message>) -> Result<()> {
        let tables = BTreeSet::from_iter(summed.derived.iter().map(|group| &group.table));
        let joined = |table: &String| {
            let groups = summed.derived.iter().filter(|group| group.table == *table);
            let pieces = groups.flat_map(|group| group.pieces.iter().cloned()).collect();
            Group { table: table.clone(), inputs: summed.inputs.clone(), pieces }
        };
        let events = summed.events.iter().filter(|_| self.destination.target.is_some_and(|it| it.keeps_events));
        self.import_inputs(store, &summed.inputs, tables.into_iter().map(joined).chain(events.cloned()).collect(), put)
    }

    fn import_inputs(
        &self,
        store: &Arc<Snapshot>,
        inputs: &[InputInfo],
        mut groups: Vec<Group>,
        put: Put<'_, Message>,
    ) -> Result<()> {
        if self.is_left_out(store, inputs)? {
            return Ok(());
        }
        groups.iter_mut().flat_map(|group| &mut group.inputs).for_each(|input| *input = self.record(input));
        self.import(store, groups, put)
    }

    fn import_new_rows(&self, store: &Arc<Snapshot>, group: &Group, put: Put<'_, Message>) -> Result<()> {
        let own = self.destination.snapshot().filter(|_| self.destination.is_alone);
        let mut seen = own.map(|own| SeenRows::of(own, &group.table)).unwrap_or_default();
        self.import(store, vec![new_rows(&mut seen, &group.table, &group.pieces)], put)
    }

    /// The tables that pipelines have added. The destination leaves out what it has of them.
    fn import_other_tables(&self, store: &Arc<Snapshot>, put: Put<'_, Message>) -> Result<()> {
        for table in store.tables().filter(|table| *table != events::TABLE && !store.is_derived(table)) {
            let stored = self.destination.snapshot().map(|own| own.inputs(table)).unwrap_or_default();
            let stored = BTreeSet::from_iter(stored.iter().map(|input| &input.hash));
            let (owned, live): (Vec<_>, Vec<_>) = store.groups(table).into_iter().partition(|it| !it.inputs.is_empty());
            for mut group in owned.into_iter().filter(|group| !stored.contains(&group.inputs[0].hash)) {
                for input in &mut group.inputs {
                    input.replaces = store.earlier_versions(table, &input.hash).find(|it| stored.contains(it)).cloned();
                }
                self.import(store, vec![group], put)?;
            }
            let pieces = live.into_iter().flat_map(|group| group.pieces).collect();
            self.import_new_rows(store, &Group { table: table.into(), inputs: Vec::new(), pieces }, put)?;
        }
        Ok(())
    }

    fn import(&self, store: &Arc<Snapshot>, groups: Vec<Group>, put: Put<'_, Message>) -> Result<()> {
        let jobs = BTreeSet::from_iter(groups.iter().flat_map(|group| holdings::jobs(&group.pieces)));
        let wanted =
            jobs.iter().filter(|job| self.request.scan.admits("job", &**self.choice.job.as_ref().unwrap_or(&job.name)));
        let wanted = wanted.filter(|job| self.choice.takes(job));
        let only_jobs = Some(BTreeSet::from_iter(wanted.cloned())).filter(|it| it.len() < jobs.len());
        if holdings::rows(&groups) == 0 || only_jobs.as_ref().is_some_and(BTreeSet::is_empty) {
            return Ok(());
        }
        let events = groups.iter().filter(|group| group.table == events::TABLE);
        let mut unsent_events = holdings::rows(events.clone());
        if !self.destination.is_alone {
            self.read(events.flat_map(|group| &group.pieces).map(|piece| FileRead::new(store, piece)).collect(), put)?;
            unsent_events = 0;
        }
        let import = Import { from: store.clone(), groups, only_jobs, job: self.choice.job.clone(), unsent_events };
        put(Message::Checkpoint(import.into_checkpoint()))
    }

    fn read(&self, reads: Vec<FileRead<'_>>, put: Put<'_, Message>) -> Result<()> {
        Reader { table: events::TABLE, request: self.request, job: self.choice.job.as_deref() }.read(reads, put)
    }
}

/// Presents a piece of live rows as an input, for a sink that tracks only inputs.
fn as_input(piece: &DataFile) -> InputInfo {
    let mut input = InputInfo::new(&piece.name, &piece.name, piece.bytes);
    for span in &piece.jobs {
        let mut capture = Capture::default();
        (capture.job, capture.ranks, capture.steps) = (span.job.clone().unwrap_or_default(), span.ranks, span.steps);
        capture.job_run = span.job_run;
        input.captures.push(capture);
    }
    input
}
