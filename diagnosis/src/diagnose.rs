//! The `diagnose` operator, and the way to a [`Report`] from a pipeline.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use lagline_core::{
    Error, Message, Node, Operator, OperatorFactory, OperatorPlan, Output, Pipeline, Result, Scalar, Sink, Watermark,
    async_trait,
};
use serde::Deserialize;

use crate::activity::Activity;
use crate::hang::Scenes;
use crate::hosts::Hosts;
use crate::job::Loader;
use crate::report::Report;
use crate::table::strings;
use crate::tables::Table;

pub(crate) const DEFAULT_MIN_COST: f64 = 0.02;

pub(crate) fn check_min_cost(share: f64) -> Result<()> {
    let refusal = || Error::config(format!("option `min_cost` is a share from 0 to 1, not {share}"));
    (0.0..=1.0).contains(&share).then_some(()).ok_or_else(refusal)
}

/// The diagnosis. As an operator it reads events, or the `activity` table, and emits findings.
///
/// ```
/// use lagline_core::events::{self, Event, EventBuilder, Kind};
/// use lagline_core::{BatchSource, Pipeline};
/// use lagline_diagnosis::{Cause, Diagnose};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> lagline_core::Result<()> {
/// let mut rows = EventBuilder::new();
/// for (rank, step) in (0..4).flat_map(|rank| (0..10).map(move |step| (rank, step))) {
///     let mut event = Event::new(Kind::Phase, "forward");
///     (event.rank, event.step) = (Some(rank), Some(step));
///     event.duration_ns = Some(if rank == 2 { 150_000_000 } else { 100_000_000 });
///     rows.push(&event)?;
/// }
///
/// let mut pipeline = Pipeline::new();
/// let events = pipeline.source_instance("events", BatchSource::new(events::schema(), [rows.finish()?]))?;
/// let report = Diagnose::default().report(pipeline, events).await?;
/// assert_eq!((report.findings[0].cause, &report.findings[0].ranks[..]), (Cause::Compute, &[2][..]));
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Deserialize)]
#[serde(default)]
pub struct Diagnose {
    min_cost: f64,
    hosts: Option<PathBuf>,
    table: Table,
}

impl Default for Diagnose {
    fn default() -> Self {
        Self { min_cost: DEFAULT_MIN_COST, hosts: None, table: Table::default() }
    }
}

impl Diagnose {
    /// The share of the job's time that a fault has to cost to be a finding; by default 0.02.
    #[must_use]
    pub fn min_cost(mut self, share: f64) -> Self {
        self.min_cost = share;
        self
    }

    /// A file that says where each rank ran: lines of `RANK HOST [DEVICE]`, or a launcher's `HOST [slots=N]`.
    #[must_use]
    pub fn hosts(mut self, path: impl Into<PathBuf>) -> Self {
        self.hosts = Some(path.into());
        self
    }

    /// Runs `pipeline` to its end, and diagnoses the output of `events`.
    pub async fn report(self, mut pipeline: Pipeline, events: Node) -> Result<Report> {
        let report = self.attach(&mut pipeline, events)?;
        pipeline.run().await?;
        Ok(report.take())
    }

    /// Adds the nodes `activity`, `reports` and `report` after `events`, for a caller that runs the pipeline itself.
    pub fn attach(self, pipeline: &mut Pipeline, events: Node) -> Result<PendingReport> {
        let activity = pipeline.derive(Activity::NAME, events, Activity::OF_WHOLE_RANKS)?;
        let reports = pipeline.operator("reports", &[activity], Self { table: Table::Reports, ..self })?;
        let pending = PendingReport(Arc::default());
        pipeline.sink_instance("report", &[reports], ReportSink(pending.0.clone()))?;
        Ok(pending)
    }
}

impl OperatorFactory for Diagnose {
    const NAME: &str = "diagnose";
    const ABOUT: &str = "Which rank holds a job up, since when, why, and at what cost.";
    const FILE_OPTIONS: &[&str] = &["hosts"];

