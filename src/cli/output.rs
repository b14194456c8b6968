//! Prints the rows of a query.

use std::io::{self, BufWriter, IsTerminal, Write};

use futures::{Stream, TryStreamExt};

use super::console::{Console, printable, stdout_error};
use super::table::TableWriter;
use crate::Result;
use crate::arrow::array::RecordBatch;
use crate::arrow::datatypes::Schema;
use crate::sinks::{TextFormat, TextWriter};
use crate::sql::Session;

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
pub(super) enum Format {
    /// Aligned columns
    #[default]
    Table,
    /// One array of row objects
    Json,
    /// A header, and one line a row
    Csv,
}

impl Format {
    /// Runs one statement, and prints its rows as they come. One without columns, such as CREATE VIEW, prints nothing.
    pub(super) async fn print_query(self, session: &Session, query: &str, console: &Console) -> Result<()> {
        let _shown = console.show_progress();
        let rows = session.query(query).await?;
        self.print(&rows.schema(), rows, console).await
    }

    /// Prints rows as they come, and nothing if an error comes first.
    pub(super) async fn print(
        self,
        schema: &Schema,
        mut rows: impl Stream<Item = Result<RecordBatch>> + Unpin,
        console: &Console,
    ) -> Result<()> {
        let mut next = rows.try_next().await?;
        console.clear_progress();
        if schema.fields().is_empty() {
            return Ok(());
        }
        let mut writer = Writer::new(self, schema);
        while let Some(batch) = next {
            writer.write(&batch)?;
            next = rows.try_next().await?;
        }
        writer.finish()
    }
}

enum Writer {
    Table(TableWriter<BufWriter<io::Stdout>>),
    Text(TextWriter<Box<dyn Write>>),
}

impl Writer {
    fn new(format: Format, schema: &Schema) -> Self {
        let format = match format {
            Format::Table => return Self::Table(TableWriter::new(BufWriter::new(io::stdout()), schema)),
            Format::Json => TextFormat::JsonArray,
            Format::Csv => TextFormat::Csv,
        };
        let out = io::stdout();
        let out: Box<dyn Write> = if out.is_terminal() { Box::new(Escaping(out)) } else { Box::new(out) };
        Self::Text(TextWriter::new(out, format, schema))
    }

    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        match self {
            Self::Table(writer) => writer.write(batch),
            Self::Text(writer) => writer.write(batch).map_err(stdout_error),
        }
    }

    fn finish(self) -> Result<()> {
        match self {
            Self::Table(writer) => writer.finish(),
            Self::Text(writer) => writer.finish().map(drop).map_err(stdout_error),
        }
    }
}

/// CSV has no escapes of its own for terminal control characters. Each write has to hold whole characters.
struct Escaping<W>(W);

impl<W: Write> Write for Escaping<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(bytes);
        self.0.write_all(text.split('\n').map(printable).collect::<Vec<_>>().join("\n").as_bytes())?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_terminal_gets_no_control_character_but_the_ends_of_lines() {
        let mut out = Escaping(Vec::new());
        out.write_all("name\n\u{1b}[2Jé\r\n".as_bytes()).unwrap();
        assert_eq!(String::from_utf8(out.0).unwrap(), "name\n\\u{1b}[2Jé\\r\n");
    }
}
