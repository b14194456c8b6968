//! One Parquet file on its way into a store.

use std::fs::File;
use std::path::PathBuf;

use arrow::array::RecordBatch;
use lagline_core::store::{DataFile, Writer};
use lagline_core::{Error, Result};
use parquet::arrow::ArrowWriter;

use super::shape::Shape;
use super::spans::Spans;
use crate::parquet_file::failure;

pub(super) struct OpenFile {
    record: DataFile,
    path: PathBuf,
    parquet: ArrowWriter<File>,
    spans: Spans,
}

impl OpenFile {
    pub(super) fn stage(writer: &mut Writer, shape: &Shape) -> Result<Self> {
        let (record, path, file) = writer.stage()?;
        let parquet = ArrowWriter::try_new_with_options(file, shape.schema.clone(), shape.writer_options());
        Ok(Self { record, parquet: parquet.map_err(failure(&path))?, path, spans: Spans::default() })
    }

    pub(super) fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.record.rows += batch.num_rows() as u64;
        self.spans.add(batch)?;
        self.parquet.write(batch).map_err(failure(&self.path))
    }

    pub(super) fn bytes(&self) -> usize {
        self.parquet.bytes_written()
    }

    pub(super) fn finish(mut self) -> Result<DataFile> {
        let file = self.parquet.into_inner().map_err(failure(&self.path))?;
        let metadata = file.sync_all().and_then(|()| file.metadata());
        self.record.bytes = metadata.map_err(|cause| Error::io(&self.path, cause))?.len();
        self.record.jobs = self.spans.finish();
        Ok(self.record)
    }
}
