//! Finds the distinct keys of one batch, so that a long name is looked at once and not in every row.

use std::hash::Hash;

use arrow::array::{ArrayRef, AsArray, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::{Int32Type, Int64Type};
use arrow::row::{RowConverter, SortField};
use foldhash::HashMap;
use lagline_core::Result;

use super::Cell;
use super::codec::Codec;

/// Gives equal values equal codes, counting from 0.
pub(super) struct Codes {
    of_row: Vec<u32>,
    /// For each code, the first row that has it.
    first_rows: Vec<u32>,
}

impl Codes {
    fn of<T: Copy + Eq + Hash>(values: impl Iterator<Item = T>) -> Self {
        let mut known = HashMap::default();
        let mut first_rows = Vec::new();
        let mut previous = None;
        let of_row = values.enumerate().map(|(row, value)| match previous {
            Some((same, code)) if same == value => code,
            _ => {
                let code = *known.entry(value).or_insert_with(|| {
                    first_rows.push(row as u32);
                    first_rows.len() as u32 - 1
                });
                previous = Some((value, code));
                code
            }
        });
        Self { of_row: of_row.collect(), first_rows }
    }

    /// One code for each combination of the columns' cells.
    pub(super) fn combining(columns: &[Column], rows: usize) -> Self {
        let varying = columns.iter().filter(|column| column.cells.len() > 1);
        varying.fold(Self { of_row: vec![0; rows], first_rows: vec![0] }, |so_far, column| {
            Self::of(std::iter::zip(so_far.of_row, &column.codes).map(|(a, &b)| u64::from(a) << 32 | u64::from(b)))
        })
    }

    /// Calls `visit` with the rows of each code that `rows` has.
    pub(super) fn for_each(&self, rows: &[usize], mut visit: impl FnMut(&[usize])) {
        let mut next = vec![0; self.first_rows.len()];
        rows.iter().for_each(|&row| next[self.of_row[row] as usize] += 1);
        next.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
        let mut sorted = vec![0; rows.len()];
        for &row in rows {
            let place = &mut next[self.of_row[row] as usize];
            sorted[*place] = row;
            *place += 1;
        }
        next.dedup();
        next.into_iter().fold(0, |start, end| {
            if start < end {
                visit(&sorted[start..end]);
            }
            end
        });
    }
}

/// A column of one batch, as cells.
pub(super) struct Column {
    codes: Vec<u32>,
    cells: Vec<Cell>,
}

impl Column {
    pub(super) fn read(array: &ArrayRef, codec: &Codec) -> Result<Self> {
        let codes = if let Some(integers) = array.as_primitive_opt::<Int64Type>() {
            Codes::of(integers.iter())
        } else if let Some(dictionary) = array.as_dictionary_opt::<Int32Type>() {
            Codes::of(dictionary.keys().iter())
        } else if let Some(texts) = array.as_string_opt::<i32>() {
            Codes::of(texts.iter())
        } else {
            let converter = RowConverter::new(vec![SortField::new(array.data_type().clone())])?;
            Codes::of(converter.convert_columns(std::slice::from_ref(array))?.iter())
        };
        let cells = codec.read(&take(array, &UInt32Array::from(codes.first_rows), None)?)?;
        Ok(Self { codes: codes.of_row, cells })
    }

    #[inline]
    pub(super) fn cell(&self, row: usize) -> &Cell {
        &self.cells[self.codes[row] as usize]
    }

    pub(super) fn has_null(&self) -> bool {
        self.cells.contains(&Cell::NULL)
    }
}
