//! A table's first rows, which show what its names leave open.

use std::cell::OnceCell;

use arrow::array::{Array, ArrayRef, Int64Array, StringArray};
use arrow::compute::max;
use arrow::datatypes::Field;
use lagline_jobs::assign::EARLIEST_DATE_NS;

use super::attrs;
use super::spelling::snake_case;
use super::values::{BadValues, Reading, with_unit};
use crate::number::{self, DecimalMark};
use crate::table::Chunk;

/// One column's first cells.
pub(super) struct Sample<'a> {
    pub(super) field: &'a Field,
    /// Its name in snake case.
    pub(super) spelled: String,
    array: &'a ArrayRef,
    mark: Option<DecimalMark>,
    texts: OnceCell<StringArray>,
}

impl<'a> Sample<'a> {
    pub(super) fn all_of(chunk: &'a Chunk) -> Vec<Self> {
        let columns = std::iter::zip(chunk.batch.schema_ref().fields(), chunk.batch.columns());
        let sample = |(field, array): (&'a std::sync::Arc<Field>, _)| Self {
            field,
            spelled: snake_case(field.name()),
            array,
            mark: chunk.mark,
            texts: OnceCell::new(),
        };
        columns.map(sample).collect()
    }

    pub(super) fn name(&self) -> &'a String {
        self.field.name()
    }

    /// Each row's text; empty where it has none.
    pub(super) fn cells(&self) -> impl Iterator<Item = &str> {
        let read = || attrs::strings(self.array).unwrap_or_else(|_| StringArray::new_null(self.array.len()));
        self.texts.get_or_init(read).iter().map(|text| text.unwrap_or_default().trim())
    }

    pub(super) fn values(&self) -> impl Iterator<Item = &str> {
        self.cells().filter(|text| !number::is_missing(text))
    }

    /// Its numbers times ten to the `power`, or its whole numbers. Other cells are null.
    pub(super) fn numbers(&self, power: Option<u32>) -> Int64Array {
        let numbers = Reading { power, mark: self.mark }.integers(self.array, &mut BadValues::new());
        numbers.unwrap_or_else(|_| Int64Array::new_null(self.array.len()))
    }

    /// Whether it has values, and most are whole numbers.
    pub(super) fn is_whole(&self) -> bool {
        let (numbers, values) = (self.numbers(None), self.values().count());
        values > 0 && (numbers.len() - numbers.null_count()) * 3 >= values * 2
    }

    /// Whether it has numbers, and none is as large as a timestamp in seconds.
    pub(super) fn is_small(&self) -> bool {
        max(&self.numbers(Some(0))).is_some_and(|most| most < EARLIEST_DATE_NS / 1_000_000_000)
    }

    /// Whether it has values, and none is even meant as a number or a date.
    pub(super) fn is_words(&self) -> bool {
        let is_figure = |text: &str| {
            let text = with_unit(text).map_or(text, |(number, _)| number);
            text.contains(|c: char| c.is_ascii_digit())
                && text.chars().all(|c| !c.is_alphabetic() || matches!(c, 'e' | 'E' | 'T' | 'Z'))
        };
        !self.array.data_type().is_numeric() && self.values().next().is_some() && !self.values().any(is_figure)
    }

    /// Whether it holds objects or lists.
    pub(super) fn is_nested(&self) -> bool {
        self.array.data_type().is_nested() || self.values().any(|text| text.starts_with(['{', '[']))
    }
}
