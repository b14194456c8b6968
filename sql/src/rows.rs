use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use datafusion::execution::SendableRecordBatchStream;
use futures::{Stream, StreamExt};
use lagline_core::Result;
use lagline_core::arrow::array::RecordBatch;
use lagline_core::arrow::datatypes::SchemaRef;

use crate::error::from_engine;

/// The result of a query, as a [`Stream`] of batches. Dropping it cancels the query.
#[must_use = "a query runs only while its rows are read"]
pub struct Rows(pub(crate) SendableRecordBatchStream);

impl Rows {
    /// The columns, known before the first row. A statement such as `CREATE VIEW` has none.
    pub fn schema(&self) -> SchemaRef {
        self.0.schema()
    }

    /// The next batch, or `None` at the end.
    pub async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        self.next().await.transpose()
    }
}

impl Stream for Rows {
    type Item = Result<RecordBatch>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(context).map_err(from_engine)
    }
}

impl fmt::Debug for Rows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rows").field("schema", &self.schema()).finish_non_exhaustive()
    }
}
