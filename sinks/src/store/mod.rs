//! The sink that writes a store.

mod data_file;
mod shape;
mod spans;
mod table;

use std::path::PathBuf;

use arrow::datatypes::SchemaRef;
use lagline_core::{Context, Result, Sink, SinkFactory, events, store};
use serde::Deserialize;

use crate::blocking;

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
/// pipeline.sink("store", &[source], lagline_sinks::Store::new(folder.path()))?;
/// pipeline.run().await?;
/// assert_eq!(folder.path().join("events").read_dir()?.count(), 1);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct Store {
    /// The store's folder. It is created if it is missing or empty.
    pub path: PathBuf,
    /// The table to add to. `events`, the default, takes events; any other takes any columns.
    #[serde(default = "events_table")]
    pub table: String,
}

fn events_table() -> String {
    events::TABLE.into()
}

impl Store {
    /// Adds to the `events` table of the store at `path`.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), table: events_table() }
    }

    /// Adds to another table.
    #[must_use]
    pub fn table(mut self, table: impl Into<String>) -> Self {
        self.table = table.into();
        self
    }
}

impl SinkFactory for Store {
    const NAME: &'static str = "store";
    const ABOUT: &'static str = "Adds rows to a store: a folder of Parquet files with commit records.";

    fn build(self, input: &SchemaRef, context: &Context) -> Result<Box<dyn Sink>> {
        store::check_table_name(&self.table)?;
        let (shape, context) = (shape::Shape::new(&self.table, input)?, context.clone());
        Ok(blocking::sink(move || table::TableSink::open(&self.path, self.table, shape, context)))
    }
}
