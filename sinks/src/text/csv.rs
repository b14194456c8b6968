//! Values as CSV fields. The `csv` crate's writer cannot quote single fields, as [`write_field`] has to.

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{FieldRef, Schema};
use arrow::error::ArrowError;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use lagline_core::{columns, spreadsheet};

use super::json;

pub(super) fn header(schema: &Schema) -> Vec<u8> {
    let mut out = Vec::new();
    for (index, field) in schema.fields().iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        write_field(spreadsheet::guard(field.name()).as_bytes(), &mut out);
    }
    out.push(b'\n');
    out
}

pub(super) fn write_rows(batch: &RecordBatch, out: &mut Vec<u8>) -> Result<(), ArrowError> {
    let columns = std::iter::zip(batch.schema_ref().fields(), batch.columns());
    let mut columns = columns.map(|(field, array)| Column::new(field, array)).collect::<Result<Vec<_>, _>>()?;
    let mut scratch = String::new();
    for row in 0..batch.num_rows() {
        let start = out.len();
        for (index, column) in columns.iter_mut().enumerate() {
            if index > 0 {
                out.push(b',');
            }
            column.write(row, &mut scratch, out)?;
        }
        // Readers pass over an empty line.
        if out.len() == start {
            out.extend(b"\"\"");
        }
        out.push(b'\n');
    }
    Ok(())
}

struct Column<'a> {
    nulls: Option<NullBuffer>,
    spelling: Spelling<'a>,
}

enum Spelling<'a> {
    Text(ArrayFormatter<'a>),
    Plain(ArrayFormatter<'a>),
    Nested(json::Values<'a>, Vec<u8>),
}

impl<'a> Column<'a> {
    fn new(field: &'a FieldRef, array: &'a ArrayRef) -> Result<Self, ArrowError> {
        let formatter = || ArrayFormatter::try_new(array, &FormatOptions::new());
        let spelling = match columns::value_type(array.data_type()) {
            nested if nested.is_nested() => Spelling::Nested(json::Values::new(field, array)?, Vec::new()),
            number if number.is_numeric() => Spelling::Plain(formatter()?),
            _ => Spelling::Text(formatter()?),
        };
        Ok(Self { nulls: array.logical_nulls(), spelling })
    }

    fn write(&mut self, row: usize, scratch: &mut String, out: &mut Vec<u8>) -> Result<(), ArrowError> {
        if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            return Ok(());
        }
        scratch.clear();
        match &mut self.spelling {
            Spelling::Text(formatter) => {
                formatter.value(row).write(scratch)?;
                write_field(spreadsheet::guard(scratch).as_bytes(), out);
            }
            Spelling::Plain(formatter) => {
                formatter.value(row).write(scratch)?;
                out.extend_from_slice(scratch.as_bytes());
            }
            Spelling::Nested(values, json) => {
                json.clear();
                values.write(row, json);
                write_field(json, out);
            }
        }
        Ok(())
    }
}

/// Quotes also what a spreadsheet in another locale would split, and the empty text, which is no null.
fn write_field(text: &[u8], out: &mut Vec<u8>) {
    if !text.is_empty() && !text.iter().any(|byte| matches!(byte, b',' | b'"' | b'\n' | b'\r' | b';' | b'\t')) {
        return out.extend_from_slice(text);
    }
    out.push(b'"');
    for &byte in text {
        if byte == b'"' {
            out.push(b'"');
        }
        out.push(byte);
    }
    out.push(b'"');
}
