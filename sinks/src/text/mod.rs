//! Rows as JSON or CSV.

mod csv;
mod json;
mod writer;

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use lagline_core::blocking::{self, BlockingSink};
use lagline_core::{Context, Error, Result, Sink, SinkFactory};
use serde::Deserialize;
pub use writer::{TextFormat, TextWriter};

use crate::folder::create_parent;

/// Writes one JSON object a line. Nulls are written out, and so are numbers that are not finite, as `null`.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct Json {
    /// The file, or `-` for standard output.
    pub path: PathBuf,
}

impl Json {
    /// Writes to `path`, or to standard output if that is `-`.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into() }
    }
}

impl SinkFactory for Json {
    const NAME: &'static str = "json";
    const ABOUT: &'static str = "Writes one JSON object a line.";

    fn build(self, input: &SchemaRef, context: &Context) -> Result<Box<dyn Sink>> {
        context.claim_output(&self.path)?;
        Ok(TextFile::sink(self.path, TextFormat::JsonLines, input.clone()))
    }
}

/// Writes CSV with a header. See [`TextFormat::Csv`] for how values are spelled.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct Csv {
    /// The file, or `-` for standard output.
    pub path: PathBuf,
}

impl Csv {
    /// Writes to `path`, or to standard output if that is `-`.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into() }
    }
}

impl SinkFactory for Csv {
    const NAME: &'static str = "csv";
    const ABOUT: &'static str = "Writes CSV with a header.";

    fn build(self, input: &SchemaRef, context: &Context) -> Result<Box<dyn Sink>> {
        context.claim_output(&self.path)?;
        Ok(TextFile::sink(self.path, TextFormat::Csv, input.clone()))
    }
}

struct TextFile {
    path: PathBuf,
    writer: TextWriter<Box<dyn Write + Send>>,
}

impl TextFile {
    fn sink(path: PathBuf, format: TextFormat, schema: SchemaRef) -> Box<dyn Sink> {
        blocking::sink(move || {
            let (path, out): (_, Box<dyn Write + Send>) = if path == Path::new("-") {
                ("standard output".into(), Box::new(io::stdout()))
            } else {
                create_parent(&path)?;
                let file = File::create(&path).map_err(|cause| Error::io(&path, cause))?;
                (path, Box::new(file))
            };
            Ok(Self { path, writer: TextWriter::new(out, format, &schema) })
        })
    }
}

impl BlockingSink for TextFile {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.writer.write(batch).map_err(|cause| Error::io(&self.path, cause))
    }

    fn close(self) -> Result<()> {
        self.writer.finish().map(drop).map_err(|cause| Error::io(&self.path, cause))
    }
}
