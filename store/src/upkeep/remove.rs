//! Removes jobs from a store.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use lagline_core::{Context, Error, Result, Settings, blocking};
use lagline_jobs::{self as jobs, JobId};

use crate::log::Snapshot;
use crate::write::Editor;

/// A job that [`remove_job`] has removed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Removed {
    /// Its name.
    pub job: String,
    /// Which run of that name it was, from 1.
    pub job_run: i64,
}

/// Removes a job's rows from all tables of the store at `folder` in one commit, as `lagline remove` does.
///
/// `job` is a name, which means all its runs, or one run such as `train#2`. Its inputs can be ingested again afterwards.
pub async fn remove_job(
    folder: impl Into<PathBuf>,
    job: impl Into<String>,
    settings: Settings,
) -> Result<Vec<Removed>> {
    let (folder, job, context) = (folder.into(), job.into(), Context::new(settings));
    let removed = blocking::unblock(move || remove(&folder, &job, &context)).await?;
    Ok(removed.into_iter().map(|JobId { name, run }| Removed { job: name, job_run: run }).collect())
}

fn remove(folder: &Path, wanted: &str, context: &Context) -> Result<BTreeSet<JobId>> {
    // This comes first, since an editor makes a store where there is none.
    let chosen = jobs::choose(Snapshot::read(folder)?.jobs(), wanted).map_err(|cause| Error::input(folder, cause))?;
    Editor::open(folder, context)?.remove(&chosen).map(|()| chosen)
}
