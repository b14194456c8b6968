//! Turns an Arrow column of any type into cells, and back.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Float64Array, Int64Array, LargeStringArray, UInt64Array, new_null_array,
};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, Float64Type, Int64Type, TimeUnit, UInt64Type};
use arrow::row::{RowConverter, SortField};
use lagline_core::{Error, Result, columns};

use super::cell::{Cell, Content};

enum Family {
    /// With the type that counts as cells do: times go by way of nanoseconds.
    Integer(DataType),
    Unsigned,
    Float,
    Bool,
    Text,
    Other(RowConverter),
}

pub(super) struct Codec {
    family: Family,
    /// The column as it is written. Dictionaries other than lagline's own are unpacked, as their keys may overflow.
    pub(super) field: Field,
}

impl Codec {
    pub(super) fn new(field: &Field) -> Result<Self> {
        let mut data_type = match field.data_type() {
            DataType::Dictionary(_, values) => values.as_ref().clone(),
            DataType::Null => DataType::Int64,
            plain => plain.clone(),
        };
        let family = match &data_type {
            DataType::UInt64 => Family::Unsigned,
            DataType::Timestamp(_, zone) => Family::Integer(DataType::Timestamp(TimeUnit::Nanosecond, zone.clone())),
            DataType::Duration(_) => Family::Integer(DataType::Duration(TimeUnit::Nanosecond)),
            DataType::Boolean => Family::Bool,
            DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => Family::Text,
            other if other.is_integer() => Family::Integer(DataType::Int64),
            other if other.is_floating() => Family::Float,
            other => Family::Other(RowConverter::new(vec![SortField::new(other.clone())]).map_err(|_| {
                Error::config(format!("column `{}` holds {other}, which cannot be a key", field.name()))
            })?),
        };
        if *field.data_type() == columns::text_type() {
            data_type = columns::text_type();
        }
        Ok(Self { family, field: Field::new(field.name(), data_type, field.is_nullable()) })
    }

    /// Whether a watermark can bound it.
    pub(super) fn is_integer(&self) -> bool {
        matches!(self.family, Family::Integer(_) | Family::Unsigned)
    }

    pub(super) fn read(&self, array: &ArrayRef) -> Result<Vec<Cell>> {
        fn cells(values: impl IntoIterator<Item = impl Into<Cell>>) -> Vec<Cell> {
            values.into_iter().map(Into::into).collect()
        }
        Ok(match &self.family {
            Family::Integer(exact) => cells(cast(&cast(array, exact)?, &DataType::Int64)?.as_primitive::<Int64Type>()),
            Family::Unsigned => cells(cast(array, &DataType::UInt64)?.as_primitive::<UInt64Type>()),
            Family::Float => cells(cast(array, &DataType::Float64)?.as_primitive::<Float64Type>()),
            Family::Bool => cells(cast(array, &DataType::Boolean)?.as_boolean()),
            Family::Text => cells(cast(array, &DataType::Utf8)?.as_string::<i32>()),
            Family::Other(converter) => {
                let plain = cast(array, self.field.data_type())?;
                let rows = converter.convert_columns(std::slice::from_ref(&plain))?;
                let cell = |row| plain.is_valid(row).then(|| Cell(Content::Encoded(rows.row(row).as_ref().into())));
                cells((0..plain.len()).map(cell))
            }
        })
    }

    pub(super) fn write<'a>(&self, cells: impl Iterator<Item = &'a Cell> + Clone) -> Result<ArrayRef> {
        let nulls = cells.clone().filter(|cell| **cell == Cell::NULL).count();
        let array: ArrayRef = match &self.family {
            Family::Integer(exact) => cast(&Int64Array::from_iter(cells.map(Cell::as_i64)), exact)?,
            Family::Unsigned => Arc::new(UInt64Array::from_iter(cells.map(Cell::as_u64))),
            Family::Float => Arc::new(Float64Array::from_iter(cells.map(Cell::as_f64))),
            Family::Bool => Arc::new(BooleanArray::from_iter(cells.map(Cell::as_bool).collect::<Vec<_>>())),
            Family::Text => Arc::new(LargeStringArray::from(cells.map(Cell::as_str).collect::<Vec<_>>())),
            Family::Other(converter) => {
                let null = converter.convert_columns(&[new_null_array(self.field.data_type(), 1)])?;
                let parser = converter.parser();
                let rows = cells.map(|cell| cell.as_encoded().map_or(null.row(0), |bytes| parser.parse(bytes)));
                converter.convert_rows(rows)?.remove(0)
            }
        };
        if array.null_count() != nulls {
            let (name, data_type) = (self.field.name(), self.field.data_type());
            return Err(Error::other(format!("it emitted a value of another type in column `{name}` ({data_type})")));
        }
        cast(&array, self.field.data_type())
    }
}

/// A value that does not fit is an error, never a silent null.
fn cast(array: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}
