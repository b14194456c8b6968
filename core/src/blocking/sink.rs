//! Runs a sink that waits on the disk off the runtime's own threads.

use std::time::Duration;

use arrow::array::RecordBatch;

use crate::{Attachment, Error, InputRecord, Result, Sink, async_trait};

/// An open [`Sink`] whose calls block.
pub trait BlockingSink: Send + 'static {
    /// See [`Sink::write`].
    fn write(&mut self, batch: &RecordBatch) -> Result<()>;

    /// See [`Sink::commit`].
    fn commit(&mut self, _inputs: &[InputRecord]) -> Result<()> {
        Ok(())
    }

    /// See [`Sink::close`].
    fn close(self) -> Result<()>;

    /// See [`Sink::stored`].
    fn stored(&self) -> Option<Vec<InputRecord>> {
        None
    }

    /// See [`Sink::target`].
    fn target(&self) -> Option<Attachment> {
        None
    }
}

/// A sink that calls `open` when the graph starts.
pub fn sink<S: BlockingSink>(open: impl FnOnce() -> Result<S> + Send + 'static) -> Box<dyn Sink> {
    paced_sink(None, open)
}

/// Like [`sink`], with a [commit interval](Sink::commit_interval) of its own.
pub fn paced_sink<S: BlockingSink>(
    commit_interval: Option<Duration>,
    open: impl FnOnce() -> Result<S> + Send + 'static,
) -> Box<dyn Sink> {
    Box::new(Adapter { opener: Some(Box::new(open)), sink: None, commit_interval })
}

struct Adapter<S> {
    opener: Option<Box<dyn FnOnce() -> Result<S> + Send>>,
    sink: Option<S>,
    commit_interval: Option<Duration>,
}

impl<S: BlockingSink> Adapter<S> {
    fn take(&mut self) -> Result<S> {
        self.sink.take().ok_or_else(|| Error::other("the sink is not open"))
    }

    async fn call(&mut self, work: impl FnOnce(&mut S) -> Result<()> + Send + 'static) -> Result<()> {
        self.sink = Some(unblock_on(self.take()?, work).await?);
        Ok(())
    }
}

#[async_trait]
impl<S: BlockingSink> Sink for Adapter<S> {
    async fn open(&mut self) -> Result<()> {
        if let Some(opener) = self.opener.take() {
            self.sink = Some(unblock(opener).await?);
        }
        Ok(())
    }

    async fn write(&mut self, batch: RecordBatch) -> Result<()> {
        self.call(move |sink| sink.write(&batch)).await
    }

    async fn commit(&mut self, inputs: &[InputRecord]) -> Result<()> {
        let inputs = inputs.to_vec();
        self.call(move |sink| sink.commit(&inputs)).await
    }

    fn commit_interval(&self) -> Option<Duration> {
        self.commit_interval
    }

    async fn close(&mut self) -> Result<()> {
        let sink = self.take()?;
        unblock(move || sink.close()).await
    }

    fn stored(&self) -> Option<Vec<InputRecord>> {
        self.sink.as_ref()?.stored()
    }

    fn target(&self) -> Option<Attachment> {
        self.sink.as_ref()?.target()
    }
}

/// Runs `work` off the runtime's own threads.
pub async fn unblock<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Error::other)?
}

/// Runs `work` on `state` off the runtime's own threads, and hands that back.
pub async fn unblock_on<S: Send + 'static>(
    mut state: S,
    work: impl FnOnce(&mut S) -> Result<()> + Send + 'static,
) -> Result<S> {
    unblock(move || work(&mut state).map(|()| state)).await
}
