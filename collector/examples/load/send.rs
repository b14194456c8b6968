//! One rank's connection. It sends each step when it is due, or as soon after as the receiver lets it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use arrow_flight::encode::{DictionaryHandling, FlightDataEncoderBuilder};
use arrow_flight::{FlightClient, FlightDescriptor};
use futures::{StreamExt, TryStreamExt, future, stream};
use lagline_wire::{Frame, Hello, NONE, Progress, Records};
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::time::{Instant, sleep_until};
use tonic::transport::Endpoint;

use crate::Outcome;
use crate::job::Job;

/// The records in one frame.
const FRAME_RECORDS: usize = 500;

pub(crate) struct Schedule {
    pub(crate) job: Job,
    pub(crate) began: Instant,
    pub(crate) step_time: Duration,
    pub(crate) steps: i64,
    /// The most that any step was sent late.
    pub(crate) lag_ms: AtomicU64,
}

impl Schedule {
    async fn until_due(&self, step: i64) {
        let due = self.began + self.step_time * (step as u32 + 1);
        sleep_until(due).await;
        self.lag_ms.fetch_max(due.elapsed().as_millis() as u64, Relaxed);
    }
}

pub(crate) async fn by_socket(schedule: Arc<Schedule>, path: String, rank: i64) -> Outcome<()> {
    let (job, mut socket) = (&schedule.job, UnixStream::connect(path).await?);
    let (mut bytes, mut records) = (Vec::new(), Vec::new());
    let hello = Hello { pid: rank as u32 + 1, rank, world_size: job.ranks, restarts: 0, began_ns: NONE, label: "load" };
    Frame::Hello(hello).write(&mut bytes);
    (1..).zip(&job.names).for_each(|(id, text)| Frame::Name { id, text }.write(&mut bytes));
    for step in 0..schedule.steps {
        schedule.until_due(step).await;
        for frame in job.records(rank, step).chunks(FRAME_RECORDS) {
            records.clear();
            frame.iter().for_each(|record| record.write(&mut records));
            Frame::Events(Records(&records)).write(&mut bytes);
        }
        Frame::Progress(Progress { step: step + 1, time_ns: job.start_ns(step + 1) }).write(&mut bytes);
        socket.write_all(&bytes).await?;
        bytes.clear();
    }
    Frame::Goodbye.write(&mut bytes);
    Ok(socket.write_all(&bytes).await?)
}

pub(crate) async fn by_flight(schedule: Arc<Schedule>, address: String, rank: i64) -> Outcome<()> {
    let mut client = FlightClient::new(Endpoint::from_shared(format!("http://{address}"))?.connect().await?);
    let template = schedule.job.template(rank)?;
    let batches = stream::iter(0..schedule.steps).then(move |step| {
        let (schedule, template) = (schedule.clone(), template.clone());
        async move {
            schedule.until_due(step).await;
            Ok(schedule.job.at_step(&template, rank, step)?)
        }
    });
    let encoder = FlightDataEncoderBuilder::new()
        .with_flight_descriptor(Some(FlightDescriptor::new_path(vec!["events".into()])))
        .with_dictionary_handling(DictionaryHandling::Resend);
    Ok(client.do_put(encoder.build(batches)).await?.try_for_each(|_| future::ok(())).await?)
}
