//! Merges a store's small files, and deletes old raw events where it is asked to.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use arrow::array::RecordBatch;
use lagline_core::{Context, Error, Filter, Message, Result, Scan, SourceFactory, blocking, events};
use lagline_jobs::{self as jobs, JobId};

use super::reducer::{DerivedPlan, Reducer};
use super::retention::{Retention, Thinned};
use crate::log::{DataFile, Snapshot};
use crate::read::Store;
use crate::write::{Editor, SMALL_FILE_BYTES, by_size};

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

/// A compaction under way. It is safe beside readers and writers, and may be dropped at any point.
pub struct Compaction {
    /// The store as it was when the compaction began.
    before: Snapshot,
    /// Absent in a dry run.
    editor: Option<Editor>,
    is_in_use: Box<dyn Fn(&DataFile) -> bool + Send>,
    retention: Retention,
    done: Compacted,
    context: Context,
}

impl Compaction {
    /// Begins to compact the store at `folder`. A dry run changes nothing, and only says what would be done.
    pub async fn open(folder: PathBuf, is_dry_run: bool, context: Context) -> Result<Self> {
        blocking::unblock(move || {
            // This comes first, since an editor makes a store where there is none.
            let mut before = Snapshot::read(&folder)?;
            let editor = (!is_dry_run).then(|| Editor::open(&folder, &context)).transpose()?;
            before.catch_up()?;
            let is_in_use = Box::new(before.is_in_use()?);
            let done = Compacted { files_before: file_count(&before), ..Compacted::default() };
            Ok(Self { before, editor, is_in_use, retention: Retention::default(), done, context })
        })
        .await
    }

    /// Deletes raw events, except those of each job's last `keep_steps` steps and those near its `marked` steps.
    ///
    /// `marked` is given a job and its last step. A job's `tables` are stored before it loses events, and the first of
    /// them shows whether they have been.
    pub async fn thin(
        mut self,
        keep_steps: u64,
        marked: impl Fn(&JobId, Option<i64>) -> Vec<i64> + Send + 'static,
        only_job: Option<String>,
        tables: Vec<DerivedPlan>,
    ) -> Result<Self> {
        let table = tables.first().ok_or_else(|| Error::config("events can be deleted only for a derived table"))?.0;
        let plan = move || {
            self.retention = Retention::new(&self.before, keep_steps, marked)?;
            Ok((self.plan(only_job, table), self))
        };
        let (unrecorded, mut work) = blocking::unblock(plan).await?;
        for job in unrecorded {
            work = work.summarize(job, tables.clone()).await?;
        }
        blocking::unblock_on(work, Self::delete).await
    }

    /// Merges the small files, and ends the compaction.
    pub async fn finish(self) -> Result<Compacted> {
        blocking::unblock_on(self, Self::merge).await.map(|work| work.done)
    }

    /// Returns the jobs that have to be summarized before they lose events.
    fn plan(&mut self, only_job: Option<String>, table: &str) -> Vec<JobId> {
        let is_other = |job: &&JobId| only_job.as_ref().is_some_and(|wanted| !job.is_called(wanted));
        self.retention.jobs().iter().filter(is_other).for_each(|job| self.retention.spare(job));
        let mut in_use = self.before.files(events::TABLE);
        in_use.retain(|file| (self.is_in_use)(file));
        let jobs = self.retention.jobs().into_iter();
        let (busy, idle): (Vec<_>, Vec<_>) = jobs.partition(|job| in_use.iter().any(|file| file.has_job(job)));
        let recorded = self.before.recorded_jobs();
        let (mut summarized, unrecorded): (Vec<_>, _) = idle.into_iter().partition(|job| recorded.contains(job));
        summarized.retain(|job| !is_wholly_summarized(job, table, &self.before));
        summarized.iter().for_each(|job| self.retention.spare(job));
        self.done.partly_summed_jobs = summarized.iter().map(JobId::to_string).collect();
        busy.into_iter().for_each(|job| self.spare(job));
        unrecorded
    }

    fn spare(&mut self, job: JobId) {
        self.retention.spare(&job);
        self.done.busy_jobs.push(job.to_string());
    }

    /// Stores the derived tables of `job`, unless its events have changed since the compaction began.
    async fn summarize(mut self, job: JobId, tables: Vec<DerivedPlan>) -> Result<Self> {
        let Some(editor) = self.editor.take() else { return Ok(self) };
        let context = self.context.clone();
        let mut reducer = blocking::unblock(move || Reducer::new(editor, &tables, context)).await?;
        let mut source = Store::new(self.before.root()).build(&self.context)?;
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
            reducer = blocking::unblock_on(reducer, take).await?;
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
        blocking::unblock_on(self, commit).await
    }

    fn delete(&mut self) -> Result<()> {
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
            groups.extend(small_groups(snapshot, table, can_wait).into_iter().map(|it| (table.to_owned(), it)));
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

/// Whether the stored `table` of a recorded job covers all its events. An input ingested beside a recording is not.
fn is_wholly_summarized(job: &JobId, table: &str, snapshot: &Snapshot) -> bool {
    let has_inputs =
        snapshot.pieces(events::TABLE).iter().any(|piece| piece.row_numbers.is_none() && piece.has_job(job));
    snapshot.files(table).iter().any(|file| file.has_job(job)) && (snapshot.is_summarized(job) || !has_inputs)
}

fn pieces_of(job: &JobId, snapshot: &Snapshot) -> BTreeSet<String> {
    let pieces = snapshot.pieces(events::TABLE).into_iter();
    pieces.filter(|piece| piece.has_job(job)).map(|piece| piece.name.clone()).collect()
}

/// The groups of small files that are merged into one, each in the order of its rows.
fn small_groups(snapshot: &Snapshot, table: &str, is_in_use: impl Fn(&DataFile) -> bool) -> Vec<Vec<DataFile>> {
    // The events of inputs are read by job and rank. All other rows have to stay in their order.
    let can_move =
        |file: &DataFile| table == events::TABLE && file.as_pieces().iter().all(|it| it.row_numbers.is_none());
    let is_small = |file: &DataFile| file.bytes < SMALL_FILE_BYTES;
    let mut files = snapshot.files(table);
    files.retain(|file| !is_in_use(file) && (is_small(file) || !can_move(file)));
    files.sort_by_cached_key(|file| file.jobs.first().filter(|_| can_move(file)).map(|span| (&span.job, span.ranks)));

    let files = Vec::from_iter(files.into_iter().cloned());
    let runs = files.chunk_by(|a, b| is_small(a) && is_small(b) && can_move(a) == can_move(b));
    runs.flat_map(|run| by_size(run, SMALL_FILE_BYTES)).filter(|group| group.len() > 1).map(Vec::from).collect()
}
