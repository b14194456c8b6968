//! Raw events from any Flight client, on their way into the server's graph.

use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use arrow::array::RecordBatch;
use lagline_core::{Context, Result, Watermark, events, lock};
use lagline_sources::{EventBatches, FeedSender};

use super::ranks::{Presence, Ranks, Reaches};
use super::restarts::{Restarts, Steps};
use crate::runs::Runs;

/// The job of events that name none.
const DEFAULT_JOB: &str = "flight";

/// What is known of one stream of events.
pub(super) struct RawStream {
    converter: EventBatches,
    presence: Presence,
}

impl Default for RawStream {
    fn default() -> Self {
        Self { converter: EventBatches::new(DEFAULT_JOB), presence: Presence::default() }
    }
}

/// All streams share one source, since a source that lacks a rank would hold that rank's watermarks back.
pub(super) struct RawInlet {
    feed: FeedSender,
    /// That of the source.
    pub(super) context: Context,
    ranks: Mutex<Ranks>,
    restarts: tokio::sync::Mutex<Restarts>,
}

impl RawInlet {
    pub(super) fn new(feed: FeedSender, context: Context, runs: Runs) -> Self {
        Self { feed, context, ranks: Mutex::default(), restarts: Restarts::new(runs).into() }
    }

    /// Sends a batch on as events, and only then the watermarks that it allows: its rows may be in any order.
    pub(super) async fn send(
        &self,
        batch: &RecordBatch,
        stream: &mut RawStream,
        observe: impl Fn(&RecordBatch),
    ) -> Result<()> {
        let (mut reaches, mut steps) = Default::default();
        let sent = self.send_in_pieces(batch, stream, (&mut reaches, &mut steps), observe).await;
        self.restarts.lock().await.hear(steps);
        // The ranks of a batch that was refused halfway have to end too.
        let watermarks = self.ranks().hear(reaches, &stream.presence);
        self.promise(watermarks).await.and(sent)
    }

    /// A few narrow columns become many wide ones, so the batch is never converted whole.
    async fn send_in_pieces(
        &self,
        batch: &RecordBatch,
        stream: &mut RawStream,
        (reaches, steps): (&mut Reaches, &mut Steps),
        observe: impl Fn(&RecordBatch),
    ) -> Result<()> {
        let (rows, most) = (batch.num_rows(), self.context.settings().batch_rows);
        for start in (0..rows).step_by(most) {
            let piece = batch.slice(start, most.min(rows - start));
            for events in stream.converter.convert(piece, |notice| self.context.report(notice))? {
                let events = self.number(events, steps).await?;
                reaches.add(&events)?;
                self.ranks().check_room(reaches)?;
                observe(&events);
                self.feed.send(events).await?;
            }
        }
        Ok(())
    }

    /// Gives events their runs, and adds theirs to `steps`. The ranks of a run end before those of the next begin.
    async fn number(&self, events: RecordBatch, steps: &mut Steps) -> Result<RecordBatch> {
        let new = Steps::of(&events)?;
        let mut restarts = self.restarts.lock().await;
        for job in restarts.place(&new).await? {
            let watermarks = self.ranks().end(&job);
            self.promise(watermarks).await?;
        }
        steps.extend(new);
        restarts.number(events)
    }

    /// Adds `time` to each rank's silence, and sends the watermarks that follow.
    pub(super) async fn pass(&self, time: Duration) -> Result<()> {
        // It queues with the senders, so that waiting for a graph that is behind is not taken for silence.
        self.feed.send(RecordBatch::new_empty(events::schema())).await?;
        self.restarts.lock().await.pass(time);
        let watermarks = self.ranks().pass(time);
        self.promise(watermarks).await?;
        self.feed.idle().await
    }

    async fn promise(&self, watermarks: Vec<Watermark>) -> Result<()> {
        for watermark in watermarks {
            self.feed.watermark(watermark).await?;
        }
        Ok(())
    }

    fn ranks(&self) -> MutexGuard<'_, Ranks> {
        lock(&self.ranks)
    }
}
