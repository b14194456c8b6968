//! Read-only Flight SQL: the service, and a client for it.

mod catalog;
mod client;
mod info;
mod isolated;
mod service;

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt};
use lagline_core::{Result, async_trait};

pub use client::Client;
pub use isolated::{Isolated, Limits};
pub use service::FlightSql;

/// What answers SQL. Behind a server, it has to keep each query from files, and within limits.
#[async_trait]
pub trait Queries: Send + Sync + 'static {
    /// Starts one statement. A client asks twice: the first time it drops the answer once it has the columns.
    async fn query(&self, sql: &str) -> Result<Answer>;

    /// The name and the columns of each table.
    async fn tables(&self) -> Result<Vec<(String, SchemaRef)>>;
}

#[async_trait]
impl<T: Queries + ?Sized> Queries for Arc<T> {
    async fn query(&self, sql: &str) -> Result<Answer> {
        T::query(self, sql).await
    }

    async fn tables(&self) -> Result<Vec<(String, SchemaRef)>> {
        T::tables(self).await
    }
}

/// The result of a query. Dropping it cancels the query.
#[non_exhaustive]
pub struct Answer {
    /// Its columns.
    pub schema: SchemaRef,
    /// Its rows.
    pub batches: BoxStream<'static, Result<RecordBatch>>,
}

impl Answer {
    /// Rows that have these columns.
    pub fn new(schema: SchemaRef, batches: impl Stream<Item = Result<RecordBatch>> + Send + 'static) -> Self {
        Self { schema, batches: batches.boxed() }
    }
}

impl From<RecordBatch> for Answer {
    fn from(batch: RecordBatch) -> Self {
        Self::new(batch.schema(), stream::iter([Ok(batch)]))
    }
}

impl fmt::Debug for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Answer").field("schema", &self.schema).finish_non_exhaustive()
    }
}
