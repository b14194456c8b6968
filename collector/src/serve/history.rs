//! What the store held when the server started.

use std::collections::HashMap;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use lagline_core::{Error, Result, columns};
use lagline_diagnosis::Alert;
use lagline_jobs::{self as jobs, JobId};
use lagline_store::{DataFile, Located, Snapshot};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use super::writer::Positions;
use crate::flight::Table;

/// How many of a job's last steps the diagnosis sees again.
const REPLAYED_STEPS: i64 = 100;

pub(super) struct History {
    pub(super) snapshot: Snapshot,
    /// For each job that has rows: the last alert about each of its findings.
    pub(super) jobs: HashMap<JobId, Vec<Alert>>,
}

impl History {
    pub(super) fn read(snapshot: Snapshot) -> Result<Self> {
        let spans = snapshot.files(Table::Activity.name()).into_iter().flat_map(|file| &file.jobs);
        let mut jobs: HashMap<_, _> = spans.filter_map(|span| Some((span.id()?, Vec::<Alert>::new()))).collect();
        for file in snapshot.files(Alert::TABLE) {
            read_file(&snapshot, Alert::TABLE, file, |batch| {
                for alert in Alert::from_batch(&batch)? {
                    let known = jobs.entry(alert.finding.job_id()).or_default();
                    known.retain(|earlier| earlier.id != alert.id);
                    known.push(alert);
                }
                Ok(())
            })?;
        }
        Ok(Self { snapshot, jobs })
    }

    pub(super) fn senders(&self, table: Table) -> Positions {
        self.snapshot.senders(table.name())
    }
}

/// The activity of a job's last steps. It goes by the commits, since each rank's rows have to keep their order.
pub(super) fn replay(snapshot: &Snapshot, job: &JobId, mut put: impl FnMut(RecordBatch) -> Result<()>) -> Result<()> {
    let first_step = last_step(snapshot, job)?.map_or(i64::MIN, |last| last.saturating_sub(REPLAYED_STEPS));
    let is_recent = |step: Option<i64>| step.is_none_or(|step| step >= first_step);
    let mut files = files_of(snapshot, job).filter(|(_, last_step)| is_recent(*last_step));
    files.try_for_each(|(file, _)| {
        read_file(snapshot, Table::Activity.name(), file, |batch| {
            let batch = jobs::with_runs(jobs::filter(&batch, |own| own == job)?)?;
            let wanted =
                BooleanArray::from_iter(columns::integers(&batch, "step")?.iter().map(|it| Some(is_recent(it))));
            put(filter_record_batch(&batch, &wanted)?)
        })
    })
}

/// The step of its last row. The highest step may be a window of time, from before the job began its steps.
fn last_step(snapshot: &Snapshot, job: &JobId) -> Result<Option<i64>> {
    let mut last = None;
    if let Some((file, _)) = files_of(snapshot, job).rfind(|(_, last_step)| last_step.is_some()) {
        read_file(snapshot, Table::Activity.name(), file, |batch| {
            let steps = columns::integers(&jobs::filter(&batch, |own| own == job)?, "step")?;
            last = steps.iter().flatten().next_back().or(last);
            Ok(())
        })?;
    }
    Ok(last)
}

/// Each with the highest step that it has of the job.
fn files_of<'a>(snapshot: &'a Snapshot, job: &JobId) -> impl DoubleEndedIterator<Item = (&'a DataFile, Option<i64>)> {
    snapshot.files(Table::Activity.name()).into_iter().filter_map(move |file| {
        let span = file.jobs.iter().find(|span| span.id().as_ref() == Some(job))?;
        Some((file, span.steps.map(|(_, last)| last)))
    })
}

fn read_file(
    snapshot: &Snapshot,
    table: &str,
    wanted: &DataFile,
    mut put: impl FnMut(RecordBatch) -> Result<()>,
) -> Result<()> {
    let Located { path, file, rows_before, .. } = snapshot.locate(table, wanted)?;
    let reader = ParquetRecordBatchReaderBuilder::try_new(file)
        .and_then(|builder| builder.with_offset(rows_before as usize).with_limit(wanted.rows as usize).build());
    let mut batches = reader.map_err(|cause| Error::input(&path, cause))?;
    batches.try_for_each(|batch| put(batch.map_err(|cause| Error::input(&path, cause))?))
}
