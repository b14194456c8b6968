//! Writes committed files again as one, which has them as its pieces.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch, StringArray};
use arrow::compute::{cast, filter_record_batch};
use arrow::datatypes::{Schema, SchemaRef};
use lagline_core::{Context, Error, Result, events};
use lagline_jobs as jobs;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use super::file_schema::FileSchema;
use super::open_file::OpenFile;
use super::spans::Spans;
use crate::layout;
use crate::log::{self, Change, DataFile, Located, Outcome, Snapshot, Writer};
use crate::parquet::failure;

const BATCH_ROWS: usize = 8192;

/// Says which rows of a batch stay.
pub type RowFilter<'a> = &'a dyn Fn(&RecordBatch) -> Result<BooleanArray>;

/// Which rows of some files are written again, and how.
#[derive(Default)]
pub(super) struct Rows<'a> {
    /// The store that has the files, if it is not the writer's own.
    pub(super) from: Option<&'a Snapshot>,
    /// The names of the pieces that are left out.
    pub(super) left_out: Option<&'a HashSet<String>>,
    pub(super) filter: Option<RowFilter<'a>>,
    /// Overrides the rows' own jobs.
    pub(super) job: Option<&'a str>,
    /// Set if secrets are left out, which is reported there.
    pub(super) screening: Option<&'a Context>,
}

/// The columns of a committed file, or those that are `wanted`, and its rows.
pub(crate) fn read(
    snapshot: &Snapshot,
    table: &str,
    record: &DataFile,
    wanted: Option<&[&str]>,
) -> Result<(SchemaRef, impl Iterator<Item = Result<RecordBatch>> + use<>)> {
    let Located { path, file, all_rows, rows_before, .. } = snapshot.locate(table, record)?;
    let mut builder = ParquetRecordBatchReaderBuilder::try_new(file).map_err(failure(&path))?;
    let metadata = builder.metadata().file_metadata();
    let pair = metadata.key_value_metadata().into_iter().flatten().find(|pair| pair.key == layout::VERSION_KEY);
    layout::check_version(&path, pair.and_then(|pair| pair.value.as_ref()?.parse().ok()).unwrap_or(0))?;
    if metadata.num_rows().unsigned_abs() != all_rows {
        let cause = format!("it has {} rows, but was committed with {all_rows}", metadata.num_rows());
        return Err(Error::input(path, cause));
    }
    let schema = Arc::new(Schema::new(builder.schema().fields().clone()));
    if let Some(wanted) = wanted {
        let mask = ProjectionMask::columns(builder.parquet_schema(), wanted.iter().copied());
        builder = builder.with_projection(mask);
    }
    let builder = builder.with_offset(rows_before as usize).with_limit(record.rows as usize);
    let batches = builder.with_batch_size(BATCH_ROWS).build().map_err(failure(&path))?;
    Ok((schema, batches.map(move |batch| batch.map_err(|cause| Error::input(&path, cause)))))
}

