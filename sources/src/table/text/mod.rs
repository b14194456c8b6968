//! CSV and JSON rows, as columns of text.

mod csv;
mod dialect;
mod json;
mod reader;
mod rows;

pub(crate) use json::pairs;
use lagline_core::Result;
use lagline_core::blocking::Put;
pub(crate) use rows::{Options, is_quoted};

use self::dialect::Dialect;
use super::Chunk;
use crate::format::Input;

/// How a text file holds its table.
pub(crate) enum Layout {
    Csv(Dialect),
    Json(json::Framing),
}

impl Layout {
    /// The layout of a file that starts with `head`, if it has one whose column names are `accepted`.
    /// That also gets the number of rows in `head` that fit them.
    pub(crate) fn find(head: &str, accepted: impl Fn(&[String], usize) -> bool) -> Option<Self> {
        if !reader::is_text(head) {
            return None;
        }
        match json::first_keys(head) {
            Some((framing, all)) => all.iter().any(|keys| accepted(keys, all.len())).then_some(Self::Json(framing)),
            None => Dialect::with_header(head, accepted).map(Self::Csv),
        }
    }

    /// The layout of a JSON object that has its rows under a key such as `log_history`.
    pub(crate) fn of_history(head: &str) -> Option<Self> {
        json::history(head).map(Self::Json)
    }

    /// Whether each row has a line of its own.
    pub(crate) fn has_lines(&self) -> bool {
        matches!(self, Self::Csv(_) | Self::Json(json::Framing::Lines))
    }

    /// The likeliest layout of a file that starts with `head`, or why it has none.
    pub(super) fn guess(head: &str) -> Result<Self, &'static str> {
        if !reader::is_text(head) {
            return Err("it is not CSV, JSON Lines or Parquet; text has to be UTF-8, or UTF-16 with a byte-order mark");
        }
        match json::first_keys(head) {
            Some((framing, _)) => Ok(Self::Json(framing)),
            None if head.trim_start().starts_with('{') => Err("it starts like JSON, but with no whole object"),
            None => Dialect::guess(head).map(Self::Csv),
        }
    }

    /// Reads the rows, in one chunk at least. JSON's later chunks can have more columns than its earlier ones.
    pub(crate) fn read(&self, input: &Input, options: &Options<'_>, put: Put<'_, Chunk>) -> Result<()> {
        let (text, mut rows) = (reader::Text::open(input)?, rows::Rows::new(input, options, put));
        let outcome = match self {
            Self::Csv(dialect) => csv::read(text, dialect, &mut rows),
            Self::Json(framing) => json::read(text, *framing, &mut rows),
        };
        rows.finish(outcome)
    }
}
