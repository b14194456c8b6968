//! Merges a store's small files, and deletes old raw events where it is asked to.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::reducer::Reducer;
use super::retention::{Retention, Thinned};
use super::{small_files, unblock};
use crate::arrow::array::RecordBatch;
use crate::diagnosis::{Diagnose, Finding};
use crate::jobs::{self, JobId};
use crate::sources::{Files, Store};
use crate::store::write::Editor;
use crate::store::{DataFile, Snapshot};
use crate::{Context, Filter, Message, Pipeline, Result, Scan, Settings, SourceFactory, events};

/// The compaction of a store, as `lagline compact` does it. It is safe beside readers and writers, and may be killed.
#[derive(Clone, Debug)]
#[must_use]
pub struct Compact {
    folder: PathBuf,
    keep_steps: Option<u64>,
    only_job: Option<String>,
    is_dry_run: bool,
}

/// What a compaction did, or in a dry run would do.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Compacted {
    /// The files of all tables before.
    pub files_before: u64,
    /// And after. A dry run counts only what merging would do.
    pub files_after: u64,
    /// The jobs that lost raw events.
    pub thinned: Vec<Thinned>,
    /// The jobs that kept all theirs, as a writer was adding to them.
    pub busy_jobs: Vec<String>,
    /// The jobs that kept all theirs, as their stored summaries leave some out.
    pub partly_summed_jobs: Vec<String>,
}

impl Compact {
    /// Merges the small files of the store at `folder`, and deletes no row.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), keep_steps: None, only_job: None, is_dry_run: false }
    }

    /// Also deletes raw events, but not those of each job's last `steps` steps, nor those around its findings.
    ///
    /// The job's `activity` and `summaries` are stored first, so its diagnosis stays the same.
    pub fn keep_steps(mut self, steps: u64) -> Self {
        self.keep_steps = Some(steps);
        self
    }

    /// Deletes the events only of the job of this name, or with `NAME#N` of one run of it.
    pub fn only_job(mut self, name: impl Into<String>) -> Self {
        self.only_job = Some(name.into());
        self
    }

    /// Only says what would be done.
    pub fn dry_run(mut self, is_dry_run: bool) -> Self {
        self.is_dry_run = is_dry_run;
        self
    }

    /// Does it. If the future is dropped, what was committed stays, and another run does the rest.
    pub async fn run(self, settings: Settings) -> Result<Compacted> {
        let context = Context::new(settings);
        let (_, mut work) =
            unblock((self.clone(), context.clone()), |(options, context)| Work::open(options, context)).await?;
        if let Some(steps) = self.keep_steps {
            let mut pipeline = Pipeline::with_settings(context.settings().clone());
            let only_job = self.only_job.clone();
            let stored = pipeline.source("store", only_job.iter().fold(Files::new([&self.folder]), Files::only_job))?;
            let findings = Diagnose::default().report(pipeline, stored).await?.findings;
            let unrecorded;
            (work, unrecorded) = unblock(work, move |work| work.plan(steps, &findings, only_job)).await?;
            for job in unrecorded {
                work = work.sum_up(job, &context).await?;
            }
            (work, _) = unblock(work, Work::thin).await?;
        }
        unblock(work, Work::merge).await.map(|(work, ())| work.done)
    }
}

struct Work {
    /// The store as it was before the diagnosis.
    before: Snapshot,
    /// Absent in a dry run.
    editor: Option<Editor>,
    is_in_use: Box<dyn Fn(&DataFile) -> bool + Send>,
    retention: Retention,
    done: Compacted,
}

impl Work {
    fn open(options: &Compact, context: &Context) -> Result<Self> {
        // This comes first, since an editor makes a store where there is none.
        let mut before = Snapshot::read(&options.folder)?;
        let editor = (!options.is_dry_run).then(|| Editor::open(&options.folder, context)).transpose()?;
        before.catch_up()?;
        let is_in_use = Box::new(before.is_in_use()?);
        let done = Compacted { files_before: file_count(&before), ..Compacted::default() };
        Ok(Self { before, editor, is_in_use, retention: Retention::default(), done })
    }

    /// Returns the jobs that have to be summed up before they lose events.
    fn plan(&mut self, steps: u64, findings: &[Finding], only_job: Option<String>) -> Result<Vec<JobId>> {
        self.retention = Retention::new(&self.before, steps, findings)?;
        let is_other = |job: &&JobId| only_job.as_ref().is_some_and(|wanted| !job.is_called(wanted));
        self.retention.jobs().iter().filter(is_other).for_each(|job| self.retention.spare(job));
        let mut in_use = self.before.files(events::TABLE);
        in_use.retain(|file| (self.is_in_use)(file));
        let jobs = self.retention.jobs().into_iter();
        let (busy, idle): (Vec<_>, Vec<_>) = jobs.partition(|job| in_use.iter().any(|file| file.has_job(job)));
        let recorded = self.before.recorded_jobs();
        let (mut summed, unrecorded): (Vec<_>, _) = idle.into_iter().partition(|job| recorded.contains(job));
        summed.retain(|job| !is_wholly_summed(job, &self.before));
        summed.iter().for_each(|job| self.retention.spare(job));
        self.done.partly_summed_jobs = summed.iter().map(JobId::to_string).collect();
        busy.into_iter().for_each(|job| self.spare(job));
        Ok(unrecorded)
    }

