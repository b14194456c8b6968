//! The columns of a table's files, and how they are encoded.

use arrow::array::RecordBatch;
use arrow::compute::{CastOptions, can_cast_types, cast_with_options};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use lagline_core::{Context, Error, Result, events};
use lagline_jobs as jobs;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Encoding;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::EnabledStatistics;

use crate::layout;
use crate::parquet::properties;

/// Times have too many different values for a dictionary. Timestamps change little from row to row.
fn encoding(field: &Field) -> Option<Encoding> {
    match field.name().as_str() {
        _ if *field.data_type() != DataType::Int64 => None,
        "start_ns" | "launch_ns" => Some(Encoding::DELTA_BINARY_PACKED),
        name => name.ends_with("_ns").then_some(Encoding::PLAIN),
    }
}

pub(super) struct FileSchema {
    pub(super) schema: SchemaRef,
    is_events: bool,
    /// Set if secrets are left out, which is reported there.
    screening: Option<Context>,
}

impl FileSchema {
    /// Events are always stored with all their columns, so that other programs can read the files as one table.
    pub(super) fn new(table: &str, input: &SchemaRef) -> Result<Self> {
        if table != events::TABLE {
            return Ok(Self { schema: input.clone(), is_events: false, screening: None });
        }
        match unlike_events(input) {
            None => Ok(Self { schema: events::schema(), is_events: true, screening: None }),
            Some(cause) => Err(Error::config(format!("these rows are no events: {cause}; set the option `table`"))),
        }
    }

    /// Leaves secrets out of events. Those from a program's own code have been through no reader.
    pub(super) fn without_secrets(self, context: &Context) -> Self {
        Self { screening: self.is_events.then(|| context.clone()), ..self }
    }

    pub(super) fn fit(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let exact = CastOptions { safe: false, ..CastOptions::default() };
        let columns = self.schema.fields().iter().map(|field| match batch.column_by_name(field.name()) {
            Some(array) => cast_with_options(array, field.data_type(), &exact),
            None => Ok(jobs::default_column(field, batch.num_rows())),
        });
        let mut columns = columns.collect::<Result<Vec<_>, _>>()?;
        if let Some(context) = &self.screening {
            let attrs = &mut columns[self.schema.index_of("attrs")?];
            *attrs = events::secrets::remove(attrs, |notice| context.report(notice))?;
        }
        Ok(RecordBatch::try_new(self.schema.clone(), columns)?)
    }

    pub(super) fn writer_options(&self) -> ArrowWriterOptions {
        let version = KeyValue::new(layout::VERSION_KEY.into(), layout::VERSION.to_string());
        let mut properties = properties()
            .set_key_value_metadata(Some(vec![version]))
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true);
        for (column, encoding) in self.schema.fields().iter().filter_map(|field| Some((field.name(), encoding(field)?)))
        {
            properties = properties
                .set_column_dictionary_enabled(column.as_str().into(), false)
                .set_column_encoding(column.as_str().into(), encoding);
        }
        // Without Arrow's own schema in the file, pandas and Polars read plain strings and not categories.
        ArrowWriterOptions::new().with_properties(properties.build()).with_skip_arrow_metadata(self.is_events)
    }
}

fn unlike_events(input: &Schema) -> Option<String> {
    let events = events::schema();
    for field in input.fields() {
        let Ok(wanted) = events.field_with_name(field.name()) else {
            return Some(format!("events have no column `{}`", field.name()));
        };
        let fits = match (field.data_type(), wanted.data_type()) {
            (DataType::Null, _) => true,
            (given, DataType::Int64) => given.is_integer(),
            (given, wanted) => can_cast_types(given, wanted),
        };
        if !fits {
            return Some(format!("column `{}` holds {}, not {}", field.name(), field.data_type(), wanted.data_type()));
        }
    }
    let missing = events.fields().iter().find(|field| !field.is_nullable() && input.index_of(field.name()).is_err());
    missing.map(|field| format!("they have no column `{}`", field.name()))
}
