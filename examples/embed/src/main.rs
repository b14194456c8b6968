//! lagline inside a program of its own: it watches the latencies of web servers, and asks questions while it runs.
#![allow(clippy::print_stdout, reason = "this is the program, not the library")]

use std::sync::Arc;
use std::time::Duration;

use lagline::arrow::array::{AsArray, Float64Array, RecordBatch, StringArray, TimestampSecondArray};
use lagline::arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use lagline::arrow::util::pretty::pretty_format_batches;
use lagline::operators::Zscore;
use lagline::sql::Session;
use lagline::{Error, Message, Pipeline, Result, Settings, Sink, Source, Watermark, async_trait, columns};
use tokio::sync::mpsc;

const SERVERS: [&str; 4] = ["web-1", "web-2", "web-3", "web-4"];

#[tokio::main]
async fn main() -> Result<()> {
    let (traffic, messages) = mpsc::channel(16);
    let (pager, mut pages) = mpsc::unbounded_channel();

    let mut pipeline = Pipeline::new();
    let requests = pipeline.source_instance("requests", Requests(messages))?;
    let by_minute = Zscore::default().value("latency_ms").across("server").window(Duration::from_secs(60));
    let scores = pipeline.operator("scores", &[requests], by_minute.window_by("time"))?;
    pipeline.sink_instance("pager", &[scores], Pager(pager))?;
    let running = pipeline.start()?;

    let session = Session::new(lagline::registry(), Settings::default())?;
    session.add_graph(&running.monitor())?;

    for minute in 0..2 {
        // The watermark says that the minute is over, and so closes its window.
        let over = Watermark::before("time", (minute + 1) * 60_000_000_000);
        for message in [Message::Batch(requests_of(minute)?), Message::Watermark(over)] {
            traffic.send(message).await.map_err(Error::other)?;
        }
        let Some(slow) = pages.recv().await else { break };
        println!("minute {minute}: slow servers {slow:?}");

        let query = "SELECT server, count(*) AS requests, max(latency_ms) AS worst_ms
                     FROM requests GROUP BY server ORDER BY worst_ms DESC, server LIMIT 1";
        println!("{}", pretty_format_batches(&session.collect(query).await?)?);
    }

    running.stopper().stop();
    running.wait().await.map(drop)
}

fn schema() -> SchemaRef {
    Arc::new(Schema::new(vec![
        Field::new("time", DataType::Timestamp(TimeUnit::Second, None), false),
        Field::new("server", DataType::Utf8, false),
        Field::new("latency_ms", DataType::Float64, false),
    ]))
}

/// Made-up traffic: one request a second to each server. After the first minute, web-3 takes 30 ms longer.
fn requests_of(minute: i64) -> Result<RecordBatch> {
    let requests = || (minute * 60..(minute + 1) * 60).flat_map(|second| SERVERS.map(|server| (second, server)));
    let latency = |(second, server)| (20 + second % 3 + if server == "web-3" && minute > 0 { 30 } else { 0 }) as f64;
    let times = TimestampSecondArray::from_iter_values(requests().map(|(second, _)| second));
    let servers = StringArray::from_iter_values(requests().map(|(_, server)| server));
    let latencies = Float64Array::from_iter_values(requests().map(latency));
    Ok(RecordBatch::try_new(schema(), vec![Arc::new(times), Arc::new(servers), Arc::new(latencies)])?)
}

/// A source of the requests that the program sends it.
struct Requests(mpsc::Receiver<Message>);

#[async_trait]
impl Source for Requests {
    fn schema(&self) -> SchemaRef {
        schema()
    }

    async fn next(&mut self) -> Result<Option<Message>> {
        Ok(self.0.recv().await)
    }

    fn is_live(&self) -> bool {
        true
    }
}

/// A sink that tells the program which servers were flagged.
struct Pager(mpsc::UnboundedSender<Vec<String>>);

#[async_trait]
impl Sink for Pager {
    async fn write(&mut self, scores: RecordBatch) -> Result<()> {
        let servers = columns::texts(&scores, "server")?;
        let flagged = columns::array(&scores, "flagged")?.as_boolean().values().set_indices();
        self.0.send(flagged.filter_map(|row| servers.get(row)).map(String::from).collect()).map_err(Error::other)
    }
}
