//! Where the events of a call come from: files, or a table in memory.

use std::sync::Arc;

use lagline::arrow::array::{DictionaryArray, Int32Array, RecordBatch, StringArray};
use lagline::sources::{EventBatches, Files};
use lagline::{BatchSource, Context, Error, Message, Notice, Options, Registry, Result, SourceFactory, events};
use pyo3::prelude::*;

use crate::table::{Batches, PLACE};

/// Also the job of rows that name none.
const TABLE: &str = "table";
const TABLE_SOURCE: &str = "arrow";

#[derive(FromPyObject)]
pub(crate) enum Events {
    /// The options of the `files` source, as JSON.
    Files(String),
    /// A table with some of the columns of events, and the job to put them all in.
    Table(Py<Batches>, Option<String>),
}

impl Events {
    /// The kind and options of a source that yields them. For a table, that kind is added to `registry`.
    pub(crate) fn register(self, registry: &mut Registry) -> Result<(&'static str, Options)> {
        match self {
            Self::Files(json) => Ok((Files::NAME, options(&json)?)),
            Self::Table(table, job) => {
                let table = table.get().clone();
                registry.add_source_fn(TABLE_SOURCE, "The events of a table in memory.", move |_, context| {
                    Ok(Box::new(source(&table, job.clone(), context.clone())))
                })?;
                Ok((TABLE_SOURCE, Options::new()))
            }
        }
    }
}

pub(crate) fn options(json: &str) -> Result<Options> {
    serde_json::from_str(json).map_err(Error::config)
}

fn source(table: &Batches, job: Option<String>, context: Context) -> BatchSource {
    let mut converter = EventBatches::new(TABLE);
    let messages = table.slices(context.settings().batch_rows).flat_map(move |batch| {
        let converted = converter.convert(batch, |notice: Notice| context.report(notice.in_file(PLACE)));
        match converted {
            Ok(batches) => batches.into_iter().map(|batch| in_job(batch, job.as_deref())).collect(),
            Err(Error::Input { place: Some(place), cause, .. }) => vec![Err(Error::input_at(PLACE, place, cause))],
            Err(Error::Input { cause, .. }) => vec![Err(Error::input(PLACE, cause))],
            Err(other) => vec![Err(other)],
        }
    });
    let messages = messages.map(|batch| batch.map(Message::Batch));
    BatchSource::from_stream(events::schema(), futures::stream::iter(messages))
}

fn in_job(batch: RecordBatch, job: Option<&str>) -> Result<RecordBatch> {
    let Some(job) = job else { return Ok(batch) };
    let (schema, mut columns, rows) = batch.into_parts();
    let jobs = DictionaryArray::try_new(Int32Array::from(vec![0; rows]), Arc::new(StringArray::from(vec![job])))?;
    columns[schema.index_of("job")?] = Arc::new(jobs);
    lagline::jobs::renumber(RecordBatch::try_new(schema, columns)?, |_| Ok(lagline::jobs::FIRST_RUN))
}
