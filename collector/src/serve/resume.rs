//! The server's diagnosis: [`Watch`], which takes up each job where the store has it.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use lagline_core::{Message, Notice, NoticeKind, Operator, OperatorFactory, OperatorPlan, Output, Result, columns};
use lagline_diagnosis::{Alert, Change, Watch};

use super::history::History;
use super::sequel::Sequel;
use crate::Alerts;

pub(super) struct Resume {
    pub(super) watch: Watch,
    pub(super) history: Arc<History>,
    pub(super) alerts: Alerts,
}

impl OperatorFactory for Resume {
    const NAME: &str = Watch::NAME;
    const ABOUT: &str = Watch::ABOUT;

    fn plan(self, input: &SchemaRef) -> Result<OperatorPlan> {
        let Self { watch, history, alerts } = self;
        let watch = watch.plan(input)?;
        Ok(OperatorPlan::new(Alert::schema(), move || Resumed {
            watch: watch.instance(),
            history: history.clone(),
            alerts: alerts.clone(),
            sequels: HashMap::new(),
        }))
    }
}

struct Resumed {
    watch: Box<dyn Operator>,
    history: Arc<History>,
    alerts: Alerts,
    /// By job.
    sequels: HashMap<String, Sequel>,
}

impl Resumed {
    /// Replays a job only when it sends again: most jobs of a store have long ended.
    fn recall(&mut self, job: &str, found: &mut Output) {
        let Some(past) = self.history.jobs.get(job).filter(|_| !self.sequels.contains_key(job)) else { return };
        let open = past.iter().filter(|alert| alert.change != Change::Closed);
        open.for_each(|alert| self.alerts.restore(alert.clone()));
        self.sequels.insert(job.into(), Sequel::new(past.clone()));
        if let Err(error) = self.history.replay(job, |batch| self.watch.push(batch, found)) {
            found.report(Notice::new(NoticeKind::Dropped, "a job's steps from before the restart").at(error));
        }
    }

    fn retell(&mut self, mut found: Output, out: &mut Output) -> Result<Vec<Alert>> {
        found.notices().iter().for_each(|notice| out.report(notice.clone()));
        let mut alerts = Vec::new();
        for message in found.take_messages() {
            let Message::Batch(batch) = message else { continue };
            alerts.extend(Alert::from_batch(&batch)?.into_iter().filter_map(|alert| {
                match self.sequels.get_mut(&alert.finding.job) {
                    Some(sequel) => sequel.retell(alert),
                    None => Some(alert),
                }
            }));
        }
        Ok(alerts)
    }

    fn left_behind(&mut self, batch: &RecordBatch) -> Result<Vec<Alert>> {
        let (jobs, steps) = (columns::texts(batch, "job")?, columns::integers(batch, "step")?);
        let mut closed = Vec::new();
        for (job, sequel) in self.sequels.iter_mut().filter(|(_, sequel)| sequel.is_searching()) {
            let its_steps = steps.iter().enumerate().filter(|(row, _)| jobs.get(*row) == Some(job));
            closed.extend(its_steps.filter_map(|(_, step)| step).min().into_iter().flat_map(|step| sequel.reach(step)));
        }
        Ok(closed)
    }
}

fn emit(alerts: &[Alert], out: &mut Output) -> Result<()> {
    if !alerts.is_empty() {
        out.batch(Alert::batch(alerts)?);
    }
    Ok(())
}

impl Operator for Resumed {
    fn push(&mut self, batch: RecordBatch, out: &mut Output) -> Result<()> {
        let mut found = Output::default();
        for job in columns::texts(&batch, "job")?.dictionary().iter().flatten() {
            self.recall(job, &mut found);
        }
        // One sender's senseless rows must not end the diagnosis of all jobs.
        if let Err(error) = self.watch.push(batch.clone(), &mut found) {
            out.report(Notice::new(NoticeKind::Dropped, "a batch of activity that cannot be diagnosed").at(error));
        }
        let mut alerts = self.retell(found, out)?;
        alerts.extend(self.left_behind(&batch)?);
        emit(&alerts, out)
    }

    /// It is the server that ends, and not the jobs: their findings stay open for the next one.
    fn finish(&mut self, out: &mut Output) -> Result<()> {
        let mut found = Output::default();
        self.watch.finish(&mut found)?;
        let mut alerts = self.retell(found, out)?;
        alerts.retain(|alert| alert.change != Change::Closed);
        emit(&alerts, out)
    }

    fn state_bytes(&self) -> usize {
        self.watch.state_bytes()
    }
}
