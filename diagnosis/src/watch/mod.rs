//! The diagnosis of a job that is still running.

mod alert;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use lagline_core::{Operator, OperatorFactory, OperatorPlan, Output, Result};
use serde::Deserialize;

pub use self::alert::{Alert, Change};
use crate::hosts::Hosts;
use crate::job::Loader;
use crate::{describe, examination};

/// The operator that turns the `activity` table into [`Alert`]s.
#[derive(Clone, Debug, Deserialize)]
#[serde(default)]
pub struct Watch {
    min_cost: f64,
}

impl Default for Watch {
    fn default() -> Self {
        Self { min_cost: 0.02 }
    }
}

impl Watch {
    /// The share of the job's time that a fault has to cost to be a finding; by default 0.02.
    #[must_use]
    pub fn min_cost(mut self, share: f64) -> Self {
        self.min_cost = share;
        self
    }
}

impl OperatorFactory for Watch {
    const NAME: &str = "watch";
    const ABOUT: &str = "The findings of a running job, as they open and close.";

    fn plan(self, _: &SchemaRef) -> Result<OperatorPlan> {
        Ok(OperatorPlan::new(Alert::schema(), move || Watching(Loader::default(), self.min_cost)))
    }
}

struct Watching(Loader, f64);

impl Operator for Watching {
    fn push(&mut self, batch: RecordBatch, _: &mut Output) -> Result<()> {
        self.0.push(&batch)
    }

    fn finish(&mut self, out: &mut Output) -> Result<()> {
        let mut alerts = Vec::new();
        for name in self.0.job_names() {
            let Some(job) = self.0.take(&name, &Hosts::default())? else { continue };
            let report = describe::report(&job, &examination::examine(&job, self.1));
            for (number, finding) in (1..).zip(report.findings) {
                alerts.extend([Change::Opened, Change::Closed].map(|change| Alert {
                    change,
                    id: format!("{number}"),
                    time_ns: None,
                    at_step: job.steps.last().copied(),
                    finding: finding.clone(),
                }));
            }
        }
        out.batch(Alert::batch(&alerts)?);
        Ok(())
    }
}
