//! The sink that puts one table's rows in the backlog, and never waits before its end.

use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use lagline_core::{Context, Notice, NoticeKind, Result, Sink, SinkFactory, async_trait};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::backlog::Backlog;
use super::link::Link;

pub(super) struct Forwarding {
    pub(super) link: Link,
    pub(super) buffer_bytes: usize,
    pub(super) last_wait: Duration,
}

impl SinkFactory for Forwarding {
    const NAME: &'static str = "forward";
    const ABOUT: &'static str = "Sends a reduced table to a server.";

    fn build(self, _: &SchemaRef, context: &Context) -> Result<Box<dyn Sink>> {
        let (backlog, task) = Default::default();
        Ok(Box::new(ForwardSink { options: self, context: context.clone(), backlog, task, dropped_rows: 0 }))
    }
}

struct ForwardSink {
    options: Forwarding,
    context: Context,
    backlog: watch::Sender<Backlog>,
    /// Dropping it ends the link.
    task: JoinSet<()>,
    dropped_rows: u64,
}

impl ForwardSink {
    fn report(&self, rows: u64, why: &str) {
        let Link { address, table, .. } = &self.options.link;
        let reason = format!("rows of `{}` {why}", table.name());
        self.context.report(Notice::new(NoticeKind::Dropped, reason).at(address).times(rows));
    }
}

#[async_trait]
impl Sink for ForwardSink {
    async fn open(&mut self) -> Result<()> {
        self.task.spawn(self.options.link.clone().run(self.backlog.clone()));
        Ok(())
    }

    async fn write(&mut self, batch: RecordBatch) -> Result<()> {
        let rows = batch.num_rows() as u64;
        if !self.backlog.send_if_modified(|backlog| backlog.push(batch, self.options.buffer_bytes)) {
            self.dropped_rows += rows;
            self.report(rows, "that found the buffer for the server full");
        }
        Ok(())
    }

    async fn close(&mut self) -> Result<()> {
        self.backlog.send_modify(|backlog| backlog.is_closed = true);
        // However the link ends, the rows that it did not send are still in the backlog.
        let _ = timeout(self.options.last_wait, self.task.join_next()).await;
        self.task.shutdown().await;
        let left = self.backlog.borrow().rows();
        self.report(left, "that the server had not confirmed at the end");
        if self.dropped_rows > 0 {
            let Link { address, table, warnings, .. } = &self.options.link;
            warnings.warn(&format!(
                "in all, {} rows of `{}` were not sent to {address}",
                self.dropped_rows,
                table.name()
            ));
        }
        Ok(())
    }
}
