//! `lagline remove`

use std::path::PathBuf;

use super::app::App;
use super::console::printable;
use crate::Result;
use crate::jobs::JobId;
use crate::upkeep::{self, Removed};

/// Delete a job from a store
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  lagline remove runs train
  lagline remove runs 'train#2'")]
pub(super) struct Remove {
    /// The store's folder
    #[arg(value_name = "STORE")]
    store: PathBuf,
    /// The job's name, which means all its runs, or NAME#N for one of them
    #[arg(value_name = "JOB")]
    job: String,
}

impl Remove {
    pub(super) async fn run(self, app: &App) -> Result<()> {
        let removed = app.until_interrupt(upkeep::remove_job(&self.store, &self.job, app.settings.clone())).await?;
        let store = self.store.to_string_lossy();
        let line = |Removed { job, job_run, .. }| {
            let job = if job == self.job { JobId::new(job, job_run).to_string() } else { self.job.clone() };
            format!("Removed {} from {}.\n", printable(&job), printable(&store))
        };
        app.console.print(String::from_iter(removed.into_iter().map(line)))
    }
}
