//! One Parquet file on its way into a store.

use std::fs::File;
use std::path::PathBuf;

use arrow::array::RecordBatch;
use lagline_core::{Error, Result};
use parquet::arrow::ArrowWriter;
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::{ParquetMetaDataReader, RowGroupMetaData};
use parquet::file::writer::SerializedFileWriter;

use super::file_schema::FileSchema;
use super::spans::Spans;
use crate::checksums::Checksums;
use crate::log::{DataFile, Writer};
use crate::parquet::failure;

/// A file is ended once it has this size.
pub(super) const FILE_BYTES: u64 = 128 << 20;
/// A file below this size is worth merging with its neighbours.
pub(crate) const SMALL_FILE_BYTES: u64 = 8 << 20;

/// Divides `files`, in their order, into groups that each end once they have `min_bytes`.
pub(crate) fn by_size(files: &[DataFile], min_bytes: u64) -> Vec<&[DataFile]> {
    let mut bytes = 0_u64;
    let fills_group = |file: &DataFile| {
        bytes = if bytes < min_bytes { bytes.saturating_add(file.bytes) } else { file.bytes };
        bytes >= min_bytes
    };
    files.split_inclusive(fills_group).collect()
}

pub(super) struct OpenFile {
    record: DataFile,
    path: PathBuf,
    parquet: ArrowWriter<File>,
    spans: Spans,
}

impl OpenFile {
    pub(super) fn stage(writer: &mut Writer, file_schema: &FileSchema) -> Result<Self> {
        let (record, path, file) = writer.stage()?;
        let parquet = ArrowWriter::try_new_with_options(file, file_schema.schema.clone(), file_schema.writer_options());
        Ok(Self { record, parquet: parquet.map_err(failure(&path))?, path, spans: Spans::default() })
    }

    pub(super) fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.record.rows += batch.num_rows() as u64;
        self.spans.add(batch)?;
        self.parquet.write(batch).map_err(failure(&self.path))
    }

    pub(super) fn bytes(&self) -> u64 {
        self.parquet.bytes_written() as u64
    }

    pub(super) fn finish(self) -> Result<DataFile> {
        self.finish_with_copies(&[])
    }

    /// Finishes it with the row groups of `parts`, which are not decoded.
    pub(super) fn finish_with_copies(mut self, parts: &[(&DataFile, PathBuf, File)]) -> Result<DataFile> {
        let (mut parquet, _) = self.parquet.into_serialized_writer().map_err(failure(&self.path))?;
        for (record, path, file) in parts {
            let metadata = ParquetMetaDataReader::new().parse_and_finish(file).map_err(failure(path))?;
            for group in metadata.row_groups() {
                copy(group, file, &mut parquet).map_err(failure(&self.path))?;
            }
            self.record.rows += record.rows;
            record.jobs.iter().for_each(|span| self.spans.add_span(span));
        }
        let columns = parquet.flushed_row_groups().iter().flat_map(RowGroupMetaData::columns);
        let starts: Vec<u64> = columns.map(|column| column.byte_range().0).collect();
        let file = parquet.into_inner().map_err(failure(&self.path))?;
        let failure = |cause| Error::io(&self.path, cause);
        self.record.checksum = Some(Checksums::add(&file, starts).map_err(failure)?);
        self.record.bytes = file.sync_all().and_then(|()| file.metadata()).map_err(failure)?.len();
        self.record.jobs = self.spans.finish();
        Ok(self.record)
    }
}

fn copy(group: &RowGroupMetaData, from: &File, to: &mut SerializedFileWriter<File>) -> parquet::errors::Result<()> {
    let mut copy = to.next_row_group()?;
    for column in group.columns() {
        let (bytes_written, rows_written) = (column.compressed_size() as u64, group.num_rows() as u64);
        let (metadata, bloom_filter, column_index, offset_index) = (column.clone(), None, None, None);
        let column =
            ColumnCloseResult { bytes_written, rows_written, metadata, bloom_filter, column_index, offset_index };
        copy.append_column(from, column)?;
    }
    copy.close().map(drop)
}
