//! A node of a simulated job, which reduces its events and forwards them. The command's tests use it too.

use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use lagline_collector::Alerts;
use lagline_collector::access::Address;
use lagline_collector::flight::Forward;
use lagline_collector::reduce::{self, Keep};
use lagline_core::arrow::array::{BooleanArray, RecordBatch};
use lagline_core::arrow::compute::{concat_batches, filter_record_batch};
use lagline_core::{Monitor, Pipeline, Running, Watermark, columns, events};
use lagline_simulator::simulate::{Fault, FaultKind, Simulate};
use lagline_sources::{Feed, FeedSender};
use lagline_store::Snapshot;

pub(crate) const TABLES: [&str; 3] = ["activity", "summaries", "events"];
pub(crate) const STEPS: i64 = 45;
pub(crate) const SLOW_RANK: i64 = 2;
pub(crate) const PATIENCE: Duration = Duration::from_secs(240);

/// The events of four ranks, of which one is slow from step 15.
pub(crate) async fn slowed_job() -> RecordBatch {
    let fault = Fault::new(FaultKind::Compute).ranks([SLOW_RANK as _]).factor(2.0).from_step(15);
    let mut pipeline = Pipeline::new();
    let events = pipeline.source("job", Simulate::new(1).data(4).steps(STEPS as _).fault(fault)).unwrap();
    concat_batches(&events::schema(), &pipeline.collect(events).await.unwrap()).unwrap()
}

/// Rows without a step count as step 0.
fn part(job: &RecordBatch, ranks: &Range<i64>, step: i64) -> RecordBatch {
    let [its_ranks, its_steps] = ["rank", "step"].map(|name| columns::integers(job, name).unwrap());
    let rows = its_ranks.iter().zip(&its_steps);
    let wanted = rows.map(|(rank, its_step)| Some(ranks.contains(&rank.unwrap()) && its_step.unwrap_or(0) == step));
    filter_record_batch(job, &BooleanArray::from_iter(wanted)).unwrap()
}

pub(crate) struct Node {
    job: RecordBatch,
    ranks: Range<i64>,
    feed: FeedSender,
    running: Running,
    pub(crate) alerts: Alerts,
    pub(crate) warnings: Arc<Mutex<Vec<String>>>,
}

impl Node {
    pub(crate) fn start(job: &RecordBatch, ranks: Range<i64>, to: &Address, tune: fn(Forward) -> Forward) -> Self {
        let (mut pipeline, (source, feed)) = (Pipeline::new(), Feed::new(events::schema()));
        let (alerts, warnings) = (Alerts::default(), Arc::<Mutex<Vec<String>>>::default());
        let events = pipeline.source("job", source).unwrap();
        let reduced = reduce::attach(&mut pipeline, events, Keep::Findings, &alerts).unwrap();
        let told = warnings.clone();
        let forward = Forward::new(to, alerts.clone(), move |warning| told.lock().unwrap().push(warning.into()));
        tune(forward.last_wait(PATIENCE)).attach(&mut pipeline, &reduced).unwrap();
        Self { job: job.clone(), ranks, feed, running: pipeline.start().unwrap(), alerts, warnings }
    }

    pub(crate) async fn run_step(&self, step: i64) {
        self.feed.send(part(&self.job, &self.ranks, step)).await.unwrap();
        let jobs = columns::texts(&self.job, "job").unwrap();
        for rank in self.ranks.clone() {
            let watermark = Watermark::before("step", step + 1).within("job", jobs.get(0).unwrap());
            self.feed.watermark(watermark.within("rank", rank)).await.unwrap();
        }
    }

    pub(crate) async fn end(self) -> Monitor {
        drop(self.feed);
        self.running.wait().await.unwrap()
    }
}

pub(crate) async fn run_steps(nodes: &[Node], steps: Range<i64>) {
    for step in steps {
        for node in nodes {
            node.run_step(step).await;
        }
    }
}

pub(crate) fn forwarded_rows(nodes: &[Monitor], table: &str) -> u64 {
    nodes.iter().map(|node| node.counter(&format!("forward_{table}"), "rows_in").unwrap()).sum()
}

pub(crate) fn stored_rows(store: &Path, table: &str) -> u64 {
    Snapshot::read(store).unwrap().files(table).iter().map(|file| file.rows).sum()
}

pub(crate) async fn until(mut holds: impl FnMut() -> bool) {
    let wait = async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(PATIENCE, wait).await.expect("the condition never held");
}
