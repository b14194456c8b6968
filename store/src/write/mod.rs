//! The sink that writes a store.

mod editor;
mod file_schema;
mod import;
mod open_file;
mod rewrite;
mod spans;
mod table;

use std::path::PathBuf;
use std::time::Duration;

use arrow::datatypes::SchemaRef;
use lagline_core::{Context, Error, Result, Sink, SinkFactory, blocking, events};
use serde::Deserialize;

pub(crate) use self::editor::Draft;
pub use self::editor::Editor;
pub(crate) use self::open_file::{SMALL_FILE_BYTES, by_size};
pub use self::rewrite::RowFilter;
pub(crate) use self::rewrite::read;
use crate::layout::{self, events_table};

/// Adds rows to a store: a folder of Parquet files with commit records.
///
/// A kill or a full disk leaves the store readable, an input is stored once however often it is
/// given, and any number of writers can share one store.
///
/// ```
/// use lagline_core::events::{self, Event, EventBuilder, Kind};
/// use lagline_core::{BatchSource, Pipeline};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let folder = tempfile::tempdir()?;
/// let mut rows = EventBuilder::new();
/// rows.push(&Event::new(Kind::Phase, "forward"))?;
///
/// let mut pipeline = Pipeline::new();
/// let source = pipeline.source_instance("rows", BatchSource::new(events::schema(), [rows.finish()?]))?;
/// pipeline.sink("store", &[source], lagline_store::write::Store::new(folder.path()))?;
/// pipeline.run().await?;
/// assert_eq!(folder.path().join("events").read_dir()?.count(), 1);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct Store {
    /// The store's folder, or an address such as `s3://bucket/prefix`. It is created if it is missing or empty.
    pub path: PathBuf,
    /// The table to add to. `events`, the default, takes events; any other takes any columns.
    #[serde(default = "events_table")]
    pub table: String,
    /// Whether the rows are the derived table of that name, computed from all events of their jobs.
    /// Readers then take them in place of computing it from the stored events, which may be only a part.
    #[serde(default)]
    pub derived: bool,
    /// The seconds between commits after a live source, in place of the pipeline's `commit_interval`.
    #[serde(default)]
    pub commit_seconds: Option<f64>,
}

impl Store {
    /// Adds to the `events` table of the store at `path`.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), table: events_table(), derived: false, commit_seconds: None }
    }

    /// Adds to another table.
    #[must_use]
    pub fn table(mut self, table: impl Into<String>) -> Self {
        self.table = table.into();
        self
    }

    /// Sets [`derived`](Self#structfield.derived).
    #[must_use]
    pub fn derived(mut self, derived: bool) -> Self {
        self.derived = derived;
        self
    }

    /// Sets [`commit_seconds`](Self#structfield.commit_seconds).
    #[must_use]
    pub fn commit_seconds(mut self, seconds: f64) -> Self {
        self.commit_seconds = Some(seconds);
        self
    }

    fn check(&self) -> Result<()> {
        layout::check_table_name(&self.table)?;
        if self.derived && self.table == events::TABLE {
            return Err(Error::config("option `derived` needs the option `table`: `events` is no derived table"));
        }
        match self.commit_seconds.filter(|seconds| !(0.001..=86_400.0).contains(seconds)) {
            Some(seconds) => {
                Err(Error::config(format!("option `commit_seconds` is from 0.001 to 86400, not {seconds}")))
            }
            None => Ok(()),
        }
    }
}

impl SinkFactory for Store {
    const NAME: &'static str = "store";
    const ABOUT: &'static str = "Adds rows to a store: a folder of Parquet files with commit records.";

    fn build(self, input: &SchemaRef, context: &Context) -> Result<Box<dyn Sink>> {
        self.check()?;
        let (file_schema, context) =
            (file_schema::FileSchema::new(&self.table, input)?.without_secrets(context), context.clone());
        let interval = self.commit_seconds.map(Duration::from_secs_f64);
        Ok(blocking::paced_sink(interval, move || {
            table::TableSink::open(&self.path, self.table, self.derived, file_schema, context)
        }))
    }
}
