use std::fs::File;
use std::path::PathBuf;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use lagline_core::blocking::{self, BlockingSink};
use lagline_core::{Context, Error, Result, Sink, SinkFactory};
use lagline_store::parquet::{failure, properties};
use parquet::arrow::ArrowWriter;
use serde::Deserialize;
use tempfile::TempPath;

use crate::folder::create_parent;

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
        let draft = tempfile::Builder::new().make_in(create_parent(&path)?, |draft| File::create_new(draft));
        let (file, draft) = draft.map_err(|cause| Error::io(&path, cause))?.into_parts();
        let writer = ArrowWriter::try_new(file, schema, Some(properties().build())).map_err(failure(&path))?;
        Ok(Self { path, writer, draft })
    }
}

impl BlockingSink for ParquetFile {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.writer.write(batch).map_err(failure(&self.path))
    }

    fn close(self) -> Result<()> {
        let file = self.writer.into_inner().map_err(failure(&self.path))?;
        file.sync_all().and_then(|()| Ok(self.draft.persist(&self.path)?)).map_err(|cause| Error::io(&self.path, cause))
    }
}