    fn spare(&mut self, job: JobId) {
        self.retention.spare(&job);
        self.done.busy_jobs.push(job.to_string());
    }

    /// Stores the derived tables of `job`, unless its events have changed since the diagnosis.
    async fn sum_up(mut self, job: JobId, context: &Context) -> Result<Self> {
        let Some(editor) = self.editor.take() else { return Ok(self) };
        let (_, mut reducer) = {
            let context = context.clone();
            unblock((), move |()| Reducer::new(editor, context)).await?
        };
        let mut source = Store::new(self.before.root()).build(context)?;
        source.narrow(&Scan::new(
            Some(reducer.columns.clone()),
            vec![Filter::OneOf("job".into(), vec![job.name.as_str().into()])],
        ));
        while let Some(message) = source.next().await? {
            let job = job.clone();
            let take = move |reducer: &mut Reducer| match message {
                Message::Batch(batch) => reducer.push(&jobs::filter(&batch, |own| *own == job)?),
                Message::Watermark(watermark) => reducer.advance(&watermark),
                _ => Ok(()),
            };
            (reducer, _) = unblock(reducer, take).await?;
        }
        let commit = move |work: &mut Self| {
            reducer.finish()?;
            let read = pieces_of(&job, &work.before);
            let is_current = |now: &Snapshot| pieces_of(&job, now) == read && !now.recorded_jobs().contains(&job);
            if !reducer.editor.commit_if(&mut reducer.drafts, &is_current)? {
                work.spare(job);
            }
            work.editor = Some(reducer.editor);
            Ok(())
        };
        unblock(self, commit).await.map(|(work, ())| work)
    }

    fn thin(&mut self) -> Result<()> {
        let mut deleted = BTreeMap::<JobId, u64>::new();
        let filter = |batch: &RecordBatch| self.retention.filter(batch);
        for file in self.before.files(events::TABLE).into_iter().filter(|file| !(self.is_in_use)(file)) {
            let losses = self.retention.losses(&self.before, file)?;
            let counts = match self.editor.as_mut().filter(|_| !losses.is_empty()) {
                Some(editor) => editor.rewrite(events::TABLE, std::slice::from_ref(file), Some(&filter))?,
                None => true,
            };
            losses.into_iter().filter(|_| counts).for_each(|(job, rows)| *deleted.entry(job).or_default() += rows);
        }
        self.done.thinned = deleted.into_iter().map(|(job, rows)| self.retention.describe(job, rows)).collect();
        Ok(())
    }

    fn merge(&mut self) -> Result<()> {
        let snapshot = self.editor.as_ref().map_or(&self.before, Editor::snapshot);
        let (is_in_use, mut groups) = (snapshot.is_in_use()?, Vec::new());
        let can_wait = |file: &DataFile| is_in_use(file) && !self.editor.as_ref().is_some_and(|it| it.has_made(file));
        for table in snapshot.tables() {
            groups.extend(small_files::groups(snapshot, table, can_wait).into_iter().map(|it| (table.to_owned(), it)));
        }
        self.done.files_after = match &mut self.editor {
            Some(editor) => {
                groups.iter().try_for_each(|(table, group)| editor.rewrite(table, group, None).map(drop))?;
                file_count(editor.snapshot())
            }
            None => self.done.files_before - groups.iter().map(|(_, group)| group.len() as u64 - 1).sum::<u64>(),
        };
        Ok(())
    }
}

fn file_count(snapshot: &Snapshot) -> u64 {
    snapshot.tables().map(|table| snapshot.files(table).len() as u64).sum()
}

/// Whether the stored `activity` of a recorded job covers all its events. An input ingested beside a recording is not.
fn is_wholly_summed(job: &JobId, snapshot: &Snapshot) -> bool {
    let has_inputs = snapshot.pieces(events::TABLE).iter().any(|piece| piece.stretch.is_none() && piece.has_job(job));
    snapshot.files("activity").iter().any(|file| file.has_job(job)) && (snapshot.is_summarized(job) || !has_inputs)
}

fn pieces_of(job: &JobId, snapshot: &Snapshot) -> BTreeSet<String> {
    let pieces = snapshot.pieces(events::TABLE).into_iter();
    pieces.filter(|piece| piece.has_job(job)).map(|piece| piece.name.clone()).collect()
}
