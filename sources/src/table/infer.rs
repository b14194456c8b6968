//! The type of a column of text, and its values in that type.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, Float64Array, Int64Array, StringArray};
use arrow::array::{Date32Array, TimestampNanosecondArray};
use arrow::compute::kernels::cast_utils::{Parser, string_to_timestamp_nanos};
use arrow::datatypes::{DataType, Date32Type, TimeUnit};

use crate::number::{self, DecimalMark};

/// The narrowest type that holds all the values seen.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Inferred {
    #[default]
    Nothing,
    Boolean,
    Integer,
    Float,
    Date,
    Timestamp,
    Text,
}

impl Inferred {
    /// Quoted cells are JSON strings: they can be dates, but no numbers.
    pub(super) fn widen(&mut self, cells: &ArrayRef, is_quoted: bool, mark: Option<DecimalMark>) {
        for text in present(cells.as_string()).flatten() {
            if *self == Self::Text {
                return;
            }
            *self = match (*self, Self::of(text, mark)) {
                (_, Self::Boolean | Self::Integer | Self::Float) if is_quoted => Self::Text,
                (so_far, found) if so_far == found || so_far == Self::Nothing => found,
                (Self::Integer | Self::Float, Self::Integer | Self::Float) => Self::Float,
                (Self::Date | Self::Timestamp, Self::Date | Self::Timestamp) => Self::Timestamp,
                _ => Self::Text,
            };
        }
    }

    fn of(text: &str, mark: Option<DecimalMark>) -> Self {
        if let Ok(plain) = number::plain(text, mark)
            && plain.parse::<f64>().is_ok()
        {
            let digits = plain.trim_start_matches(['-', '+']).as_bytes();
            return match plain.parse::<i64>() {
                // Codes such as 007, and whole numbers beyond 64 bits, would lose digits.
                _ if matches!(digits, [b'0', b'0'..=b'9', ..]) => Self::Text,
                Ok(_) => Self::Integer,
                Err(_) if digits.iter().all(u8::is_ascii_digit) => Self::Text,
                Err(_) => Self::Float,
            };
        }
        match text.as_bytes() {
            _ if boolean(text).is_some() => Self::Boolean,
            [_, _, _, _, b'-', _, _, b'-', _, _] if timestamp(text).is_some() => Self::Date,
            [_, _, _, _, b'-', _, _, b'-', _, _, _, ..] if timestamp(text).is_some() => Self::Timestamp,
            _ => Self::Text,
        }
    }

    pub(super) fn data_type(self) -> DataType {
        match self {
            Self::Boolean => DataType::Boolean,
            Self::Integer => DataType::Int64,
            Self::Float => DataType::Float64,
            Self::Date => DataType::Date32,
            Self::Timestamp => DataType::Timestamp(TimeUnit::Nanosecond, None),
            Self::Nothing | Self::Text => DataType::Utf8,
        }
    }

    /// `None` if a cell is not of this type.
    pub(super) fn parse(self, cells: &ArrayRef, mark: Option<DecimalMark>) -> Option<ArrayRef> {
        fn all<T, A: FromIterator<Option<T>>>(cells: &ArrayRef, parse: impl Fn(&str) -> Option<T>) -> Option<A> {
            present(cells.as_string()).map(|text| text.map_or(Some(None), |text| parse(text).map(Some))).collect()
        }
        Some(match self {
            Self::Boolean => Arc::new(all::<_, BooleanArray>(cells, boolean)?),
            Self::Integer => {
                Arc::new(all::<i64, Int64Array>(cells, |text| number::plain(text, mark).ok()?.parse().ok())?)
            }
            Self::Float => {
                Arc::new(all::<f64, Float64Array>(cells, |text| number::plain(text, mark).ok()?.parse().ok())?)
            }
            Self::Date => Arc::new(all::<_, Date32Array>(cells, Date32Type::parse)?),
            Self::Timestamp => Arc::new(all::<_, TimestampNanosecondArray>(cells, timestamp)?),
            Self::Nothing | Self::Text => cells.clone(),
        })
    }
}

fn present(cells: &StringArray) -> impl Iterator<Item = Option<&str>> {
    cells.iter().map(|text| text.map(str::trim).filter(|text| !number::is_missing(text)))
}

fn boolean(text: &str) -> Option<bool> {
    [("true", true), ("false", false)]
        .into_iter()
        .find_map(|(word, value)| text.eq_ignore_ascii_case(word).then_some(value))
}

fn timestamp(text: &str) -> Option<i64> {
    string_to_timestamp_nanos(text).ok()
}
