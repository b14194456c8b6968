//! One table of a store as a live source.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use lagline_core::blocking::{self, Put, Request};
use lagline_core::{Context, Message, Result, Scan, Source, SourceFactory};

use super::plan::FileRead;
use super::reader::Reader;
use crate::log::{Cursor, Snapshot};
use crate::{cloud, layout, storage};

const POLLS_PER_COMMIT: u32 = 4;
const MAX_POLL_INTERVAL: Duration = Duration::from_millis(250);
/// Each request to a bucket costs money.
const BUCKET_POLL_INTERVAL: Duration = Duration::from_secs(1);

/// The rows that live writers add to one table of a store, each once, and each writer's in their order.
///
/// Neither the store nor the table has to exist yet. It gives no watermarks, and no rows of ingested files.
///
/// ```
/// use std::time::Duration;
/// use lagline_core::{Pipeline, events};
/// use lagline_store::read::StoreFollower;
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> lagline_core::Result<()> {
/// let follower = StoreFollower::new("store/", "events", events::schema()).look_back(Duration::from_secs(60));
/// let closer = follower.closer();
/// let mut pipeline = Pipeline::new();
/// pipeline.source("recent", follower)?;
/// let running = pipeline.start()?;
/// closer.close();
/// running.wait().await?;
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct StoreFollower {
    path: PathBuf,
    table: String,
    schema: SchemaRef,
    look_back: Duration,
    skips_own: bool,
    closer: StoreCloser,
}

/// Ends a [`StoreFollower`].
#[derive(Clone, Debug)]
pub struct StoreCloser(Arc<AtomicBool>);

impl StoreCloser {
    /// The source ends once it has given all that was committed before this call.
    pub fn close(&self) {
        self.0.store(true, Ordering::SeqCst);
    }
}

impl StoreFollower {
    /// Follows `table` from the moment at which the source is built. Columns of `schema` that a file lacks are null.
    pub fn new(path: impl Into<PathBuf>, table: impl Into<String>, schema: SchemaRef) -> Self {
        let (path, table, closer) = (path.into(), table.into(), StoreCloser(Arc::default()));
        Self { path, table, schema, look_back: Duration::ZERO, skips_own: false, closer }
    }

    /// Begins with the rows that were committed within this time. Older ones that were merged with them can come too.
    #[must_use]
    pub fn look_back(mut self, time: Duration) -> Self {
        self.look_back = time;
        self
    }

    /// Leaves out the rows that this process writes.
    #[must_use]
    pub fn skip_own(mut self, skips: bool) -> Self {
        self.skips_own = skips;
        self
    }

    /// The handle that ends it.
    pub fn closer(&self) -> StoreCloser {
        self.closer.clone()
    }

    fn snapshot(&self) -> Result<Option<Snapshot>> {
        storage::is_store(&self.path).then(|| Snapshot::read(&self.path)).transpose()
    }

    fn follow(
        &self,
        mut cursor: Cursor,
        mut known: Option<Snapshot>,
        request: &Request,
        put: Put<'_, Message>,
    ) -> Result<()> {
        let interval = match cloud::is_address(&self.path) {
            true => BUCKET_POLL_INTERVAL,
            false => (request.context.settings().commit_interval / POLLS_PER_COMMIT).min(MAX_POLL_INTERVAL),
        };
        let mut is_first = true;
        // It has no watermarks to give, so no other source should wait for one.
        put(Message::Idle)?;
        loop {
            let is_last = self.closer.0.load(Ordering::SeqCst);
            if known.is_none() {
                known = self.snapshot()?;
            }
            if let Some(snapshot) = &mut known
                && (snapshot.catch_up()? | std::mem::take(&mut is_first))
            {
                let read = |(file, skipped_rows)| FileRead { skipped_rows, ..FileRead::new(snapshot, file) };
                let reads: Vec<_> =
                    cursor.advance(snapshot, &self.table, self.skips_own).into_iter().map(read).collect();
                if !reads.is_empty() {
                    Reader { table: &self.table, request, job: None }.read(reads, put)?;
                    put(Message::Idle)?;
                }
            }
            if is_last {
                return Ok(());
            }
            std::thread::sleep(interval);
        }
    }
}

impl SourceFactory for StoreFollower {
    const NAME: &'static str = "store_follower";
    const ABOUT: &'static str = "The rows that live writers add to one table of a store.";

    fn build(self, context: &Context) -> Result<Box<dyn Source>> {
        layout::check_table_name(&self.table)?;
        let (snapshot, mut cursor, closer) = (self.snapshot()?, Cursor::default(), self.closer());
        snapshot.iter().for_each(|snapshot| cursor.skip_older(snapshot, &self.table, self.look_back));
        let rows = blocking::source(self.schema.clone(), context, move |request, put| {
            self.follow(cursor, snapshot, request, put)
        });
        Ok(Box::new(Following { rows, closer }))
    }
}

struct Following {
    rows: Box<dyn Source>,
    closer: StoreCloser,
}

#[async_trait]
impl Source for Following {
    fn schema(&self) -> SchemaRef {
        self.rows.schema()
    }

    async fn next(&mut self) -> Result<Option<Message>> {
        self.rows.next().await
    }

    fn is_live(&self) -> bool {
        true
    }

    fn narrow(&mut self, scan: &Scan) {
        self.rows.narrow(scan);
    }
}

impl Drop for Following {
    fn drop(&mut self) {
        self.closer.close();
    }
}
