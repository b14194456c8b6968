//! The answers to a client's questions about catalogs, schemas, tables and keys.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow_flight::encode::FlightDataEncoderBuilder;
use arrow_flight::sql::Command;
use futures::stream;
use lagline_core::{Error, Result};

use super::{Queries, info};

/// A query may name a table in full, as `lagline.public.events`.
const CATALOG: &str = "lagline";
const SCHEMA: &str = "public";
const TABLE_TYPE: &str = "TABLE";

/// `None` if `command` is no such question.
pub(super) async fn describe(command: Command, queries: &dyn Queries) -> Result<Option<RecordBatch>> {
    let batch = match command {
        Command::CommandGetCatalogs(question) => {
            let mut rows = question.into_builder();
            rows.append(CATALOG);
            rows.build()
        }
        Command::CommandGetDbSchemas(question) => {
            let mut rows = question.into_builder();
            rows.append(CATALOG, SCHEMA);
            rows.build()
        }
        Command::CommandGetTableTypes(question) => {
            let mut rows = question.into_builder();
            rows.append(TABLE_TYPE);
            rows.build()
        }
        Command::CommandGetTables(question) => {
            let mut rows = question.into_builder();
            for (name, schema) in queries.tables().await? {
                rows.append(CATALOG, SCHEMA, name, TABLE_TYPE, &as_sent(schema)).map_err(Error::other)?;
            }
            rows.build()
        }
        Command::CommandGetSqlInfo(question) => info::server().and_then(|it| question.into_builder(&it).build()),
        Command::CommandGetXdbcTypeInfo(question) => info::types().and_then(|it| question.into_builder(&it).build()),
        Command::CommandGetPrimaryKeys(_) => Ok(no_rows(primary_key_columns())),
        Command::CommandGetImportedKeys(_)
        | Command::CommandGetExportedKeys(_)
        | Command::CommandGetCrossReference(_) => Ok(no_rows(foreign_key_columns())),
        _ => return Ok(None),
    };
    batch.map(Some).map_err(Error::other)
}

/// The columns as they travel: with dictionaries spelled out, which not every client can read.
pub(super) fn as_sent(schema: SchemaRef) -> SchemaRef {
    FlightDataEncoderBuilder::new().with_schema(schema.clone()).build(stream::empty()).known_schema().unwrap_or(schema)
}

/// No table has keys, but a database browser asks for them, and wants the columns that the protocol names.
fn no_rows(columns: Vec<Field>) -> RecordBatch {
    RecordBatch::new_empty(Arc::new(Schema::new(columns)))
}

fn primary_key_columns() -> Vec<Field> {
    let key = [Field::new("key_name", DataType::Utf8, true), Field::new("key_sequence", DataType::Int32, false)];
    column_of_a_table("").chain(key).collect()
}

fn foreign_key_columns() -> Vec<Field> {
    let key = [
        Field::new("key_sequence", DataType::Int32, false),
        Field::new("fk_key_name", DataType::Utf8, true),
        Field::new("pk_key_name", DataType::Utf8, true),
        Field::new("update_rule", DataType::UInt8, false),
        Field::new("delete_rule", DataType::UInt8, false),
    ];
    column_of_a_table("pk_").chain(column_of_a_table("fk_")).chain(key).collect()
}

fn column_of_a_table(prefix: &str) -> impl Iterator<Item = Field> {
    let parts = [("catalog", true), ("db_schema", true), ("table", false), ("column", false)];
    parts.into_iter().map(move |(part, nullable)| Field::new(format!("{prefix}{part}_name"), DataType::Utf8, nullable))
}
