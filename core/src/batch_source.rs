use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use futures::stream::{self, BoxStream, Stream, StreamExt};

use crate::{Message, Result, Source};

/// A finite source of batches that code already has, or makes as they are asked for.
pub struct BatchSource {
    schema: SchemaRef,
    messages: BoxStream<'static, Result<Message>>,
}

impl BatchSource {
    /// Yields these batches.
    pub fn new(schema: SchemaRef, batches: impl IntoIterator<Item = RecordBatch, IntoIter: Send + 'static>) -> Self {
        Self::from_stream(schema, stream::iter(batches).map(|batch| Ok(Message::Batch(batch))))
    }

    /// Yields the batches and watermarks of a stream.
    pub fn from_stream(schema: SchemaRef, messages: impl Stream<Item = Result<Message>> + Send + 'static) -> Self {
        Self { schema, messages: messages.boxed() }
    }
}

#[async_trait]
impl Source for BatchSource {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    async fn next(&mut self) -> Result<Option<Message>> {
        self.messages.next().await.transpose()
    }
}
