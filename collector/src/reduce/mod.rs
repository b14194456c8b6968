//! Reduces live events to what is worth keeping, and stores that.
//!
//! ```
//! use lagline_collector::Alerts;
//! use lagline_collector::reduce::{self, Keep};
//! use lagline_core::Pipeline;
//! use lagline_simulator::simulate::Simulate;
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! let mut pipeline = Pipeline::new();
//! let events = pipeline.source("events", Simulate::default())?;
//! let reduced = reduce::attach(&mut pipeline, events, Keep::Findings, &Alerts::default())?;
//! reduce::store(&mut pipeline, folder.path(), &reduced, None)?;
//! pipeline.run().await?;
//! assert_eq!(folder.path().join("summaries").read_dir()?.count(), 1);
//! # Ok(()) }
//! ```

mod interest;
mod kept;
#[cfg(test)]
mod tests;

use std::path::Path;

use lagline_core::{Node, OperatorFactory, Pipeline, Result};
use lagline_diagnosis::{Activity, Alert};
use lagline_operators::Summarize;
use lagline_store::write::Store;

use crate::{Alerts, WallClock};

/// The seconds between commits of the tables that no diagnosis waits for.
const SUMMARIES_COMMIT_SECONDS: f64 = 1.0;
const EVENTS_COMMIT_SECONDS: f64 = 5.0;

/// Which raw events are kept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Keep {
    /// Steps, phases and members; and all events in a job's first steps, round a finding, and before a hang.
    #[default]
    Findings,
    /// All of them.
    All,
}

/// The nodes that give what is kept of events.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Reduced {
    /// The `activity` table, which is all that the diagnosis needs.
    pub activity: Node,
    /// The `summaries` table, over windows of 100 steps. After a live source, a window comes in parts.
    pub summaries: Node,
    /// The raw events that are kept.
    pub kept: Node,
}

/// Adds the nodes `activity`, `summaries` and `kept` after `events`. `alerts` tells it where the findings are.
///
/// With [`Keep::All`] there is no node `kept`: that is `events` itself.
pub fn attach(pipeline: &mut Pipeline, events: Node, keep: Keep, alerts: &Alerts) -> Result<Reduced> {
    attach_with(pipeline, events, Activity::default(), keep, alerts, &WallClock::default())
}

/// Like [`attach`], with the options of `activity` and the clock given.
pub fn attach_with(
    pipeline: &mut Pipeline,
    events: Node,
    activity: Activity,
    keep: Keep,
    alerts: &Alerts,
    clock: &WallClock,
) -> Result<Reduced> {
    let activity = pipeline.operator(Activity::NAME, &[events], activity)?;
    let summarize = Summarize::default().window(Summarize::STORED_WINDOW).in_parts();
    let summaries = pipeline.operator(Summarize::TABLE, &[events], summarize)?;
    let kept = match keep {
        Keep::Findings => pipeline.operator("kept", &[events], kept::Kept(alerts.clone(), clock.clone()))?,
        Keep::All => events,
    };
    Ok(Reduced { activity, summaries, kept })
}

/// Adds the sinks that write the tables `activity`, `summaries`, `events` and `alerts` of the store at `folder`.
///
/// `activity` and `alerts` are committed at the pipeline's commit interval, `summaries` every second, and
/// `events` every five.
pub fn store(pipeline: &mut Pipeline, folder: impl AsRef<Path>, reduced: &Reduced, alerts: Option<Node>) -> Result<()> {
    let events = Store::new(folder.as_ref());
    let derived = |table: &str| events.clone().table(table).derived(true);
    let tables = [
        (Some(reduced.activity), derived(Activity::NAME)),
        (Some(reduced.summaries), derived(Summarize::TABLE).commit_seconds(SUMMARIES_COMMIT_SECONDS)),
        (Some(reduced.kept), events.clone().commit_seconds(EVENTS_COMMIT_SECONDS)),
        (alerts, derived(Alert::TABLE)),
    ];
    for (node, table) in tables {
        if let Some(node) = node {
            pipeline.sink(&format!("store_{}", table.table), &[node], table)?;
        }
    }
    Ok(())
}
