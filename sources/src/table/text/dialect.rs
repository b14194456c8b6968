//! Finds a CSV file's delimiter, header and decimal mark from its first lines.

use std::cmp::Reverse;

use csv::{ReaderBuilder, StringRecord};

use crate::number::{self, DecimalMark};

const DELIMITERS: [u8; 4] = [b',', b';', b'\t', b'|'];
/// How many rows may stand above the header.
const MAX_TITLE_ROWS: usize = 30;
const SAMPLE_ROWS: usize = 1000;

pub(crate) struct Dialect {
    pub(super) delimiter: u8,
    /// How many rows that are not blank stand above the header.
    pub(super) title_rows: usize,
    pub(super) mark: Option<DecimalMark>,
    pub(super) line_end: LineEnd,
}

#[derive(Clone, Copy)]
pub(super) enum LineEnd {
    Lf,
    CrLf,
    Cr,
}

pub(super) fn reader(delimiter: u8) -> ReaderBuilder {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(delimiter).has_headers(false).flexible(true);
    builder
}

/// How many fields a row has, up to the last that is not empty.
pub(super) fn extent(row: &StringRecord) -> usize {
    row.len() - row.iter().rev().take_while(|field| field.trim().is_empty()).count()
}

impl Dialect {
    /// The dialect in which one of the first rows is an `accepted` header, with a table below it.
    pub(super) fn with_header(head: &str, accepted: impl Fn(&[String], usize) -> bool) -> Option<Self> {
        let headers = DELIMITERS.into_iter().flat_map(|delimiter| {
            let sample = Sample::new(head, delimiter);
            let is_header = |index: &usize| {
                let names: Vec<String> = sample.rows[*index].iter().map(String::from).collect();
                // Counting the rows takes longer than a look at the names.
                accepted(&names, usize::MAX)
                    && sample
                        .rows_under(*index)
                        .or((*index == 0).then_some(0))
                        .is_some_and(|rows| accepted(&names, rows))
            };
            let index = (0..sample.rows.len().min(MAX_TITLE_ROWS + 1)).find(is_header)?;
            Some((Reverse(extent(&sample.rows[index])), sample.dialect(index)))
        });
        headers.min_by_key(|(width, _)| *width).map(|(_, dialect)| dialect)
    }

    /// The dialect in which most rows have the same number of fields.
    pub(super) fn guess(head: &str) -> Result<Self, &'static str> {
        let samples = DELIMITERS.map(|delimiter| Sample::new(head, delimiter));
        let regularity = |sample: &&Sample<'_>| match commonest(sample.rows.iter().map(StringRecord::len)) {
            (count, width) if width > 1 => Reverse((count, width)),
            _ => Reverse((0, 0)),
        };
        let sample = samples.iter().min_by_key(regularity).unwrap_or(&samples[0]);
        let (_, width) = commonest(sample.rows.iter().map(extent));
        let mut header = sample.rows.iter().position(|row| extent(row) >= width).ok_or("the file is empty")?;
        // A row with numbers is data, if the narrower row above can be its header.
        let numbers = sample.rows[header].iter().filter(|field| is_number(field)).count();
        let is_all_numbers = numbers == extent(&sample.rows[header]);
        if header > 0 && (is_all_numbers || (numbers > 0 && extent(&sample.rows[header - 1]) > 1)) {
            header -= 1;
        } else if is_all_numbers {
            return Err("its first row holds only numbers; add a header that names the columns");
        }
        Ok(sample.dialect(header))
    }
}

/// The first rows that are not blank, as one delimiter splits them.
struct Sample<'a> {
    head: &'a str,
    delimiter: u8,
    rows: Vec<StringRecord>,
}

impl<'a> Sample<'a> {
    fn new(head: &'a str, delimiter: u8) -> Self {
        let rows = reader(delimiter).from_reader(head.as_bytes()).into_records().map_while(Result::ok);
        Self { head, delimiter, rows: rows.filter(|row| extent(row) > 0).take(SAMPLE_ROWS).collect() }
    }

    /// How many rows below `header` fit it, if most do. Prose and code that only mention a header do not.
    fn rows_under(&self, header: usize) -> Option<usize> {
        let (width, below) = (extent(&self.rows[header]), &self.rows[header + 1..]);
        let fits = |row: &&StringRecord| row.len() >= width && extent(row) <= width && row.iter().any(is_number);
        Some(below.iter().filter(fits).count()).filter(|count| count * 2 >= below.len())
    }

    fn dialect(&self, title_rows: usize) -> Dialect {
        let line_end = match (self.head.contains("\r\n"), self.head.contains('\n')) {
            (true, _) => LineEnd::CrLf,
            (false, true) => LineEnd::Lf,
            (false, false) => LineEnd::Cr,
        };
        Dialect { delimiter: self.delimiter, title_rows, mark: self.mark(title_rows), line_end }
    }

    fn mark(&self, title_rows: usize) -> Option<DecimalMark> {
        let fields = || self.rows[title_rows + 1..].iter().flatten().map(str::trim);
        let proves =
            |mark| fields().any(|field| field.contains(['.', ',']) && number::proven_mark(field) == Some(mark));
        match (proves(DecimalMark::Point), proves(DecimalMark::Comma)) {
            (true, false) => Some(DecimalMark::Point),
            (false, true) => Some(DecimalMark::Comma),
            // Semicolons are what spreadsheets use where the comma is taken for decimals.
            (false, false) if self.delimiter == b';' => {
                let has_points = fields().any(|field| field.contains('.') && is_number(field));
                (!has_points).then_some(DecimalMark::Comma)
            }
            _ => None,
        }
    }
}

fn is_number(field: &str) -> bool {
    number::plain(field.trim(), Some(DecimalMark::Point)).is_ok_and(|plain| plain.parse().is_ok_and(f64::is_finite))
}

/// How often the commonest value occurs, and that value; the larger of two that are as common.
fn commonest(values: impl Iterator<Item = usize>) -> (usize, usize) {
    let mut values: Vec<usize> = values.collect();
    values.sort_unstable();
    values.chunk_by(PartialEq::eq).map(|run| (run.len(), run[0])).max().unwrap_or_default()
}
