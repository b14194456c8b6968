//! The queue in front of each node, bounded in bytes.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use super::builder::schema_difference;
use super::monitor::NodeInfo;
use crate::{Error, Message, Result};

/// What a message without rows counts as, so that a flood of them is bounded too.
const SIGNAL_BYTES: usize = 256;

#[derive(Clone, Debug)]
pub(super) enum Signal {
    Message(Message),
    /// The input has ended; `whole` unless it was stopped.
    End {
        whole: bool,
    },
}

/// A signal, with its share of the queue, which is given back when it is dropped.
pub(super) struct Delivery {
    pub(super) input: usize,
    pub(super) signal: Signal,
    pub(super) bytes: usize,
    pub(super) share: OwnedSemaphorePermit,
}

/// One queue serves all of a node's inputs, so a graph that splits and joins again cannot deadlock.
pub(super) type Inbox = mpsc::UnboundedReceiver<Delivery>;

/// One input's end of a node's queue.
pub(super) struct Edge {
    input: usize,
    sender: mpsc::UnboundedSender<Delivery>,
    room: Arc<Semaphore>,
    capacity: usize,
}

pub(super) fn queue(inputs: usize, capacity: usize) -> (Vec<Edge>, Inbox) {
    let (sender, inbox) = mpsc::unbounded_channel();
    let room = Arc::new(Semaphore::new(capacity));
    ((0..inputs).map(|input| Edge { input, sender: sender.clone(), room: room.clone(), capacity }).collect(), inbox)
}

/// Hands a node's output to all that read it.
pub(super) struct Outlet {
    pub(super) node: Arc<NodeInfo>,
    /// The node's schema, or fewer columns of it where a source was narrowed.
    pub(super) schema: SchemaRef,
    pub(super) edges: Vec<Edge>,
}

impl Outlet {
    pub(super) async fn send(&self, message: Message) -> Result<()> {
        match message {
            Message::Batch(batch) if batch.num_rows() == 0 => Ok(()),
            Message::Batch(batch) => self.send_rows(batch.get_array_memory_size(), batch).await,
            signal => {
                self.deliver(Signal::Message(signal), SIGNAL_BYTES).await;
                Ok(())
            }
        }
    }

    /// Holds a source to `batch_rows`, also one that takes no notice of the settings.
    pub(super) async fn send_in_parts(&self, batch: &RecordBatch) -> Result<()> {
        let (rows, max_rows) = (batch.num_rows(), self.node.context.settings().batch_rows);
        // A slice reports all the memory that it shares with the others.
        let bytes = batch.get_array_memory_size().div_ceil(rows.div_ceil(max_rows).max(1));
        for start in (0..rows).step_by(max_rows) {
            self.send_rows(bytes, batch.slice(start, max_rows.min(rows - start))).await?;
        }
        Ok(())
    }

    async fn send_rows(&self, bytes: usize, batch: RecordBatch) -> Result<()> {
        self.check_columns(&batch)?;
        self.node.record_output(&batch, bytes);
        self.deliver(Signal::Message(Message::Batch(batch)), bytes).await;
        Ok(())
    }

    pub(super) async fn end(self, whole: bool) {
        self.deliver(Signal::End { whole }, SIGNAL_BYTES).await;
    }

    async fn deliver(&self, signal: Signal, bytes: usize) {
        for edge in &self.edges {
            // A batch larger than the queue passes alone.
            let share = edge.room.clone().acquire_many_owned(bytes.clamp(1, edge.capacity) as u32).await;
            if let Ok(share) = share {
                // A reader that is gone has failed, and its error is about to stop the graph.
                let _ = edge.sender.send(Delivery { input: edge.input, signal: signal.clone(), bytes, share });
            }
        }
    }

    fn check_columns(&self, batch: &RecordBatch) -> Result<()> {
        if Arc::ptr_eq(batch.schema_ref(), &self.schema) {
            return Ok(());
        }
        match schema_difference(batch.schema_ref(), &self.schema) {
            Some(difference) => Err(Error::other(format!("it emitted other columns than it declared: {difference}"))),
            None => Ok(()),
        }
    }
}
