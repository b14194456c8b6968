//! A source whose reading blocks, and so has a thread of its own.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use tokio::sync::mpsc;

use super::ordered::Put;
use crate::{Context, Error, Message, Result, Scan, Source, columns};

const QUEUED_MESSAGES: usize = 8;

/// What a reader is asked for.
pub struct Request {
    /// The wanted columns and rows.
    pub scan: Scan,
    /// The columns that the scan reads.
    pub schema: SchemaRef,
    /// For settings and notices.
    pub context: Context,
}

type Read = Box<dyn FnOnce(&Request, Put<'_, Message>) -> Result<()> + Send>;

struct Threaded {
    scan: Scan,
    schema: SchemaRef,
    context: Context,
    /// Taken by the first call of `next`.
    read: Option<Read>,
    receiver: Option<mpsc::Receiver<Result<Option<Message>>>>,
}

/// A source that calls `read` on a thread of its own. That may put batches of any size, with at least the request's columns.
pub fn source(
    schema: SchemaRef,
    context: &Context,
    read: impl FnOnce(&Request, Put<'_, Message>) -> Result<()> + Send + 'static,
) -> Box<dyn Source> {
    let (scan, context) = (Scan::default(), context.clone());
    Box::new(Threaded { scan, schema, context, read: Some(Box::new(read)), receiver: None })
}

impl Threaded {
    fn start(&mut self, read: Read) -> Result<()> {
        let request = Request { scan: self.scan.clone(), schema: self.schema.clone(), context: self.context.clone() };
        let (sender, receiver) = mpsc::channel(QUEUED_MESSAGES);
        let run = move || {
            let send = |message| sender.blocking_send(message).map_err(|_| Error::other("the source was stopped"));
            let outcome = read(&request, &mut |message| match message {
                Message::Batch(batch) => {
                    request.split(&batch)?.try_for_each(|part| send(Ok(Some(Message::Batch(part)))))
                }
                other => send(Ok(Some(other))),
            });
            // If the source is gone, nobody is left to tell.
            let _ = send(outcome.map(|()| None));
        };
        std::thread::Builder::new().name("lagline-reader".into()).spawn(run).map_err(Error::other)?;
        self.receiver = Some(receiver);
        Ok(())
    }
}

impl Request {
    fn split(&self, batch: &RecordBatch) -> Result<impl Iterator<Item = RecordBatch> + use<>> {
        let columns = self.schema.fields().iter().map(|field| columns::array(batch, field.name()).cloned());
        let (rows, max_rows) = (batch.num_rows(), self.context.settings().batch_rows);
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let batch = RecordBatch::try_new_with_options(self.schema.clone(), columns.collect::<Result<_>>()?, &options)?;
        Ok((0..rows).step_by(max_rows).map(move |start| batch.slice(start, max_rows.min(rows - start))))
    }
}

#[async_trait]
impl Source for Threaded {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    async fn next(&mut self) -> Result<Option<Message>> {
        if let Some(read) = self.read.take() {
            self.start(read)?;
        }
        let Some(receiver) = &mut self.receiver else { return Ok(None) };
        let message = receiver.recv().await.unwrap_or_else(|| Err(Error::other("the reader panicked")));
        if !matches!(message, Ok(Some(_))) {
            self.receiver = None;
        }
        message
    }

    fn narrow(&mut self, scan: &Scan) {
        let fields: Vec<_> = self.schema.fields().iter().filter(|field| scan.reads(field.name())).cloned().collect();
        self.schema = Arc::new(Schema::new(fields));
        self.scan = scan.clone();
    }
}
