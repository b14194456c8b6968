//! `lagline ingest`

use std::fmt;
use std::path::{Path, PathBuf};

use lagline_diagnosis::text::counted;

use super::app::App;
use super::console::printable;
use super::inputs::Inputs;
use crate::sinks::Store;
use crate::store::{self, Snapshot};
use crate::{Error, Monitor, Result, events, upkeep};

/// Add traces, logs or tables to a store, each input once
#[derive(Debug, clap::Args)]
#[command(mut_arg("paths", |paths| paths.required(true)))]
#[command(after_help = "Examples:
  lagline ingest traces/ --store runs
  lagline ingest traces/ --store s3://bucket/runs --summaries-only")]
pub(super) struct Ingest {
    #[command(flatten)]
    inputs: Inputs,
    /// The store's folder. It is created if it is missing or empty
    #[arg(long, value_name = "DIR")]
    store: PathBuf,
    /// Keep what the diagnosis needs, and the summaries of all durations, but no raw events
    #[arg(long, conflicts_with = "follow")]
    summaries_only: bool,
}

impl Ingest {
    pub(super) async fn run(self, app: &App) -> Result<()> {
        if self.summaries_only {
            return self.sum_up(app).await;
        }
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
        Ok(())
    }

    async fn sum_up(&self, app: &App) -> Result<()> {
        let done = app
            .until_interrupt(upkeep::ingest_summaries(self.inputs.files(), &self.store, app.settings.clone()))
            .await?;
        app.console.print(format!(
            "Added the summaries of {} to {}{}.\n{}",
            counted(done.events, "event"),
            printable(&self.store.to_string_lossy()),
            known_inputs(done.known_inputs),
            Contents::of(&self.store)?,
        ))
    }

    fn report(&self, run: &Monitor, before: &Contents, after: &Contents) -> String {
        // Other writers may have added rows meanwhile, and a grown input's rows replace its earlier ones.
        let added = after.events.saturating_sub(before.events).min(run.counter("store", "rows_in").unwrap_or(0));
        let known = run.notices().into_iter().filter(|notice| notice.reason == store::ALREADY_STORED);
        let known = known_inputs(known.map(|notice| notice.count).sum());
        format!("Added {} to {}{known}.\n{after}", counted(added, "event"), printable(&self.store.to_string_lossy()),)
    }
}

fn known_inputs(count: u64) -> String {
    match count {
        0 => String::new(),
        1 => "; 1 input was there already".into(),
        count => format!("; {count} inputs were there already"),
    }
}

#[derive(Default)]
struct Contents {
    events: u64,
    inputs: u64,
    summarized_inputs: u64,
}

impl fmt::Display for Contents {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let events = format!("{} from {}", counted(self.events, "event"), counted(self.inputs, "input"));
        let summaries = format!("only the summaries of {}", counted(self.summarized_inputs, "input"));
        match (self.events + self.inputs, self.summarized_inputs) {
            (_, 0) => writeln!(f, "It holds {events}."),
            (0, _) => writeln!(f, "It holds {summaries}."),
            _ => writeln!(f, "It holds {events}, and {summaries}."),
        }
    }
}

impl Contents {
    fn of(path: &Path) -> Result<Self> {
        if !store::is_store(path) {
            return Ok(Self::default());
        }
        let snapshot = Snapshot::read(path)?;
        let events = snapshot.files(events::TABLE).iter().map(|file| file.rows).sum();
        let [inputs, summarized_inputs] =
            [snapshot.inputs(events::TABLE), snapshot.summarized_inputs()].map(|it| it.len() as u64);
        Ok(Self { events, inputs, summarized_inputs })
    }
}
