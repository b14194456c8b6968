//! Writes committed files again as one, which has them as its pieces.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{Schema, SchemaRef};
use lagline_core::store::{self, Change, DataFile, Located, Outcome, Snapshot, Writer};
use lagline_core::{Error, Result, events, jobs};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use super::data_file::OpenFile;
use super::shape::Shape;
use super::spans::Spans;
use crate::parquet_file::failure;

const BATCH_ROWS: usize = 8192;

/// Says which rows of a batch stay.
pub type RowFilter<'a> = &'a dyn Fn(&RecordBatch) -> Result<BooleanArray>;

/// The columns of a committed file, or those that are `wanted`, and its rows.
pub(super) fn read(
    snapshot: &Snapshot,
    table: &str,
    record: &DataFile,
    wanted: Option<&[&str]>,
) -> Result<(SchemaRef, impl Iterator<Item = Result<RecordBatch>> + use<>)> {
    let Located { path, file, all_rows, rows_before, .. } = snapshot.locate(table, record)?;
    let mut builder = ParquetRecordBatchReaderBuilder::try_new(file).map_err(failure(&path))?;
    let metadata = builder.metadata().file_metadata();
    let pair = metadata.key_value_metadata().into_iter().flatten().find(|pair| pair.key == store::VERSION_KEY);
    store::check_version(&path, pair.and_then(|pair| pair.value.as_ref()?.parse().ok()).unwrap_or(0))?;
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

/// Stages a file with the rows of `files`, less the pieces that are `left_out`. `None` if no row stays.
pub(super) fn merge(
    writer: &mut Writer,
    table: &str,
    files: &[DataFile],
    left_out: &HashSet<String>,
    filter: Option<RowFilter<'_>>,
) -> Result<Option<DataFile>> {
    let (mut merged, mut pieces) = (None, Vec::new());
    let has_later_runs = files.iter().flat_map(|file| &file.jobs).any(|span| span.job_run.is_some());
    for file in files {
        let (schema, mut batches) = read(writer.snapshot(), table, file, None)?;
        let (shape, open) = match &mut merged {
            Some(merged) => merged,
            none => {
                let shape = Shape::new(
                    table,
                    &match table {
                        events::TABLE => events::schema(),
                        _ if has_later_runs => jobs::with_run_column(&schema),
                        _ => schema.clone(),
                    },
                )?;
                let open = OpenFile::stage(writer, &shape)?;
                none.insert((shape, open))
            }
        };
        if table != events::TABLE && !have_same_columns(&schema, &shape.schema) {
            let cause = format!("{table}/{} has other columns than the files before it", file.name);
            return Err(Error::input(writer.snapshot().root(), cause));
        }
        let mut rest = RecordBatch::new_empty(schema);
        for piece in file.as_pieces() {
            let (mut unread, mut rows, mut spans) = (piece.rows as usize, 0, Spans::default());
            while unread > 0 {
                if rest.num_rows() == 0 {
                    let short = || Error::input(writer.snapshot().root(), format!("{table}/{} lacks rows", file.name));
                    rest = shape.fit(&batches.next().ok_or_else(short)??)?;
                }
                let count = unread.min(rest.num_rows());
                let mut batch = rest.slice(0, count);
                (rest, unread) = (rest.slice(count, rest.num_rows() - count), unread - count);
                if left_out.contains(&piece.name) {
                    continue;
                }
                if let Some(filter) = filter {
                    batch = filter_record_batch(&batch, &filter(&batch)?)?;
                }
                rows += batch.num_rows() as u64;
                spans.add(&batch)?;
                open.write(&batch)?;
            }
            let mut kept = piece.clone();
            // Rows with gaps between them are no stretch.
            kept.stretch.take_if(|_| rows < piece.rows);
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
                let rest = merge(writer, &change.table, holder, &outgrown, None)?;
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