/// Stages a file with the `wanted` rows of `files`. `None` if no row stays.
pub(super) fn merge(
    writer: &mut Writer,
    table: &str,
    files: &[DataFile],
    wanted: &Rows<'_>,
) -> Result<Option<DataFile>> {
    let root = wanted.from.unwrap_or(writer.snapshot()).root().to_owned();
    let (mut merged, mut pieces) = (None, Vec::new());
    let has_later_runs = files.iter().flat_map(|file| &file.jobs).any(|span| span.job_run.is_some());
    for file in files {
        let (schema, mut batches) = read(wanted.from.unwrap_or(writer.snapshot()), table, file, None)?;
        let (file_schema, open) = match &mut merged {
            Some(merged) => merged,
            none => {
                let mut file_schema = FileSchema::new(
                    table,
                    &match table {
                        events::TABLE => events::schema(),
                        _ if has_later_runs => jobs::with_run_column(&schema),
                        _ => schema.clone(),
                    },
                )?;
                if let Some(context) = wanted.screening {
                    file_schema = file_schema.without_secrets(context);
                }
                let open = OpenFile::stage(writer, &file_schema)?;
                none.insert((file_schema, open))
            }
        };
        if table != events::TABLE && !have_same_columns(&schema, &file_schema.schema) {
            let cause = format!("{table}/{} has other columns than the files before it", file.name);
            return Err(Error::input(&root, cause));
        }
        let mut rest = RecordBatch::new_empty(schema);
        for piece in file.as_pieces() {
            let (mut unread, mut rows, mut spans, mut ranges) = (piece.rows as usize, 0, Spans::default(), Vec::new());
            while unread > 0 {
                if rest.num_rows() == 0 {
                    let short = || Error::input(&root, format!("{table}/{} lacks rows", file.name));
                    let batch = batches.next().ok_or_else(short)??;
                    rest = file_schema
                        .fit(&wanted.from.into_iter().try_fold(batch, |batch, from| from.renumber(batch))?)?;
                }
                let (count, place) = (unread.min(rest.num_rows()), piece.rows - unread as u64);
                let mut batch = rest.slice(0, count);
                (rest, unread) = (rest.slice(count, rest.num_rows() - count), unread - count);
                if wanted.left_out.is_some_and(|names| names.contains(&piece.name)) {
                    continue;
                }
                if let Some(filter) = wanted.filter {
                    let stays = filter(&batch)?;
                    for (start, end) in stays.values().set_slices().filter(|_| piece.row_numbers.is_some()) {
                        log::add_range(&mut ranges, place + start as u64..place + end as u64);
                    }
                    batch = filter_record_batch(&batch, &stays)?;
                }
                if let Some(job) = wanted.job {
                    batch = with_job(&batch, job)?;
                }
                rows += batch.num_rows() as u64;
                spans.add(&batch)?;
                open.write(&batch)?;
            }
            let mut kept = piece.clone();
            if rows < piece.rows {
                kept.row_numbers =
                    piece.row_numbers.as_ref().map(|row_numbers| row_numbers.keeping(piece.rows, &ranges));
            }
            (kept.rows, kept.jobs, kept.checksum) = (rows, spans.finish(), None);
            pieces.extend((rows > 0).then_some(kept));
        }
    }
    let Some((_, open)) = merged else { return Ok(None) };
    let mut whole = open.finish()?;
    if pieces.is_empty() {
        return writer.discard(&whole).map(|()| None);
    }
    pieces.iter_mut().for_each(|piece| piece.bytes = whole.bytes * piece.rows / whole.rows);
    whole.pieces = pieces;
    Ok(Some(whole))
}

fn with_job(batch: &RecordBatch, job: &str) -> Result<RecordBatch> {
    let mut columns = batch.columns().to_vec();
    if let Some((index, field)) = batch.schema_ref().column_with_name("job") {
        let jobs = StringArray::from_iter_values(std::iter::repeat_n(job, batch.num_rows()));
        columns[index] = cast(&jobs, field.data_type())?;
    }
    Ok(RecordBatch::try_new(batch.schema(), columns)?)
}

/// Files of format version 1 lack the run, so that does not count.
pub(super) fn have_same_columns(a: &Schema, b: &Schema) -> bool {
    let fields = [a, b].map(|schema| schema.fields().iter().filter(|field| field.name() != jobs::RUN));
    let [a, b] = fields.map(|fields| fields.map(|field| (field.name(), field.data_type())));
    a.eq(b)
}

/// Commits new rows. Where an input has grown, the compacted files that hold its old rows are written without them.
pub(super) fn commit(writer: &mut Writer, changes: &[Change]) -> Result<Outcome> {
    loop {
        if changes.iter().flat_map(|change| &change.inputs).any(|input| input.replaces.is_some()) {
            writer.catch_up()?;
        }
        let (mut changes, mut rewritten) = (changes.to_vec(), Vec::new());
        for change in &mut changes {
            let outgrown = writer.snapshot().outgrown(&change.table, &change.inputs);
            change.merged = writer.snapshot().holders(&change.table, &outgrown).into_iter().cloned().collect();
            for holder in change.merged.chunks(1) {
                let rest =
                    merge(writer, &change.table, holder, &Rows { left_out: Some(&outgrown), ..Rows::default() })?;
                rewritten.extend(rest.clone());
                change.files.extend(rest);
            }
        }
        match writer.commit_all(&changes, &|_| true)? {
            Outcome::Outdated => rewritten.iter().try_for_each(|file| writer.discard(file))?,
            outcome => return Ok(outcome),
        }
    }
}
