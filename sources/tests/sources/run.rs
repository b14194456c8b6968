//! Runs the `files` source to its end, and gives its output in a form that is easy to check.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};

use lagline_core::arrow::array::{Array, RecordBatch};
use lagline_core::arrow::util::display::array_value_to_string;
use lagline_core::{Context, InputRecord, Message, Notice, NoticeKind, Result, Settings, Source, SourceFactory};
use lagline_sources::Files;

/// The values of one event that are not null, by column.
pub(crate) type Row = BTreeMap<String, String>;

pub(crate) struct Output {
    pub(crate) messages: Vec<Message>,
    pub(crate) notices: Vec<Notice>,
}

pub(crate) fn read(path: impl AsRef<Path>) -> Output {
    read_with(Files::new([path.as_ref()]), |_| {})
}

/// `prepare` may narrow or resume the source.
pub(crate) fn read_with(files: Files, prepare: impl FnOnce(&mut dyn Source)) -> Output {
    try_read(files, Settings::default(), prepare).expect("the files can be read")
}

pub(crate) fn try_read(files: Files, settings: Settings, prepare: impl FnOnce(&mut dyn Source)) -> Result<Output> {
    let context = Context::new(settings);
    let mut source = files.build(&context)?;
    prepare(source.as_mut());
    let mut messages = Vec::new();
    while let Some(message) = futures::executor::block_on(source.next())? {
        if let Message::Batch(batch) = &message {
            assert_eq!(batch.schema(), source.schema());
            assert!((1..=context.settings().batch_rows).contains(&batch.num_rows()));
        }
        messages.push(message);
    }
    Ok(Output { messages, notices: context.notices() })
}

/// The error that reading `path` ends in.
pub(crate) fn error(path: impl AsRef<Path>) -> String {
    try_read(Files::new([path.as_ref()]), Settings::default(), |_| {}).err().expect("an error").to_string()
}

pub(crate) fn rows(batch: &RecordBatch) -> Vec<Row> {
    let mut rows = vec![Row::new(); batch.num_rows()];
    for (field, column) in batch.schema().fields().iter().zip(batch.columns()) {
        for (index, row) in rows.iter_mut().enumerate().filter(|(index, _)| column.is_valid(*index)) {
            row.insert(field.name().clone(), array_value_to_string(column, index).expect("a printable value"));
        }
    }
    rows
}

impl Output {
    pub(crate) fn batches(&self) -> impl Iterator<Item = &RecordBatch> {
        self.messages.iter().filter_map(|message| if let Message::Batch(batch) = message { Some(batch) } else { None })
    }

    pub(crate) fn rows(&self) -> Vec<Row> {
        self.batches().flat_map(rows).collect()
    }

    /// Each row as the values of these columns, joined by spaces, with `-` for null.
    pub(crate) fn lines(&self, columns: &str) -> Vec<String> {
        let lines = |batch: &RecordBatch| {
            let indices = columns.split(' ').map(|name| batch.schema().index_of(name).expect("a column"));
            let rows = rows(&batch.project(&indices.collect::<Vec<_>>()).expect("columns of the batch"));
            rows.into_iter().map(|row| {
                columns.split(' ').map(|name| row.get(name).map_or("-", String::as_str)).collect::<Vec<_>>().join(" ")
            })
        };
        self.batches().flat_map(lines).collect()
    }

    /// How often each of the [`lines`](Self::lines) occurs.
    pub(crate) fn counts(&self, columns: &str) -> BTreeMap<String, usize> {
        let mut counts = BTreeMap::new();
        self.lines(columns).into_iter().for_each(|line| *counts.entry(line).or_default() += 1);
        counts
    }

    pub(crate) fn distinct(&self, columns: &str) -> Vec<String> {
        self.counts(columns).into_keys().collect()
    }

    pub(crate) fn checkpoints(&self) -> Vec<InputRecord> {
        let record =
            |message: &Message| if let Message::Checkpoint(record) = message { Some(record.clone()) } else { None };
        self.messages.iter().filter_map(record).collect()
    }

    pub(crate) fn reasons(&self, kind: NoticeKind) -> Vec<&str> {
        self.notices.iter().filter(|notice| notice.kind == kind).map(|notice| notice.reason.as_str()).collect()
    }
}

/// A temporary folder.
pub(crate) struct Folder(tempfile::TempDir);

impl Folder {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().expect("a temporary folder"))
    }

    pub(crate) fn path(&self) -> &Path {
        self.0.path()
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path().join(name);
        std::fs::create_dir_all(path.parent().expect("a parent")).expect("a folder");
        // Some file systems sync a file that is overwritten, which is slow.
        let _ = std::fs::remove_file(&path);
        std::fs::write(&path, content).expect("a file");
        path
    }
}

pub(crate) fn gzip(content: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(content.as_ref()).and_then(|()| encoder.finish()).expect("gzip in memory")
}
