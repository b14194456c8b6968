//! Finding and reading columns by name, whatever their exact Arrow type.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, DictionaryArray, Float64Array, Int32Array, Int64Array, RecordBatch, StringArray,
};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, FieldRef, Float64Type, Int32Type, Int64Type, Schema, TimeUnit};

use crate::{Error, Result, options};

/// The type of dictionary-encoded strings in lagline's tables.
pub fn text_type() -> DataType {
    DataType::Dictionary(Box::new(DataType::Int32), Box::new(DataType::Utf8))
}

/// The column called `name`, or an error that lists the ones there are.
pub fn field<'a>(schema: &'a Schema, name: &str) -> Result<&'a FieldRef> {
    Ok(&schema.fields()[position(schema, name)?])
}

/// Like [`field`], for a column that [`numbers`] can read.
pub fn number_field<'a>(schema: &'a Schema, name: &str) -> Result<&'a FieldRef> {
    let field = field(schema, name)?;
    let data_type = value_type(field.data_type());
    if data_type.is_numeric() || is_integer(data_type) {
        return Ok(field);
    }
    Err(Error::config(format!("column `{name}` must hold numbers, but holds {data_type}")))
}

/// Like [`field`], for a column that [`integers`] can read.
pub fn integer_field<'a>(schema: &'a Schema, name: &str) -> Result<&'a FieldRef> {
    let field = field(schema, name)?;
    let data_type = value_type(field.data_type());
    if is_integer(data_type) {
        return Ok(field);
    }
    Err(Error::config(format!("column `{name}` must hold whole numbers or timestamps, but holds {data_type}")))
}

/// The array of the column called `name`.
pub fn array<'a>(batch: &'a RecordBatch, name: &str) -> Result<&'a ArrayRef> {
    Ok(batch.column(position(batch.schema_ref(), name)?))
}

/// A column of any numeric type as floats. Timestamps and durations count in nanoseconds.
pub fn numbers(batch: &RecordBatch, name: &str) -> Result<Float64Array> {
    Ok(cast(&in_nanoseconds(array(batch, name)?)?, &DataType::Float64)?.as_primitive::<Float64Type>().clone())
}

/// A column of any integer type. Timestamps and durations count in nanoseconds.
pub fn integers(batch: &RecordBatch, name: &str) -> Result<Int64Array> {
    Ok(cast(&in_nanoseconds(array(batch, name)?)?, &DataType::Int64)?.as_primitive::<Int64Type>().clone())
}

/// A column of any string type. For lagline's own tables this copies nothing.
pub fn texts(batch: &RecordBatch, name: &str) -> Result<Texts> {
    let mut array = array(batch, name)?.clone();
    if *array.data_type() != text_type() {
        array = cast(&cast(&array, &DataType::Utf8)?, &text_type())?;
    }
    let dictionary = array.as_dictionary::<Int32Type>().clone();
    Ok(Texts { values: dictionary.values().as_string().clone(), dictionary })
}

/// A dictionary-encoded string column.
#[derive(Clone, Debug)]
pub struct Texts {
    dictionary: DictionaryArray<Int32Type>,
    values: StringArray,
}

impl Texts {
    /// The string in `row`.
    #[inline]
    pub fn get(&self, row: usize) -> Option<&str> {
        self.code(row).map(|code| self.values.value(code))
    }

    /// The place of `row`'s string in the [`dictionary`](Self::dictionary), so that work can be done once for each string.
    #[inline]
    pub fn code(&self, row: usize) -> Option<usize> {
        self.dictionary.key(row).filter(|&code| self.values.is_valid(code))
    }

    /// The strings that the codes point to. It may hold unused and repeated ones.
    pub fn dictionary(&self) -> &StringArray {
        &self.values
    }
}

pub(crate) fn position(schema: &Schema, name: &str) -> Result<usize> {
    let names = schema.fields().iter().map(|field| field.name().as_str());
    names.clone().position(|known| known == name).ok_or_else(|| options::unknown("column", name, names))
}

/// The type of a dictionary's values, and any other type as it is.
pub fn value_type(data_type: &DataType) -> &DataType {
    match data_type {
        DataType::Dictionary(_, values) => values,
        other => other,
    }
}

fn is_integer(data_type: &DataType) -> bool {
    data_type.is_integer() || matches!(data_type, DataType::Timestamp(..) | DataType::Duration(_) | DataType::Null)
}

fn in_nanoseconds(array: &ArrayRef) -> Result<ArrayRef> {
    let exact = match value_type(array.data_type()) {
        DataType::Timestamp(_, zone) => DataType::Timestamp(TimeUnit::Nanosecond, zone.clone()),
        DataType::Duration(_) => DataType::Duration(TimeUnit::Nanosecond),
        _ => return Ok(array.clone()),
    };
    cast(&cast(array, &exact)?, &DataType::Int64)
}

/// A value that does not fit is an error, never a silent null.
fn cast(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}

/// A column of [`text_type`] that has `text` in each of its `rows`.
pub fn repeated_text(text: &str, rows: usize) -> Result<ArrayRef> {
    let values = Arc::new(StringArray::from(vec![text]));
    Ok(Arc::new(DictionaryArray::try_new(Int32Array::from(vec![0; rows]), values)?))
}
