//! Reading a store: as a source of its own, and as one of the paths of the `files` source.

mod among_files;
mod catalog;
mod choice;
mod copy;
mod follow;
mod holdings;
mod plan;
mod reader;
mod recorded;
mod row_keys;
mod runs;
mod selection;
mod share;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

pub use among_files::Stores;
use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
pub use catalog::Catalog;
pub use choice::JobChoice;
pub use copy::Destination;
pub use follow::{StoreCloser, StoreFollower};
use lagline_core::{Context, Message, Result, Scan, Source, SourceFactory, StoredTable, blocking, events, options};
use lagline_jobs as jobs;
pub use recorded::Recorded;
pub use row_keys::RowKeys;
pub use selection::Selection;
use serde::Deserialize;

use self::reader::Reader;
use crate::layout::events_table;
use crate::log::Snapshot;
use crate::parquet::ParquetFile;

/// The rows that a store had committed when the source was built, job by job and rank by rank.
///
/// ```no_run
/// use lagline_core::Pipeline;
/// use lagline_store::read::Store;
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> lagline_core::Result<()> {
/// let mut pipeline = Pipeline::new();
/// let stored = pipeline.source("stored", Store::new("store/"))?;
/// let events = pipeline.collect(stored).await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct Store {
    /// The store's folder, or an address such as `s3://bucket/prefix`.
    pub path: PathBuf,
    /// The table to read; by default `events`.
    #[serde(default = "events_table")]
    pub table: String,
}

impl Store {
    /// Reads the `events` table of the store at `path`.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), table: events_table() }
    }

    /// Reads another table.
    #[must_use]
    pub fn table(mut self, table: impl Into<String>) -> Self {
        self.table = table.into();
        self
    }

    fn schema(&self, snapshot: &Snapshot) -> Result<SchemaRef> {
        if self.table == events::TABLE {
            return Ok(events::schema());
        }
        let Some(first) = snapshot.files(&self.table).first().copied() else {
            let tables = snapshot.tables().filter(|table| *table != self.table);
            return Err(options::unknown("table", &self.table, tables));
        };
        let file = ParquetFile::committed(snapshot.find(&self.table, first)?)?;
        let schema = Schema::new(file.schema().fields().clone());
        // The first file may be of format version 1, which has no runs.
        let is_of_jobs = snapshot.is_derived(&self.table) && schema.column_with_name(jobs::NAME).is_some();
        let has_later_runs = snapshot.files(&self.table).iter().flat_map(|it| &it.jobs).any(|it| it.job_run.is_some());
        Ok(if is_of_jobs || has_later_runs { jobs::with_run_column(&schema) } else { schema.into() })
    }
}

impl SourceFactory for Store {
    const NAME: &'static str = "store";
    const ABOUT: &'static str = "One table of a store.";

    fn build(self, context: &Context) -> Result<Box<dyn Source>> {
        let snapshot = Arc::new(Snapshot::read(&self.path)?);
        let of_events = (self.table == events::TABLE).then(|| snapshot.clone());
        let rows = blocking::source(self.schema(&snapshot)?, context, move |request, put| {
            let files = snapshot.files(&self.table).into_iter().map(|file| (&*snapshot, file));
            let reader = Reader { table: &self.table, request, job: None };
            reader.read(plan::reads(files, &self.table, &request.scan, None), put)
        });
        Ok(Box::new(StoreSource { rows, of_events, context: context.clone() }))
    }
}

struct StoreSource {
    rows: Box<dyn Source>,
    /// The store, if the rows are its events.
    of_events: Option<Arc<Snapshot>>,
    context: Context,
}

#[async_trait]
impl Source for StoreSource {
    fn schema(&self) -> SchemaRef {
        self.rows.schema()
    }

    async fn next(&mut self) -> Result<Option<Message>> {
        self.rows.next().await
    }

    fn narrow(&mut self, scan: &Scan) {
        self.rows.narrow(scan);
    }

    fn stored_table(&self, table: &str, schema: &SchemaRef) -> Result<Option<StoredTable>> {
        let Some(store) = self.of_events.clone().filter(|store| store.is_derived(table)) else { return Ok(None) };
        let selection = Arc::new(Selection::new(&Catalog::new(&[store]), &HashSet::new(), &HashSet::new(), false)?);
        Recorded { selection, has_files: false, choice: JobChoice::default() }.table(table, schema, &self.context)
    }
}
