//! `lagline compact`

use std::path::PathBuf;

use lagline_diagnosis::text::counted;

use super::app::App;
use super::console::printable;
use crate::Result;
use crate::jobs::JobId;
use crate::upkeep::{self, Compacted, Thinned};

/// More runs of kept steps than this are only counted.
const RUNS_NAMED: usize = 6;

/// Merge a store's small files, and if asked, delete old raw events
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  lagline compact runs
  lagline compact runs --keep-steps 100 --dry-run")]
pub(super) struct Compact {
    /// The store's folder
    #[arg(value_name = "STORE")]
    store: PathBuf,
    /// Delete raw events, but not those of each job's last N steps or around its findings. Its diagnosis stays the same
    #[arg(long, value_name = "N")]
    keep_steps: Option<u64>,
    /// Delete the events only of the job of this name, or with NAME#N of one run of it
    #[arg(long, value_name = "NAME", requires = "keep_steps")]
    only_job: Option<String>,
    /// Say what would be done, and change nothing
    #[arg(long)]
    dry_run: bool,
}

impl Compact {
    pub(super) async fn run(self, app: &App) -> Result<()> {
        let compact = upkeep::Compact::new(&self.store).dry_run(self.dry_run);
        let compact = self.keep_steps.into_iter().fold(compact, upkeep::Compact::keep_steps);
        let compact = self.only_job.iter().fold(compact, upkeep::Compact::only_job);
        let done = app.until_interrupt(compact.run(app.settings.clone())).await?;
        app.console.print(self.report(&done).join("\n") + "\n")
    }

    fn report(&self, done: &Compacted) -> Vec<String> {
        let deleted = if self.dry_run { "Would delete" } else { "Deleted" };
        let thinned = |job: &Thinned| {
            let id = JobId::new(&job.job, job.job_run).to_string();
            let (events, name) = (counted(job.deleted_events, "event"), printable(&id));
            format!("{deleted} {events} of {name}, keeping {}.", kept(&job.kept_steps))
        };
        let mut lines: Vec<String> = done.thinned.iter().map(thinned).collect();
        lines.extend(done.busy_jobs.iter().map(|job| format!("Left {} alone: it is being written.", printable(job))));
        let partly =
            |job: &String| format!("Left {} alone: its stored summaries leave out some events.", printable(job));
        lines.extend(done.partly_summed_jobs.iter().map(partly));
        if self.keep_steps.is_some() && lines.is_empty() {
            lines.push("No events to delete.".into());
        }
        let (store, before) =
            (printable(&self.store.to_string_lossy()).to_string(), counted(done.files_before, "file"));
        lines.push(match self.dry_run {
            true => format!("{store} has {before}, and merging would leave {}.", done.files_after),
            false => format!("{store} had {before}, and has {}.", done.files_after),
        });
        lines
    }
}

fn kept(runs: &[(i64, i64)]) -> String {
    let name = |(first, last): &(i64, i64)| if first == last { first.to_string() } else { format!("{first}-{last}") };
    match runs.len() {
        0 => "no step".into(),
        1..=RUNS_NAMED => format!("steps {}", runs.iter().map(name).collect::<Vec<_>>().join(", ")),
        count => format!("{count} runs of steps"),
    }
}
