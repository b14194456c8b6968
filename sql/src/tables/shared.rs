//! The rows of the [shared](lagline_core::DerivedTable::shared) tables of one query.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use futures::{StreamExt, stream};
use lagline_core::arrow::array::RecordBatch;
use lagline_core::{Error, Result, lock};
use tokio::sync::watch;

use crate::exec::Batches;

/// All that a table has yielded so far.
type History = watch::Receiver<Vec<Result<RecordBatch, Mutex<Error>>>>;

/// The address of a source, and the name of a table that is derived from it.
type Key = (usize, String);

/// Each query has its own, so no query sees the rows of an earlier one.
#[derive(Default)]
pub(crate) struct SharedTables(Mutex<HashMap<Key, Arc<Mutex<Option<History>>>>>);

impl SharedTables {
    /// A table's rows, from the first. Only its first reader calls `start`.
    pub(super) fn read(&self, key: Key, start: impl FnOnce() -> Result<Batches>) -> Result<Batches> {
        let slot = lock(&self.0).entry(key).or_default().clone();
        let mut slot = lock(&slot);
        let history = match &*slot {
            Some(history) => history.clone(),
            None => slot.insert(record(start()?)).clone(),
        };
        let next = async |(mut history, index): (History, usize)| {
            let item = match &history.wait_for(|items| items.len() > index).await.ok()?[index] {
                Ok(batch) => Ok(batch.clone()),
                Err(error) => Err(take_error(&mut lock(error))),
            };
            Some((item, (history, index + 1)))
        };
        Ok(stream::unfold((history, 0), next).boxed())
    }
}

/// A task drives the table, so that a reader that pauses holds up no other. It stops when the query is dropped.
fn record(batches: Batches) -> History {
    let (sender, history) = watch::channel(Vec::new());
    tokio::spawn(async move {
        let mut batches = std::pin::pin!(batches.take_until(sender.closed()));
        while let Some(item) = batches.next().await {
            sender.send_modify(|items| items.push(item.map_err(Mutex::new)));
        }
    });
    history
}

/// An error cannot be cloned. The first reader gets it, and later ones get its text.
fn take_error(error: &mut Error) -> Error {
    std::mem::replace(error, Error::other(error.to_string()))
}
