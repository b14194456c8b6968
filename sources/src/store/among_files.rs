//! The stores among the paths of the `files` source. They are read before its files.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use lagline_core::jobs::JobId;
use lagline_core::store::{ALREADY_STORED, DataFile, Snapshot};
use lagline_core::{Capture, Error, InputRecord, Message, Notice, NoticeKind, Result, events};

use super::plan::{self, Turn};
use super::reader::Reader;
use crate::files::format::Task;
use crate::ordered::Put;
use crate::threaded::Request;

#[derive(Default)]
pub(crate) struct Stores(Vec<Arc<Snapshot>>);

impl Stores {
    pub(crate) fn add(&mut self, root: &Path) -> Result<()> {
        self.0.push(Arc::new(Snapshot::read(root)?));
        Ok(())
    }

    pub(crate) fn snapshots(&self) -> &[Arc<Snapshot>] {
        &self.0
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// What they were made from, so that the files beside them are not read twice, and join their jobs.
    pub(crate) fn inputs(&self) -> Vec<InputRecord> {
        self.0.iter().flat_map(|snapshot| snapshot.inputs(events::TABLE)).collect()
    }

    /// The inputs that they keep only the summaries of.
    pub(crate) fn summarized_inputs(&self) -> Vec<InputRecord> {
        self.0.iter().flat_map(|snapshot| snapshot.summarized_inputs()).collect()
    }

    /// Refuses a file beside them whose job is read from their summaries, as its events would be passed over.
    pub(crate) fn check_joinable(&self, job: &JobId, file: &Path) -> Result<()> {
        let Some(store) = self.0.iter().find(|store| store.is_summarized(job)) else { return Ok(()) };
        let root = store.root().display();
        Err(Error::input(
            file,
            format!("{root} keeps its job `{job}` as summaries; add it with ingest --summaries-only"),
        ))
    }

    /// Each input once, however many of them hold it, and none that has grown since or whose hash is in `except`.
    fn distinct(&self, except: &HashSet<String>) -> Vec<(&Snapshot, InputRecord, Vec<&DataFile>)> {
        let mut seen = except.clone();
        seen.extend(self.inputs().into_iter().filter_map(|input| input.replaces));
        let mut inputs = Vec::new();
        for snapshot in &self.0 {
            let by_input = snapshot.files_by_input(events::TABLE).into_iter();
            let new = by_input.filter(|(input, _)| seen.insert(input.hash.clone()));
            inputs.extend(new.map(|(input, files)| (&**snapshot, input, files)));
        }
        inputs
    }

    /// Reads them as one store. If other inputs follow, nothing is complete yet.
    pub(crate) fn read(
        &self,
        task: &Task,
        schema: &SchemaRef,
        except: &HashSet<String>,
        is_all: bool,
        put: Put<'_, Message>,
    ) -> Result<()> {
        let inputs = self.distinct(except).into_iter();
        let files = inputs.flat_map(|(store, _, files)| files.into_iter().map(move |file| (store, file)));
        let mut turns = plan::turns(files, events::TABLE, &task.scan, task.options.job.as_deref());
        if !is_all {
            turns.iter_mut().for_each(|turn| turn.after.clear());
        }
        read(turns, task, schema, put)
    }

    /// Reads them for another store, with the records of their own inputs, and without those it `holds`.
    pub(crate) fn copy(
        &self,
        task: &Task,
        schema: &SchemaRef,
        except: &HashSet<String>,
        holds: impl Fn(&str) -> bool,
        put: Put<'_, Message>,
    ) -> Result<()> {
        let has_more = |snapshot: &Snapshot| {
            let held: HashSet<_> = snapshot
                .summarized_inputs()
                .into_iter()
                .filter(|it| holds(&it.hash))
                .flat_map(|it| it.captures)
                .map(|it| it.id())
                .collect();
            snapshot.recorded_jobs().iter().any(|job| !held.contains(job))
        };
        for snapshot in self.0.iter().filter(|snapshot| has_more(snapshot)) {
            let reason = "the activity, summaries and alerts of its recorded jobs; to keep them, copy the folder";
            task.context.report(Notice::new(NoticeKind::Dropped, reason).in_file(snapshot.root()));
        }
        let mut turns = Vec::new();
        for (snapshot, input, files) in self.distinct(except) {
            if holds(&input.hash) {
                task.context.report(Notice::new(NoticeKind::Skipped, ALREADY_STORED).in_file(&input.name));
                continue;
            }
            // What retention has left of an input must not pass for the whole of it.
            if let Some(job) = input.captures.iter().map(Capture::id).find(|job| snapshot.is_summarized(job)) {
                let cause = format!("it keeps only some events of job `{job}`; copy the folder, or ingest the inputs");
                return Err(Error::input(snapshot.root(), cause));
            }
            turns.extend(files.into_iter().map(|file| Turn::new(snapshot, file)));
            let checkpoint = Message::Checkpoint(with_job(input, task.options.job.as_ref()));
            turns.last_mut().into_iter().for_each(|last| last.after.push(checkpoint.clone()));
        }
        read(turns, task, schema, put)
    }
}

fn read(turns: Vec<Turn<'_>>, task: &Task, schema: &SchemaRef, put: Put<'_, Message>) -> Result<()> {
    let request = Request { scan: task.scan.clone(), schema: schema.clone(), context: task.context.clone() };
    Reader { table: events::TABLE, request: &request, job: task.options.job.as_deref() }.read(turns, put)
}

fn with_job(mut input: InputRecord, job: Option<&String>) -> InputRecord {
    if let Some(job) = job {
        input.captures.iter_mut().for_each(|capture| capture.job.clone_from(job));
    }
    input
}
