//! `lagline ingest`

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use super::app::App;
use super::console::{counted, printable};
use super::inputs::Inputs;
use crate::sinks::Store;
use crate::store::{self, Snapshot};
use crate::{Error, Monitor, Result, events};

/// Add traces, logs or tables to a store, each input once
#[derive(Debug, clap::Args)]
#[command(mut_arg("paths", |paths| paths.required(true)))]
pub(super) struct Ingest {
    #[command(flatten)]
    inputs: Inputs,
    /// The store's folder. It is created if it is missing or empty
    #[arg(long, value_name = "DIR")]
    store: PathBuf,
}

impl Ingest {
    pub(super) async fn run(self, app: &App) -> Result<ExitCode> {
        let mut pipeline = app.pipeline();
        let files = self.inputs.files();
        let follows = files.follow;
        let source = pipeline.source("inputs", files).map_err(Error::without_node)?;
        pipeline.sink("store", &[source], Store::new(&self.store)).map_err(Error::without_node)?;
        let before = Contents::of(&self.store)?;
        let ended = app.drain(pipeline).await.map_err(Error::without_node)?;
        app.console.print(self.report(&ended.monitor, &before, &Contents::of(&self.store)?))?;
        if ended.was_interrupted && !follows {
            return Err(Error::other("interrupted; run the same command again to add the rest"));
        }
        Ok(ExitCode::SUCCESS)
    }

    fn report(&self, run: &Monitor, before: &Contents, after: &Contents) -> String {
        // Other writers may have added rows meanwhile, and a grown input's rows replace its earlier ones.
        let added = after.events.saturating_sub(before.events).min(run.counter("store", "rows_in").unwrap_or(0));
        let known = run.notices().into_iter().filter(|notice| notice.reason == store::ALREADY_STORED);
        let known = match known.map(|notice| notice.count).sum() {
            0 => String::new(),
            1 => "; 1 input was there already".into(),
            count => format!("; {count} inputs were there already"),
        };
        format!(
            "Added {} to {}{known}.\nIt holds {} from {}.\n",
            counted(added, "event"),
            printable(&self.store.to_string_lossy()),
            counted(after.events, "event"),
            counted(after.inputs, "input"),
        )
    }
}

#[derive(Default)]
struct Contents {
    events: u64,
    inputs: u64,
}

impl Contents {
    fn of(path: &Path) -> Result<Self> {
        if !store::is_store(path) {
            return Ok(Self::default());
        }
        let snapshot = Snapshot::read(path)?;
        let events = snapshot.files(events::TABLE).iter().map(|file| file.rows).sum();
        Ok(Self { events, inputs: snapshot.inputs(events::TABLE).len() as u64 })
    }
}
