//! The tables that are lists in a report, and the operator that takes them from `reports`.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use lagline_core::{Error, Operator, OperatorFactory, OperatorPlan, Output, Result, columns};
use serde::Deserialize;

use super::rows::{FindingRow, JobRow, NoteRow, SuspectRow, batches};
use crate::report::Report;
use crate::table::Row;

const COLUMN: &str = "report";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ReportList {
    #[default]
    Findings,
    Suspects,
    Notes,
    Jobs,
}

impl ReportList {
    pub(super) fn schema(self) -> SchemaRef {
        match self {
            Self::Findings => FindingRow::schema(),
            Self::Suspects => SuspectRow::schema(),
            Self::Notes => NoteRow::schema(),
            Self::Jobs => JobRow::schema(),
        }
    }

    pub(super) fn batches(self, report: Report) -> Result<Vec<RecordBatch>> {
        match self {
            Self::Findings => batches(report.findings.into_iter().map(FindingRow::new)),
            Self::Suspects => batches(report.suspects.into_iter().map(SuspectRow::new)),
            Self::Notes => batches(report.notes.into_iter().map(NoteRow::new)),
            Self::Jobs => batches(report.jobs.into_iter().map(JobRow::new)),
        }
    }
}

/// With it, a query of several of those tables needs one diagnosis.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
pub struct ReportRows {
    table: ReportList,
}

impl OperatorFactory for ReportRows {
    const NAME: &str = "report_rows";
    const ABOUT: &str = "The findings, suspects, notes or jobs in rows of `reports`.";
    const OPTION_DOCS: &[(&str, &str)] =
        &[("table", "`'findings'`, `'suspects'`, `'notes'` or `'jobs'`; by default `'findings'`.")];

    fn plan(self, input: &SchemaRef) -> Result<OperatorPlan> {
        columns::field(input, COLUMN)?;
        Ok(OperatorPlan::new(self.table.schema(), move || self).reads([COLUMN]))
    }
}

impl Operator for ReportRows {
    fn push(&mut self, batch: RecordBatch, out: &mut Output) -> Result<()> {
        let texts = columns::texts(&batch, COLUMN)?;
        for json in (0..batch.num_rows()).filter_map(|row| texts.get(row)) {
            let report = serde_json::from_str(json)
                .map_err(|error| Error::other(format!("a value of `{COLUMN}` is not a report: {error}")))?;
            self.table.batches(report)?.into_iter().for_each(|batch| out.batch(batch));
        }
        Ok(())
    }
}
