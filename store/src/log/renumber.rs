//! A view of a store with its runs renumbered, for reading it together with other stores.

use std::collections::HashMap;
use std::sync::Mutex;

use arrow::array::RecordBatch;
use lagline_core::Result;
use lagline_jobs::{self as jobs, FIRST_RUN, JobId};

use super::data_file::DataFile;
use super::snapshot::Snapshot;

impl Snapshot {
    /// The same rows, with these new `numbers` for some runs. It is for reading only.
    pub(crate) fn renumbered(&self, numbers: HashMap<JobId, i64>) -> Self {
        let mut tables = self.tables.clone();
        for table in tables.values_mut() {
            table.files.values_mut().for_each(|(_, file)| renumber(file, &numbers));
            for capture in table.inputs.values_mut().flat_map(|input| &mut input.record.captures) {
                let JobId { name, run } = capture.id();
                capture.set_id(JobId::new(name, numbers.get(&capture.id()).copied().unwrap_or(run)));
            }
        }
        let (folder, checksum) = (self.folder.clone(), self.checksum.clone());
        Self { folder, sequence: self.sequence, checksum, tables, later: Mutex::default(), numbers }
    }

    /// Whether its rows have to be [renumbered](Self::renumber), which takes their `job`.
    pub(crate) fn is_renumbered(&self) -> bool {
        !self.numbers.is_empty()
    }

    /// Gives rows from its files the numbers that its records have.
    pub(crate) fn renumber(&self, batch: RecordBatch) -> Result<RecordBatch> {
        if !self.is_renumbered() || batch.column_by_name(jobs::NAME).is_none() {
            return Ok(batch);
        }
        jobs::renumber(jobs::with_runs(batch)?, |it| Ok(self.numbers.get(&it.job()).copied().unwrap_or(it.run)))
    }
}

fn renumber(file: &mut DataFile, numbers: &HashMap<JobId, i64>) {
    for span in &mut file.jobs {
        if let Some(run) = span.id().and_then(|job| numbers.get(&job)) {
            span.job_run = Some(*run).filter(|run| *run != FIRST_RUN);
        }
    }
    file.pieces.iter_mut().for_each(|piece| renumber(piece, numbers));
}
