mod events;
mod limits;
mod operations;
mod plain;
mod properties;
mod saved;
mod wide;

use std::fs::File;
use std::path::Path;

use arrow::array::RecordBatch;
use lagline_core::{Context, Message, Result, Scan, Settings, SourceFactory};
use lagline_sinks::{TextFormat, TextWriter};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use serde_json::Value;
use tempfile::NamedTempFile;

/// All that a source gave.
pub(crate) struct Output {
    pub(crate) messages: Vec<Message>,
    pub(crate) notices: Vec<String>,
}

impl Output {
    pub(crate) async fn of(factory: impl SourceFactory, scan: &Scan) -> Result<Self> {
        let mut settings = Settings::default();
        settings.threads = 3;
        let context = Context::new(settings);
        let mut source = factory.build(&context)?;
        source.narrow(scan);
        let mut messages = Vec::new();
        while let Some(message) = source.next().await? {
            messages.push(message);
        }
        Ok(Self { messages, notices: context.notices().iter().map(ToString::to_string).collect() })
    }

    pub(crate) fn batches(&self) -> impl Iterator<Item = &RecordBatch> {
        self.messages.iter().filter_map(|message| match message {
            Message::Batch(batch) => Some(batch),
            _ => None,
        })
    }

    /// The rows as an array of objects, without their nulls.
    pub(crate) fn rows(&self) -> Value {
        rows(self.batches())
    }
}

pub(crate) fn rows<'a>(batches: impl IntoIterator<Item = &'a RecordBatch>) -> Value {
    let mut writer = TextWriter::new(Vec::new(), TextFormat::JsonArray, &arrow::datatypes::Schema::empty());
    batches.into_iter().for_each(|batch| writer.write(batch).unwrap());
    let mut rows: Vec<serde_json::Map<String, Value>> = serde_json::from_slice(&writer.finish().unwrap()).unwrap();
    rows.iter_mut().for_each(|row| row.retain(|_, value| !value.is_null()));
    rows.into()
}

pub(crate) fn only(columns: &[&str]) -> Scan {
    Scan::new(Some(columns.iter().map(ToString::to_string).collect()), Vec::new())
}

fn file_with(content: impl AsRef<[u8]>) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, content).unwrap();
    file
}

fn write_parquet(path: &Path, batch: &RecordBatch, group_rows: usize) {
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(group_rows)).build();
    let mut writer = ArrowWriter::try_new(File::create(path).unwrap(), batch.schema(), Some(properties)).unwrap();
    writer.write(batch).unwrap();
    writer.close().unwrap();
}
