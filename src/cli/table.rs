//! Rows as a table for people to read.

use std::io::{self, Write};

use unicode_width::UnicodeWidthStr;

use super::console::{printable, stdout_error};
use crate::Result;
use crate::arrow::array::RecordBatch;
use crate::arrow::datatypes::Schema;
use crate::arrow::util::display::{ArrayFormatter, FormatOptions};

/// The columns are as wide as this many first rows need. Later rows are printed as they come.
const MEASURED_ROWS: usize = 10_000;

/// A longer cell sticks out, so that one long kernel name does not pad every row.
const MAX_PADDED_WIDTH: usize = 100;

pub(super) struct TableWriter<W> {
    out: W,
    header: Vec<String>,
    is_numeric: Vec<bool>,
    /// Known once the header has been printed.
    widths: Option<Vec<usize>>,
    waiting: Vec<Vec<String>>,
}

impl<W: Write> TableWriter<W> {
    pub(super) fn new(out: W, schema: &Schema) -> Self {
        let header = schema.fields().iter().map(|field| printable(field.name()).into_owned()).collect();
        let is_numeric = schema.fields().iter().map(|field| field.data_type().is_numeric()).collect();
        Self { out, header, is_numeric, widths: None, waiting: Vec::new() }
    }

    pub(super) fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let options = FormatOptions::new().with_null("NULL");
        let columns = batch.columns().iter().map(|column| ArrayFormatter::try_new(column, &options));
        let columns = columns.collect::<Result<Vec<_>, _>>()?;
        for row in 0..batch.num_rows() {
            let cell = |column: &ArrayFormatter| Ok(printable(&column.value(row).try_to_string()?).into_owned());
            self.waiting.push(columns.iter().map(cell).collect::<Result<_>>()?);
            if self.waiting.len() == MEASURED_ROWS {
                self.print_waiting().map_err(stdout_error)?;
            }
        }
        Ok(())
    }

    pub(super) fn finish(mut self) -> Result<()> {
        self.print_waiting().and_then(|()| self.out.flush()).map_err(stdout_error)
    }

    fn print_waiting(&mut self) -> io::Result<()> {
        if self.widths.is_none() {
            let widths: Vec<usize> = (0..self.header.len()).map(|column| self.width(column)).collect();
            let rule = widths.iter().map(|&width| "-".repeat(width)).collect();
            self.waiting.splice(..0, [std::mem::take(&mut self.header), rule]);
            self.widths = Some(widths);
        }
        for row in std::mem::take(&mut self.waiting) {
            let line = self.line(&row);
            writeln!(self.out, "{}", line.trim_end())?;
        }
        Ok(())
    }

    fn width(&self, column: usize) -> usize {
        let cells = self.waiting.iter().map(|row| row[column].width().min(MAX_PADDED_WIDTH));
        cells.fold(self.header[column].width(), usize::max)
    }

    fn line(&self, row: &[String]) -> String {
        let columns = row.iter().zip(self.widths.iter().flatten()).zip(&self.is_numeric);
        let cells = columns.map(|((cell, width), &is_numeric)| {
            let padding = " ".repeat(width.saturating_sub(cell.width()));
            if is_numeric { padding + cell } else { format!("{cell}{padding}") }
        });
        cells.collect::<Vec<_>>().join("  ")
    }
}
