//! The channel from the reading thread to the source.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use lagline_core::{Message, Result};

#[derive(Clone)]
pub(super) struct Outlet {
    pub(super) put: Arc<dyn Fn(Message) -> Result<()> + Send + Sync>,
    pub(super) schema: SchemaRef,
    pub(super) batch_rows: usize,
}

impl Outlet {
    pub(super) fn send(&self, message: Message) -> Result<()> {
        (self.put)(message)
    }

    /// Sends a batch of any size.
    pub(super) fn send_rows(&self, batch: &RecordBatch) -> Result<()> {
        let (rows, size) = (batch.num_rows(), self.batch_rows);
        (0..rows).step_by(size).try_for_each(|at| self.send(Message::Batch(batch.slice(at, size.min(rows - at)))))
    }
}
