//! The rows of one `DoPut`, from the connection to the graph or to a writer.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow_flight::FlightData;
use futures::{Stream, StreamExt};
use lagline_core::{Notice, NoticeKind, Result};
use lagline_jobs::{self as jobs, JobId};
use tokio::sync::watch;
use tonic::{Code, Status};

use super::decode::{Decoder, MAX_MESSAGE_BYTES};
use super::graph::Inlets;
use super::raw::RawStream;
use crate::flight::Origin;

/// A stream hears the alerts of its first jobs, up to this many.
const MAX_JOBS: usize = 10_000;
/// An error travels in a header, where a space takes three bytes, and clients drop headers that pass 8 KB.
const MAX_ERROR_BYTES: usize = 2000;

/// What a stream has brought so far.
#[derive(Default)]
pub(super) struct Taken {
    pub(super) rows: u64,
    pub(super) jobs: BTreeSet<JobId>,
}

pub(super) struct Put {
    /// `None` for raw events.
    origin: Option<Origin>,
    inlets: Arc<Inlets>,
    taken: watch::Sender<Taken>,
    decoder: Decoder,
    raw: RawStream,
}

impl Put {
    pub(super) fn new(origin: Option<Origin>, inlets: Arc<Inlets>, taken: watch::Sender<Taken>) -> Self {
        Self { origin, inlets, taken, decoder: Decoder::default(), raw: RawStream::default() }
    }

    /// Takes messages until they end, one is refused, or the server stops.
    pub(super) async fn run(
        mut self,
        mut messages: impl Stream<Item = Result<FlightData, Status>> + Unpin,
        mut stopping: watch::Receiver<bool>,
    ) -> Result<(), Status> {
        let mut refusal = loop {
            let message = tokio::select! {
                biased;
                _ = stopping.wait_for(|stopping| *stopping) => return Err(stopped()),
                message = messages.next() => message,
            };
            match message {
                Some(Ok(message)) => match self.take(message).await {
                    Ok(()) => {}
                    Err(error) => break error.to_string(),
                },
                Some(Err(status)) if status.code() == Code::OutOfRange => {
                    break format!("a message has more than {} MiB; send smaller batches", MAX_MESSAGE_BYTES >> 20);
                }
                Some(Err(status)) => return Err(status),
                None => {
                    if let Some(origin) = &self.origin {
                        self.inlets.writer(origin.table).commit_soon().await;
                    }
                    return Ok(());
                }
            }
        };
        refusal.truncate(refusal.floor_char_boundary(MAX_ERROR_BYTES));
        let table = self.origin.map_or("raw events", |origin| origin.table.name());
        let notice = Notice::new(NoticeKind::Dropped, format!("the rest of a Flight stream of {table}"));
        self.inlets.raw.context.report(notice.at(&refusal));
        Err(Status::invalid_argument(refusal))
    }

    async fn take(&mut self, message: FlightData) -> Result<()> {
        let Some(batch) = self.decoder.decode(&message)? else { return Ok(()) };
        drop(message);
        match &self.origin {
            Some(Origin { table, sender, first_row }) => {
                let (runs, recorder) = (self.inlets.runs.clone(), sender.clone());
                let batch = super::unblock(move || runs.number(&recorder, batch)).await?;
                note_jobs(&self.taken, &batch);
                let first_row = first_row + self.taken.borrow().rows;
                self.inlets.writer(*table).send(sender, first_row, &batch).await?;
                self.taken.send_modify(|taken| taken.rows += batch.num_rows() as u64);
                Ok(())
            }
            None => self.inlets.raw.send(&batch, &mut self.raw, |events| note_jobs(&self.taken, events)).await,
        }
    }
}

fn note_jobs(taken: &watch::Sender<Taken>, batch: &RecordBatch) {
    let Ok(segments) = jobs::segments(batch) else { return };
    taken.send_if_modified(|Taken { jobs: known, .. }| {
        let before = known.len();
        for segment in segments {
            if known.len() < MAX_JOBS {
                known.insert(segment.job());
            }
        }
        known.len() > before
    });
}

pub(super) fn stopped() -> Status {
    Status::unavailable("the server is stopping")
}
