//! Turns the ranges that have ended into rows and watermarks.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use lagline_core::events::{self, Clock, Event, EventBuilder, Kind};
use lagline_core::{Context, Message, Notice, NoticeKind, Result, Source, Watermark, lock};
use lagline_cuda::now_ns;
use lagline_wire::LOST_EVENTS;

use super::timer::{Ended, Label};
use super::{CudaEvents, Origin};

const LOOK_EVERY: Duration = Duration::from_millis(10);
const IDLE_AFTER: Duration = Duration::from_secs(30);

pub(super) struct CudaSource {
    events: CudaEvents,
    context: Context,
    rows: EventBuilder,
    ready: VecDeque<Message>,
    promised: Option<Watermark>,
    last_rows: Option<Instant>,
    has_ended: bool,
}

impl Origin {
    fn event<'a>(&'a self, kind: Kind, name: &'a str, step: Option<i64>) -> Event<'a> {
        let mut event = Event::new(kind, name);
        (event.job, event.host) = (self.job.as_deref(), self.host.as_deref());
        (event.rank, event.world_size, event.step) = (self.rank, self.world_size, step);
        event
    }

    fn scope(&self, watermark: Watermark) -> Watermark {
        watermark.within("job", self.job.as_deref()).within("rank", self.rank)
    }
}

impl CudaSource {
    pub(super) fn new(events: CudaEvents, context: Context) -> Self {
        let (rows, ready, last_rows) = (EventBuilder::new(), VecDeque::new(), Some(Instant::now()));
        Self { events, context, rows, ready, promised: None, last_rows, has_ended: false }
    }

    fn look(&mut self) -> Result<()> {
        let CudaEvents { reader, queue, origin } = &mut self.events;
        // Before the reader: a range that is no longer open has been sent to it.
        let mut entries = lock(queue);
        let (ended, mut unfinished) =
            (std::mem::take(&mut entries.ended), Vec::from_iter(entries.open.values().copied()));
        let (next_step, is_closed, now) = (entries.next_step, entries.is_closed, now_ns());
        drop(entries);

        for Ended { label: Label { kind, name, step, launch_ns }, device, thread, duration_ns } in ended {
            let mut event = origin.event(kind, &name, step);
            (event.clock, event.device, event.stream) = (Some(Clock::Host), Some(device), Some(thread));
            (event.start_ns, event.duration_ns) = (Some(launch_ns), Some(duration_ns));
            self.rows.push(&event)?;
        }
        let mut spans = Vec::new();
        reader.poll(|label, span| match span {
            Ok(span) => spans.push((label, span)),
            Err(cause) => lock(queue).lose(label.step, cause),
        });
        for (Label { kind, name, step, launch_ns }, span) in spans {
            let mut event = origin.event(kind, &name, step);
            (event.clock, event.launch_ns) = (Some(Clock::Device), Some(launch_ns));
            (event.device, event.stream) = (Some(span.device.into()), span.stream.try_into().ok());
            (event.start_ns, event.duration_ns) = (Some(span.start_ns), Some(span.duration_ns));
            self.rows.push(&event)?;
        }
        let open = unfinished.len();
        unfinished.extend(reader.waiting().map(|label| (label.step, label.launch_ns)));

        self.has_ended = is_closed && unfinished.len() == open;
        let (steps, starts): (Vec<_>, Vec<_>) = unfinished.into_iter().unzip();
        let watermark = origin.scope(match next_step {
            _ if self.has_ended => Watermark::complete(),
            Some(next) => Watermark::before("step", steps.into_iter().flatten().fold(next, i64::min)),
            None => Watermark::before("start_ns", starts.into_iter().fold(now, i64::min)),
        });
        self.tell_losses()?;
        self.hand_on(watermark)
    }

    fn tell_losses(&mut self) -> Result<()> {
        let mut entries = lock(&self.events.queue);
        let (losses, spoiled) = (std::mem::take(&mut entries.losses), entries.spoiled.take());
        drop(entries);
        for (reason, count) in losses {
            self.context.report(Notice::new(NoticeKind::Dropped, format!("events, as {reason}")).times(count));
        }
        let mut steps = spoiled.into_iter().flat_map(|(first, last)| first..=last);
        steps.try_for_each(|step| self.rows.push(&self.events.origin.event(Kind::Member, LOST_EVENTS, Some(step))))
    }

    fn hand_on(&mut self, watermark: Watermark) -> Result<()> {
        if !self.rows.is_empty() {
            let (rows, most, batch) = (self.rows.len(), self.context.settings().batch_rows, self.rows.finish()?);
            self.ready.extend((0..rows).step_by(most).map(|at| Message::Batch(batch.slice(at, most.min(rows - at)))));
            self.last_rows = Some(Instant::now());
        }
        if self.promised.replace(watermark.clone()).as_ref() != Some(&watermark) {
            self.ready.push_back(Message::Watermark(watermark));
        }
        if self.last_rows.take_if(|last| last.elapsed() >= IDLE_AFTER).is_some() {
            self.ready.push_back(Message::Idle);
        }
        Ok(())
    }
}

#[async_trait]
impl Source for CudaSource {
    fn schema(&self) -> SchemaRef {
        events::schema()
    }

    async fn next(&mut self) -> Result<Option<Message>> {
        while self.ready.is_empty() && !self.has_ended {
            tokio::time::sleep(LOOK_EVERY).await;
            self.look()?;
        }
        Ok(self.ready.pop_front())
    }

    fn is_live(&self) -> bool {
        true
    }
}
