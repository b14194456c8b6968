//! How far each job has come, and what its probes have lost.

use std::collections::BTreeMap;
use std::time::SystemTime;

use arrow::array::RecordBatch;
use lagline_core::events::Kind;
use lagline_core::{Result, Sink, async_trait, columns};
use lagline_diagnosis::Activity;
use lagline_wire::LOST_EVENTS;

use super::Metrics;
use super::labels::{Labels, job_labels};

/// Beyond this, the job whose last step is the oldest is evicted.
const MAX_JOBS: usize = 256;

#[derive(Clone, Copy, Debug)]
pub(super) struct LastStep {
    pub(super) number: i64,
    /// On the rank that took the longest.
    pub(super) duration_ns: i64,
    pub(super) heard: SystemTime,
}

/// By the job's labels.
#[derive(Debug, Default)]
pub(super) struct Jobs(pub(super) BTreeMap<Labels, LastStep>);

impl Jobs {
    fn hear(&mut self, job: &Labels, step: LastStep) {
        let last = self.0.entry(job.clone()).or_insert(step);
        if step.number > last.number {
            *last = step;
        } else if step.number == last.number {
            last.duration_ns = last.duration_ns.max(step.duration_ns);
        }
        if self.0.len() > MAX_JOBS
            && let Some(oldest) = self.0.iter().min_by_key(|(_, last)| last.heard).map(|(job, _)| job.clone())
        {
            self.0.remove(&oldest);
        }
    }
}

/// Takes `activity`.
pub(super) struct StepSink(pub(super) Metrics);

#[async_trait]
impl Sink for StepSink {
    async fn write(&mut self, batch: RecordBatch) -> Result<()> {
        let steps = Activity::step_times(&batch)?;
        let (mut facts, heard) = (self.0.facts(), SystemTime::now());
        for step in steps {
            facts
                .jobs
                .hear(&job_labels(&step.job), LastStep { number: step.step, duration_ns: step.duration_ns, heard });
        }
        Ok(())
    }
}

/// Takes events. Of what a probe on another node has dropped, only these marks come here.
pub(super) struct LossSink(pub(super) Metrics);

#[async_trait]
impl Sink for LossSink {
    async fn write(&mut self, batch: RecordBatch) -> Result<()> {
        let (kinds, names) = (columns::texts(&batch, "kind")?, columns::texts(&batch, "name")?);
        let is_mark =
            |&row: &usize| names.get(row) == Some(LOST_EVENTS) && kinds.get(row) == Some(Kind::Member.as_str());
        let marks = (0..batch.num_rows()).filter(is_mark).count();
        self.0.facts().steps_with_losses += marks as u64;
        Ok(())
    }
}
