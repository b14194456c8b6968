//! Starting a pipeline, and the handle to it while it runs.

use std::any::Any;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use tokio::sync::{mpsc, watch};
use tokio::task::{JoinError, JoinHandle};

use super::{Monitor, Node, Pipeline};
use crate::{Error, Result, Sink};

/// A pipeline that is running. Dropping it abandons the run: nothing more is committed.
#[must_use = "dropping it abandons the run"]
#[derive(Debug)]
pub struct Running {
    supervisor: JoinHandle<Result<()>>,
    monitor: Monitor,
    stopper: Stopper,
}

/// Asks a running pipeline to stop. It can be cloned and sent anywhere.
#[derive(Clone, Debug)]
pub struct Stopper(watch::Sender<bool>);

impl Stopper {
    /// Ends the sources. Followed files are read to their present end, the rows pass through,
    /// open windows close, and sinks commit.
    pub fn stop(&self) {
        self.0.send_replace(true);
    }
}

impl Running {
    /// The graph as tables.
    pub fn monitor(&self) -> Monitor {
        self.monitor.clone()
    }

    /// A handle that stops the run.
    pub fn stopper(&self) -> Stopper {
        self.stopper.clone()
    }

    /// Waits for the end. An error names the node that failed.
    pub async fn wait(mut self) -> Result<Monitor> {
        joined((&mut self.supervisor).await)?;
        Ok(self.monitor())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.supervisor.abort();
    }
}

impl Pipeline {
    /// Starts the graph on the current tokio runtime. With a live source, that needs its timers enabled.
    pub fn start(self) -> Result<Running> {
        let runtime = tokio::runtime::Handle::try_current()
            .map_err(|_| Error::config("a pipeline has to be started inside a tokio runtime"))?;
        let (stopper, stop) = watch::channel(false);
        Ok(Running {
            monitor: self.monitor(),
            stopper: Stopper(stopper),
            supervisor: runtime.spawn(self.supervise(stop)),
        })
    }

    /// Runs the graph to its end.
    pub async fn run(self) -> Result<Monitor> {
        self.start()?.wait().await
    }

    /// Starts the graph, and yields the output of `node` as it comes. Dropping the stream abandons the run.
    pub fn stream(mut self, node: Node) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let (sender, mut receiver) = mpsc::channel(1);
        self.sink_instance("(caller)", &[node], ToCaller(sender))?;
        let ending = stream::once(self.start()?.wait()).filter_map(async |ended| ended.err().map(Err));
        Ok(stream::poll_fn(move |context| receiver.poll_recv(context)).map(Ok).chain(ending).boxed())
    }

    /// Runs the graph to its end, and returns all the output of `node`.
    pub async fn collect(self, node: Node) -> Result<Vec<RecordBatch>> {
        self.stream(node)?.try_collect().await
    }
}

struct ToCaller(mpsc::Sender<RecordBatch>);

#[async_trait]
impl Sink for ToCaller {
    async fn write(&mut self, batch: RecordBatch) -> Result<()> {
        self.0.send(batch).await.map_err(|_| Error::other("the caller stopped reading"))
    }
}

/// A task's own result, with a panic turned into an error.
pub(super) fn joined<T>(ended: Result<Result<T>, JoinError>) -> Result<T> {
    ended.unwrap_or_else(|error| Err(error.try_into_panic().map_or_else(Error::other, |panic| panicked(&*panic))))
}

pub(super) fn panicked(panic: &(dyn Any + Send)) -> Error {
    let message = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref::<&str>().copied());
    Error::other(format!("panicked: {}", message.unwrap_or("no message")))
}