    fn plan(self, input: &SchemaRef) -> Result<OperatorPlan> {
        check_min_cost(self.min_cost)?;
        let hosts = Arc::new(self.hosts.as_deref().map(Hosts::from_file).transpose()?.unwrap_or_default());
        let activity =
            input.column_with_name("part").is_none().then(|| Activity::OF_WHOLE_RANKS.plan(input)).transpose()?;
        let reads = activity.as_ref().and_then(OperatorPlan::input_columns);
        let plan = OperatorPlan::new(self.table.schema(), move || Diagnosing {
            activity: activity.as_ref().map(OperatorPlan::instance),
            loader: Loader::default(),
            scenes: Scenes::default(),
            hosts: hosts.clone(),
            options: self.clone(),
        });
        // One instance takes the jobs in order, so that the rows come in one order on any number of threads.
        Ok(reads.into_iter().fold(plan, OperatorPlan::reads))
    }
}

struct Diagnosing {
    /// Present where the input is events.
    activity: Option<Box<dyn Operator>>,
    loader: Loader,
    scenes: Scenes,
    hosts: Arc<Hosts>,
    options: Diagnose,
}

impl Diagnosing {
    fn through_activity(&mut self, call: impl FnOnce(&mut dyn Operator, &mut Output) -> Result<()>) -> Result<()> {
        let mut out = Output::default();
        self.activity.as_deref_mut().map_or(Ok(()), |activity| call(activity, &mut out))?;
        out.take_messages().iter().try_for_each(|message| match message {
            Message::Batch(batch) => self.load(batch),
            _ => Ok(()),
        })
    }

    fn load(&mut self, activity: &RecordBatch) -> Result<()> {
        self.scenes.push(activity)?;
        self.loader.push(activity)
    }

    fn emit(&mut self, job: &str, out: &mut Output) -> Result<()> {
        let scene = self.scenes.take(job);
        if let Some(job) = self.loader.take(job, &self.hosts)? {
            self.options
                .table
                .batches(&job, &scene, self.options.min_cost)?
                .into_iter()
                .for_each(|batch| out.batch(batch));
        }
        Ok(())
    }
}

impl Operator for Diagnosing {
    fn push(&mut self, batch: RecordBatch, _: &mut Output) -> Result<()> {
        match self.activity {
            Some(_) => self.through_activity(|activity, out| activity.push(batch, out)),
            None => self.load(&batch),
        }
    }

    fn advance(&mut self, watermark: &Watermark, out: &mut Output) -> Result<()> {
        self.through_activity(|activity, out| activity.advance(watermark, out))?;
        match (watermark.bound(), watermark.scope()) {
            (None, [(column, Scalar::Text(job))]) if &**column == "job" && !self.loader.may_resume_another(job) => {
                self.emit(job, out)
            }
            _ => Ok(()),
        }
    }

    fn finish(&mut self, out: &mut Output) -> Result<()> {
        self.through_activity(|activity, out| activity.finish(out))?;
        self.loader.job_names().iter().try_for_each(|job| self.emit(job, out))
    }

    fn state_bytes(&self) -> usize {
        self.loader.bytes() + self.activity.as_ref().map_or(0, |activity| activity.state_bytes())
    }
}

/// The report of a pipeline that [`Diagnose::attach`] was called on.
#[derive(Debug)]
pub struct PendingReport(Arc<Mutex<Vec<Report>>>);

impl PendingReport {
    /// The report on the jobs diagnosed so far: on all of them, once the pipeline has ended.
    pub fn take(self) -> Report {
        Report::joined(std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner)))
    }
}

struct ReportSink(Arc<Mutex<Vec<Report>>>);

#[async_trait]
impl Sink for ReportSink {
    async fn write(&mut self, batch: RecordBatch) -> Result<()> {
        for json in strings(&batch, "report")? {
            let report = serde_json::from_str(json).map_err(Error::other)?;
            self.0.lock().unwrap_or_else(PoisonError::into_inner).push(report);
        }
        Ok(())
    }
}
