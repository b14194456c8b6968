use std::fs::File;
use std::path::{Path, PathBuf};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use lagline_core::{Context, Error, InputRecord, Result, Sink, SinkFactory};
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};
use serde::Deserialize;
use tempfile::TempPath;

use crate::blocking::{self, BlockingSink};

const ZSTD_LEVEL: i32 = 3;
pub(crate) const ROW_GROUP_ROWS: usize = 128 << 10;
/// A row group is held in memory until it is complete.
const ROW_GROUP_BYTES: usize = 32 << 20;

/// Writes one Parquet file, which appears whole when the input ends. It replaces a file of that name.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct Parquet {
    /// The file.
    pub path: PathBuf,
}

impl Parquet {
    /// Writes to `path`.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into() }
    }
}

impl SinkFactory for Parquet {
    const NAME: &'static str = "parquet";
    const ABOUT: &'static str = "Writes one Parquet file.";

    fn build(self, input: &SchemaRef, context: &Context) -> Result<Box<dyn Sink>> {
        context.claim_output(&self.path)?;
        let schema = input.clone();
        Ok(blocking::sink(move || ParquetFile::create(self.path, schema)))
    }
}

struct ParquetFile {
    path: PathBuf,
    writer: ArrowWriter<File>,
    draft: TempPath,
}

impl ParquetFile {
    fn create(path: PathBuf, schema: SchemaRef) -> Result<Self> {
        if path.is_dir() {
            return Err(Error::io(&path, std::io::ErrorKind::IsADirectory.into()));
        }
        // Not `tempfile()`: the file would stay private to its owner.
        let draft = tempfile::Builder::new().make_in(blocking::create_parent(&path)?, |draft| File::create_new(draft));
        let (file, draft) = draft.map_err(|cause| Error::io(&path, cause))?.into_parts();
        let writer = ArrowWriter::try_new(file, schema, Some(properties().build())).map_err(failure(&path))?;
        Ok(Self { path, writer, draft })
    }
}

impl BlockingSink for ParquetFile {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.writer.write(batch).map_err(failure(&self.path))
    }

    fn commit(&mut self, _: &[InputRecord]) -> Result<()> {
        Ok(())
    }

    fn close(self) -> Result<()> {
        let file = self.writer.into_inner().map_err(failure(&self.path))?;
        file.sync_all().and_then(|()| Ok(self.draft.persist(&self.path)?)).map_err(|cause| Error::io(&self.path, cause))
    }
}

/// What all of lagline's Parquet files have in common.
pub(crate) fn properties() -> WriterPropertiesBuilder {
    WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::try_new(ZSTD_LEVEL).unwrap_or_default()))
        .set_max_row_group_row_count(Some(ROW_GROUP_ROWS))
        .set_max_row_group_bytes(Some(ROW_GROUP_BYTES))
}

/// Names the file in an error of the Parquet library, and keeps the operating system's own error.
pub(crate) fn failure(path: &Path) -> impl Fn(ParquetError) -> Error {
    move |error| {
        let cause = match error {
            ParquetError::External(cause) => cause.downcast().map_or_else(std::io::Error::other, |cause| *cause),
            other => std::io::Error::other(other),
        };
        Error::io(path, cause)
    }
}
