//! Writes the rows that nodes send of one table, exactly once: each commit records every sender's offset.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use lagline_core::{Error, Result, Sink};
use lagline_sources::FeedSender;
use lagline_store as store;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, timeout_at};

/// How soon a commit follows the end of a stream. The streams of one job end together, and share it.
const EARLY_COMMIT_DELAY: Duration = Duration::from_millis(20);

/// How many rows of each sender.
pub(super) type Positions = BTreeMap<String, u64>;

enum Entry {
    Rows { sender: String, first_row: u64, batch: RecordBatch },
    CommitSoon,
}

/// Hands rows to a [`TableWriter`], which ends when this is dropped.
pub(super) struct WriterInlet {
    schema: SchemaRef,
    entries: mpsc::Sender<Entry>,
    pub(super) committed: watch::Receiver<Positions>,
}

impl WriterInlet {
    /// Waits while the store or the diagnosis is behind. Other columns than the table's are refused.
    pub(super) async fn send(&self, sender: &str, first_row: u64, batch: &RecordBatch) -> Result<()> {
        let (given, wanted) = (describe(batch.schema_ref()), describe(&self.schema));
        if given != wanted {
            let advice = "the node and the server should run the same version of lagline";
            return Err(Error::other(format!("{advice}: the columns are ({given}), not ({wanted})")));
        }
        let batch = RecordBatch::try_new(self.schema.clone(), batch.columns().into())?;
        let sent = self.entries.send(Entry::Rows { sender: sender.into(), first_row, batch }).await;
        sent.map_err(|_| Error::other("the store has failed"))
    }

    pub(super) async fn commit_soon(&self) {
        // A writer that has ended commits nothing more.
        let _ = self.entries.send(Entry::CommitSoon).await;
    }
}

fn describe(schema: &SchemaRef) -> String {
    let columns = schema.fields().iter().map(|field| format!("{} {}", field.name(), field.data_type()));
    Vec::from_iter(columns).join(", ")
}

pub(super) struct TableWriter {
    entries: mpsc::Receiver<Entry>,
    /// Already opened.
    store: Box<dyn Sink>,
    /// Takes the new rows to the diagnosis and the metrics.
    graph: FeedSender,
    written: Positions,
    uncommitted: BTreeSet<String>,
    committed: watch::Sender<Positions>,
}

impl TableWriter {
    pub(super) fn new(
        schema: SchemaRef,
        store: Box<dyn Sink>,
        stored: Positions,
        graph: FeedSender,
    ) -> (Self, WriterInlet) {
        let ((sender, entries), (committed, receiver)) = (mpsc::channel(2), watch::channel(stored.clone()));
        let writer = Self { entries, store, graph, written: stored, uncommitted: BTreeSet::new(), committed };
        (writer, WriterInlet { schema, entries: sender, committed: receiver })
    }

    pub(super) async fn run(mut self, commit_interval: Duration) -> Result<()> {
        let mut due: Option<Instant> = None;
        loop {
            if due.take_if(|due| Instant::now() >= *due).is_some() {
                self.commit().await?;
            }
            let entry = match due {
                Some(due) => timeout_at(due, self.entries.recv()).await,
                None => Ok(self.entries.recv().await),
            };
            let delay = match entry {
                Ok(Some(Entry::Rows { sender, first_row, batch })) => {
                    self.write(sender, first_row, &batch).await?;
                    commit_interval
                }
                Ok(Some(Entry::CommitSoon)) => EARLY_COMMIT_DELAY,
                Ok(None) => break,
                Err(_) => continue,
            };
            due = due.into_iter().chain([Instant::now() + delay]).min();
        }
        self.commit().await?;
        self.store.close().await
    }

    async fn write(&mut self, sender: String, first_row: u64, batch: &RecordBatch) -> Result<()> {
        let (rows, written) = (batch.num_rows() as u64, self.written.get(&sender).copied().unwrap_or(0));
        let known = written.saturating_sub(first_row);
        if known >= rows {
            return Ok(());
        }
        let new = batch.slice(known as usize, (rows - known) as usize);
        // A graph that has ended has failed, and its own error is about to stop the server.
        let _ = self.graph.send(new.clone()).await;
        self.store.write(new).await?;
        self.written.insert(sender.clone(), first_row + rows);
        self.uncommitted.insert(sender);
        Ok(())
    }

    async fn commit(&mut self) -> Result<()> {
        let senders = std::mem::take(&mut self.uncommitted);
        let positions = Vec::from_iter(senders.iter().map(|sender| store::position(sender, self.written[sender])));
        self.store.commit(&positions).await?;
        self.committed.send_modify(|committed| committed.extend(positions.into_iter().map(|it| (it.name, it.offset))));
        Ok(())
    }
}
