//! Counts queries by how they end.

use std::task::Poll;

use arrow::datatypes::SchemaRef;
use futures::{StreamExt, stream};
use lagline_core::{Result, async_trait};

use super::{Metrics, Raised};
use crate::flight_sql::{Answer, Queries};

/// A query whose rows were not all taken counts as neither answered nor failed: every client first asks for the columns.
#[derive(Debug, Default)]
pub(super) struct QueryCounts {
    pub(super) running: u64,
    pub(super) answered: u64,
    pub(super) failed: u64,
}

pub(super) struct Counted<Q> {
    pub(super) queries: Q,
    pub(super) metrics: Metrics,
}

#[async_trait]
impl<Q: Queries> Queries for Counted<Q> {
    async fn query(&self, sql: &str) -> Result<Answer> {
        let mut running = Some(Raised::new(&self.metrics, |facts| &mut facts.queries.running));
        let answer = self.queries.query(sql).await;
        let Answer { schema, mut batches } = answer.inspect_err(|_| self.metrics.facts().queries.failed += 1)?;
        let counted = stream::poll_fn(move |context| {
            let next = std::task::ready!(batches.poll_next_unpin(context));
            if let Some(query) = running.take_if(|_| !matches!(next, Some(Ok(_)))) {
                let counts = &mut query.metrics.facts().queries;
                match next {
                    None => counts.answered += 1,
                    Some(_) => counts.failed += 1,
                }
            }
            Poll::Ready(next)
        });
        Ok(Answer::new(schema, counted))
    }

    async fn tables(&self) -> Result<Vec<(String, SchemaRef)>> {
        self.queries.tables().await
    }
}
