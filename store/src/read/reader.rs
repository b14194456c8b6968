//! Decodes a store's files on several threads.

use std::collections::BTreeSet;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::compute::cast;
use lagline_core::blocking::{Put, Request, for_each_ordered};
use lagline_core::columns::repeated_text;
use lagline_core::{Error, Message, Result, events};
use lagline_jobs as jobs;

use super::plan::FileRead;
use crate::parquet::ParquetFile;

/// A large file is shared between threads in parts of about one row group.
const PART_ROWS: u64 = 128 << 10;
/// The row count comes from a record that may be damaged.
const MAX_PARTS: u64 = 4096;

pub(super) struct Reader<'a> {
    pub(super) table: &'a str,
    pub(super) request: &'a Request,
    /// Overrides the rows' own jobs.
    pub(super) job: Option<&'a str>,
}

struct Part<'a> {
    read: &'a FileRead<'a>,
    number: usize,
    count: usize,
    /// The bytes of the files up to and with this one.
    done_bytes: u64,
}

impl Reader<'_> {
    pub(super) fn read(&self, reads: Vec<FileRead<'_>>, put: Put<'_, Message>) -> Result<()> {
        let (mut parts, mut done_bytes) = (Vec::new(), 0_u64);
        for read in &reads {
            let count = read.end_row.saturating_sub(read.skipped_rows).div_ceil(PART_ROWS).clamp(1, MAX_PARTS) as usize;
            done_bytes = done_bytes.saturating_add(read.file.bytes);
            parts.extend((0..count).map(|number| Part { read, number, count, done_bytes }));
        }
        let context = &self.request.context;
        let work = |part: &Part<'_>, put: Put<'_, Message>| {
            self.read_part(part, put)?;
            if part.number + 1 < part.count {
                return Ok(());
            }
            context.progress(part.done_bytes, done_bytes);
            part.read.after.iter().cloned().try_for_each(put)
        };
        for_each_ordered(&parts, context.settings().threads, work, put)
    }

    fn read_part(&self, part: &Part<'_>, put: Put<'_, Message>) -> Result<()> {
        let FileRead { snapshot, file: record, skipped_rows, end_row, .. } = part.read;
        let located = snapshot.find(self.table, record)?;
        let (path, rows_before) = (located.path.clone(), located.rows_before);
        let mut file = ParquetFile::committed(located)?;
        if self.table == events::TABLE {
            file = file.with_dictionaries();
        }
        let mut wanted = BTreeSet::from_iter(self.request.schema.fields().iter().map(|field| field.name().as_str()));
        wanted.extend(snapshot.is_renumbered().then_some(jobs::NAME));
        let columns = Vec::from_iter(BTreeSet::from_iter(wanted.iter().flat_map(|name| file.schema().index_of(name))));
        // Parts go by rows, as the file may be written again, with other groups, between two of them.
        let first = rows_before + skipped_rows + part.number as u64 * PART_ROWS;
        let end = if part.number + 1 == part.count { rows_before + end_row } else { first + PART_ROWS };
        let mut groups = file.row_groups(&self.request.scan);
        groups.retain(|group| group.rows_before < end && first < group.rows_before + group.rows);
        for group in &groups {
            let mut place = group.rows_before;
            file.read(*group, &columns, self.request.context.settings().batch_rows, &mut |batch| {
                let rows = batch.num_rows() as u64;
                let [from, to] = [first, end].map(|row| row.saturating_sub(place).min(rows) as usize);
                place += rows;
                let batch = snapshot.renumber(batch.slice(from, to - from)).and_then(|batch| self.fit(&batch));
                put(Message::Batch(batch.map_err(|cause| Error::input(&path, cause))?))
            })?;
        }
        Ok(())
    }

    /// Gives a batch exactly the wanted columns and types.
    fn fit(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let (schema, rows) = (&self.request.schema, batch.num_rows());
        let columns = schema.fields().iter().map(|field| match (self.job, batch.column_by_name(field.name())) {
            (Some(job), _) if field.name() == "job" => repeated_text(job, rows),
            (_, Some(array)) => Ok(cast(array, field.data_type())?),
            (_, None) => Ok(jobs::default_column(field, rows)),
        });
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(RecordBatch::try_new_with_options(schema.clone(), columns.collect::<Result<_>>()?, &options)?)
    }
}
