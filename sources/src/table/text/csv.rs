//! The rows of a CSV file.

use csv::{ByteRecord, StringRecord};
use lagline_core::{NoticeKind, Result, spreadsheet};

use super::dialect::{self, Dialect, LineEnd, extent};
use super::reader::{BUFFER_BYTES, Text};
use super::rows::Rows;

pub(super) fn read(text: Text, dialect: &Dialect, rows: &mut Rows<'_>) -> Result<()> {
    let reader = dialect::reader(dialect.delimiter).buffer_capacity(BUFFER_BYTES).from_reader(text);
    let mut records = Records { reader, line_end: dialect.line_end };
    rows.mark = dialect.mark;

    let mut header = StringRecord::new();
    for row in 0..=dialect.title_rows {
        let Some(next) = records.next(header.into_byte_record(), rows)? else { return Ok(()) };
        header = next;
        if row < dialect.title_rows {
            rows.report(NoticeKind::Skipped, "a row above the header");
        }
    }
    // Without its `µ`, a column of microseconds would pass for one of seconds.
    if header.as_slice().contains(char::REPLACEMENT_CHARACTER) {
        return Err(rows.error("the header is not UTF-8; save the file as UTF-8"));
    }
    let width = extent(&header);
    header.iter().take(width).try_for_each(|name| rows.add_column(spreadsheet::unguard(name.trim())).map(drop))?;
    // Spaces around a value are part of it, unless the header shows that they only align the columns.
    let is_padded = header.iter().any(|name| name != name.trim());

    let mut spare = ByteRecord::new();
    while let Some(record) = records.next(spare, rows)? {
        if repeats(&header, &record) {
            rows.report(NoticeKind::Skipped, "the header again");
        } else if is_rule(&record) {
            rows.report(NoticeKind::Skipped, "a row of dashes");
        } else if fits(&record, width, records.reader.get_ref().has_ended, rows) {
            for (column, field) in record.iter().take(width).enumerate() {
                let field = if is_padded { field.trim() } else { field };
                if !field.is_empty() {
                    rows.set(column, spreadsheet::unguard(field), false);
                }
            }
            rows.end_row()?;
        }
        spare = record.into_byte_record();
    }
    Ok(())
}

/// As where files were joined with `cat`.
fn repeats(header: &StringRecord, record: &StringRecord) -> bool {
    record.len() > 1 && record.iter().map(|field| field.trim_start_matches('\u{feff}')).eq(header)
}

/// A line under the header, or a row with a dash for each value.
fn is_rule(record: &StringRecord) -> bool {
    record.as_slice().contains(['-', '=']) && record.as_slice().chars().all(|c| c.is_whitespace() || "-=+:".contains(c))
}

fn fits(record: &StringRecord, width: usize, is_last: bool, rows: &mut Rows<'_>) -> bool {
    let (kind, reason) = match record.len() {
        count if count > width && extent(record) > width => {
            (NoticeKind::Dropped, "a row with more fields than the header")
        }
        count if count >= width => return true,
        _ if is_last => (NoticeKind::Dropped, "a last row that is cut short"),
        count if count * 2 <= width => (NoticeKind::Dropped, "a row with far fewer fields than the header"),
        _ => (NoticeKind::Repaired, "a row with fewer fields than the header; the last ones are taken as empty"),
    };
    rows.report(kind, reason);
    kind == NoticeKind::Repaired
}

struct Records {
    reader: csv::Reader<Text>,
    line_end: LineEnd,
}

impl Records {
    /// The next row that is not blank, in the memory of `spare`.
    fn next(&mut self, mut spare: ByteRecord, rows: &mut Rows<'_>) -> Result<Option<StringRecord>> {
        loop {
            self.reader.get_mut().start_row();
            match self.reader.read_byte_record(&mut spare).map_err(csv::Error::into_kind) {
                Ok(true) => rows.line = self.line(),
                Ok(false) => return Ok(None),
                Err(csv::ErrorKind::Io(cause)) => return rows.give_up(cause).map(|()| None),
                Err(other) => return rows.give_up(std::io::Error::other(format!("{other:?}"))).map(|()| None),
            }
            let record = StringRecord::from_byte_record(spare).unwrap_or_else(|error| {
                rows.report(NoticeKind::Repaired, "bytes that are not UTF-8 were replaced; save the file as UTF-8");
                StringRecord::from_byte_record_lossy(error.into_byte_record())
            });
            if !record.as_slice().trim_start().is_empty() {
                return Ok(Some(record));
            }
            spare = record.into_byte_record();
        }
    }

    /// The line on which the last record ended. The reader counts line feeds, and stops before one that follows a CR.
    fn line(&self) -> u64 {
        let position = self.reader.position();
        match self.line_end {
            LineEnd::Lf if !self.reader.get_ref().has_ended => position.line() - 1,
            LineEnd::Lf | LineEnd::CrLf => position.line(),
            LineEnd::Cr => position.record(),
        }
    }
}
