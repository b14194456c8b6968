//! Keeps a store small: only the summaries of inputs, fewer files, and raw events only where they matter.
//!
//! ```
//! use lagline::upkeep::{self, Compact};
//! use lagline::{Settings, sources::Files};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # let store = folder.path();
//! let traces = Files::new(["examples/gloo-job/traces"]);
//! let ingested = upkeep::ingest_summaries(traces, store, Settings::default()).await?;
//! assert!(ingested.inputs > 1);
//!
//! let compacted = Compact::new(store).run(Settings::default()).await?;
//! assert_eq!(compacted.files_after, 2, "one of `activity`, and one of `summaries`");
//! # Ok(()) }
//! ```

use std::path::PathBuf;

pub use lagline_store::upkeep::{Compacted, Ingested, Removed, Thinned, remove_job};
use lagline_store::upkeep::{Compaction, DerivedPlan, ingest};

use crate::diagnosis::{Activity, Diagnose, Finding};
use crate::jobs::JobId;
use crate::operators::Summarize;
use crate::sources::Files;
use crate::{Context, Error, OperatorFactory, Pipeline, Result, Settings, SourceFactory, events};

/// Adds the `activity` and `summaries` of `files` to the store at `folder`, as `lagline ingest --summaries-only` does.
///
/// Each input is stored once. If the future is dropped, what was committed stays, and another call adds the rest.
pub async fn ingest_summaries(files: Files, folder: impl Into<PathBuf>, settings: Settings) -> Result<Ingested> {
    if files.follow {
        return Err(Error::config("summaries are made of whole inputs, so they cannot be followed"));
    }
    let (tables, files) = (stored_tables(&settings)?, files.with_extensions(&settings.extensions));
    let context = Context::new(settings);
    ingest(files.build(&context)?, folder.into(), tables, context).await
}

/// The compaction of a store, as `lagline compact` does it. It is safe beside readers and writers, and may be killed.
#[derive(Clone, Debug)]
#[must_use]
pub struct Compact {
    folder: PathBuf,
    keep_steps: Option<u64>,
    only_job: Option<String>,
    is_dry_run: bool,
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
        let Self { folder, keep_steps, only_job, is_dry_run } = self;
        let mut compaction = Compaction::open(folder.clone(), is_dry_run, Context::new(settings.clone())).await?;
        if let Some(steps) = keep_steps {
            let (tables, mut pipeline) = (stored_tables(&settings)?, Pipeline::with_settings(settings));
            let stored = pipeline.source("store", only_job.iter().fold(Files::new([folder]), Files::only_job))?;
            let findings = Diagnose::default().report(pipeline, stored).await?.findings;
            let marked = move |job: &JobId, last_step| {
                findings.iter().filter(|finding| finding.job_id() == *job).flat_map(|it| marks(it, last_step)).collect()
            };
            compaction = compaction.thin(steps, marked, only_job, tables).await?;
        }
        compaction.finish().await
    }
}

/// The tables that stand in for a job's events.
fn stored_tables(settings: &Settings) -> Result<Vec<DerivedPlan>> {
    let activity = Activity::default().whole_ranks(true).with_extensions(&settings.extensions);
    let summarize = Summarize::default().window(Summarize::STORED_WINDOW);
    Ok(vec![
        (Activity::NAME, activity.plan(&events::schema())?),
        (Summarize::TABLE, summarize.plan(&events::schema())?),
    ])
}

/// The step where a finding began, each step of a rare one, and the step where it ended or the job hung or crashed.
fn marks(finding: &Finding, last_step: Option<i64>) -> Vec<i64> {
    let end = if finding.cause.ends_job() { last_step } else { finding.last_step.filter(|end| Some(*end) < last_step) };
    finding.steps.iter().copied().chain(finding.first_step).chain(end).collect()
}
