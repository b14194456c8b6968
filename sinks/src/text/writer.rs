use std::io::{self, Write};
use std::sync::Arc;

use arrow::array::{Array, RecordBatch, StructArray};
use arrow::datatypes::{Field, Schema};
use arrow::error::ArrowError;

use super::{csv, json};

/// How a [`TextWriter`] spells rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TextFormat {
    /// One JSON array of row objects.
    JsonArray,
    /// One JSON object a line.
    JsonLines,
    /// A header, and one line a row. A null is an empty field; maps, lists and structs are JSON.
    /// Text that a spreadsheet would run as a formula gets a `'` in front.
    Csv,
}

/// Writes batches as JSON or CSV. Each batch reaches `out` in one write, so `out` needs no buffer.
///
/// ```
/// use std::sync::Arc;
/// use lagline_core::arrow::array::{ArrayRef, Float64Array, RecordBatch};
/// use lagline_sinks::{TextFormat, TextWriter};
///
/// let batch = RecordBatch::try_from_iter([("z", Arc::new(Float64Array::from(vec![1.5, f64::NAN])) as ArrayRef)])?;
/// let mut writer = TextWriter::new(Vec::new(), TextFormat::JsonArray, batch.schema_ref());
/// writer.write(&batch)?;
/// assert_eq!(writer.finish()?, b"[{\"z\":1.5},\n{\"z\":null}]\n");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct TextWriter<W> {
    out: W,
    format: TextFormat,
    pending: Vec<u8>,
    has_rows: bool,
}

impl<W: Write> TextWriter<W> {
    /// A writer of rows with these columns. It writes nothing yet.
    pub fn new(out: W, format: TextFormat, schema: &Schema) -> Self {
        let pending = match format {
            TextFormat::JsonArray => b"[".to_vec(),
            TextFormat::JsonLines => Vec::new(),
            TextFormat::Csv => csv::header(schema),
        };
        Self { out, format, pending, has_rows: false }
    }

    /// Writes the rows of `batch`, and flushes them.
    pub fn write(&mut self, batch: &RecordBatch) -> io::Result<()> {
        self.encode(batch).map_err(io::Error::other)?;
        self.flush()
    }

    /// Ends the output, which is valid with no rows too, and gives `out` back.
    pub fn finish(mut self) -> io::Result<W> {
        if self.format == TextFormat::JsonArray {
            self.pending.extend(b"]\n");
        }
        self.flush()?;
        Ok(self.out)
    }

    fn encode(&mut self, batch: &RecordBatch) -> Result<(), ArrowError> {
        if self.format == TextFormat::Csv {
            return csv::write_rows(batch, &mut self.pending);
        }
        let rows = StructArray::from(batch.clone());
        let field = Arc::new(Field::new("row", rows.data_type().clone(), false));
        let mut objects = json::Values::new(&field, &rows)?;
        for row in 0..batch.num_rows() {
            if self.format == TextFormat::JsonArray && self.has_rows {
                self.pending.extend(b",\n");
            }
            objects.write(row, &mut self.pending);
            if self.format == TextFormat::JsonLines {
                self.pending.push(b'\n');
            }
            self.has_rows = true;
        }
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.write_all(&self.pending)?;
        self.pending.clear();
        self.out.flush()
    }
}
