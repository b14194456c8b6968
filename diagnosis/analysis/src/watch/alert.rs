//! A finding that has opened, changed or closed.

use std::fmt::{self, Display, Formatter};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use lagline_core::{Error, Result, printable};
use serde::{Deserialize, Serialize};

use super::steps::Now;
use crate::report::styled::{Style, StyledText};
use crate::report::{Finding, text};
use crate::spelled::spelled;
use crate::table::{Row, strings, table};

spelled! {
    /// What has happened to a finding.
    pub enum Change {
        /// The fault has been found.
        Opened = "opened",
        /// Its cause or its ranks have changed, or it has turned out to be a drift.
        Updated = "updated",
        /// The fault is over, or the job is.
        Closed = "closed",
    }
}

/// News of a finding in a running job. As JSON it has the finding's fields beside its own; its `Display` is for people.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Alert {
    /// What has happened.
    pub change: Change,
    /// The same in all alerts about one fault, and different for any other fault of the job.
    pub id: String,
    /// The end of the last step that had been seen, or the moment of a hang; from the Unix epoch.
    pub time_ns: Option<i64>,
    /// The last step that had been seen.
    pub at_step: Option<i64>,
    /// The fault, as it was known then.
    #[serde(flatten)]
    pub finding: Finding,
}

/// A fault whose alert has opened and not closed.
pub(super) struct OpenAlert {
    pub(super) id: String,
    pub(super) finding: Finding,
}

impl OpenAlert {
    pub(super) fn alert(&self, change: Change, now: Now) -> Alert {
        Alert { change, id: self.id.clone(), time_ns: now.time_ns, at_step: now.step, finding: self.finding.clone() }
    }
}

table! {
    struct AlertRow(alert: Alert, json: String) {
        job: String = alert.finding.job,
        id: String = alert.id,
        change: &'static str = alert.change.as_str(),
        time_ns: Option<i64> = alert.time_ns,
        at_step: Option<i64> = alert.at_step,
        cause: &'static str = alert.finding.cause.as_str(),
        ranks: Vec<i64> = alert.finding.ranks,
        hosts: Vec<String> = alert.finding.hosts,
        first_step: Option<i64> = alert.finding.first_step,
        last_step: Option<i64> = alert.finding.last_step,
        cost: f64 = alert.finding.cost,
        summary: String = alert.finding.summary,
        alert: String = json,
        job_run: i64 = alert.finding.job_run,
    }
}

impl Alert {
    /// The name of the table of alerts, in a store and in SQL.
    pub const TABLE: &str = "alerts";

    /// The columns of that table. `alert` holds the whole as JSON.
    pub fn schema() -> SchemaRef {
        AlertRow::schema()
    }

    /// The alerts in rows of that table.
    pub fn from_batch(batch: &RecordBatch) -> Result<Vec<Self>> {
        strings(batch, "alert")?.map(|json| serde_json::from_str(json).map_err(Error::other)).collect()
    }

    /// These alerts as rows of that table.
    pub fn batch(alerts: &[Self]) -> Result<RecordBatch> {
        let row = |alert: &Self| Ok(AlertRow::new(alert.clone(), serde_json::to_string(alert).map_err(Error::other)?));
        AlertRow::batch(&alerts.iter().map(row).collect::<Result<Vec<_>>>()?)
    }

    /// Its text, for a caller that colours it.
    pub fn styled(&self) -> StyledText {
        let at_step = self.at_step.map_or(String::new(), |step| format!(" at step {step}"));
        let heading = format!("finding {} {}{at_step} ({})", self.id, self.change.as_str(), self.finding.job_id());
        let mut styled = StyledText::default();
        if self.change == Change::Closed {
            styled.line(Style::Plain, printable(&format!("{heading}: {}", self.finding.summary)));
        } else {
            styled.line(Style::Plain, printable(&heading));
            text::write_finding(&mut styled, &self.finding);
        }
        styled
    }
}

impl Display for Alert {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.styled().fmt(f)
    }
}
