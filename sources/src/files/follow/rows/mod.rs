//! Formats with a record a line. Their new lines are read as a small file of their own, under the file's header.

mod excerpt;
mod metrics;

use std::path::Path;
use std::sync::Arc;

use lagline_core::{Error, NoticeKind};
use lagline_jobs::Capture;

use self::excerpt::Table;
pub(super) use self::metrics::Metrics;
use super::framing::Units;
use super::output::Part;
use crate::files::discover::notice_of;
use crate::format::{FileFormat, HEAD_BYTES, Input, Task};
use crate::table::events::TableFormat;

/// Gives a capture of the run with this index its job and, if it awaits them, its ranks.
pub(super) type Settle<'a> = &'a mut dyn FnMut(Capture, usize) -> Capture;

pub(super) struct Rows {
    format: Arc<dyn FileFormat>,
    /// The file's first whole rows, which decide such things as its decimal mark and what its columns are.
    head: Vec<u8>,
    /// How much of the head stands above the first row.
    header_length: usize,
    pub(super) is_csv: bool,
    /// How many bytes and lines of the current file have been read.
    length: u64,
    lines: u64,
    /// Whether the current file has no header of its own, as after it was truncated.
    borrows_header: bool,
    table: Table,
    pub(super) metrics: Option<Metrics>,
}

impl Rows {
    pub(super) fn new(format: Arc<dyn FileFormat>, head: &[u8], header_length: usize, is_csv: bool) -> Self {
        let (head, table) = (head[..Units::of(head).0.whole_lines(head, is_csv)].into(), Table::default());
        Self { format, head, header_length, is_csv, length: 0, lines: 0, borrows_header: false, table, metrics: None }
    }

    /// Goes on with the file that has taken this one's place. If that has a header, it gets a reader of its own.
    pub(super) fn rotate(&mut self) {
        (self.length, self.lines, self.borrows_header) = (0, 0, true);
    }

    /// Reads whole lines. What is wrong with them is reported, and the first failure returned.
    pub(super) fn read(
        &mut self,
        path: &Path,
        lines: &[u8],
        task: &Task,
        settle: Settle<'_>,
        parts: &mut Vec<Part>,
    ) -> Option<Error> {
        let (units, header) = (Units::of(&self.head).0, &self.head[..self.header_length]);
        let count = |bytes: &[u8]| units.line_ends(bytes, false).count() as u64;
        let own_header = if self.borrows_header { 0 } else { self.header_length as u64 };
        let (above, rows) = lines.split_at(own_header.saturating_sub(self.length).min(lines.len() as u64) as usize);
        let (content, header_lines) = ([header, rows].concat(), count(header));
        let (is_first, lines_before) = (self.length <= own_header, self.lines + count(above));
        if let Some(known) = (self.head.len() as u64).checked_sub(self.length).filter(|_| !self.borrows_header) {
            let new = lines.get(known as usize..).unwrap_or_default();
            let new = &new[..new.len().min((HEAD_BYTES as usize).saturating_sub(self.head.len()))];
            self.head.extend_from_slice(&new[..units.whole_lines(new, self.is_csv)]);
        }
        (self.length, self.lines) = (self.length + lines.len() as u64, lines_before + count(rows));
        if units.ascii(rows).all(|unit| unit.is_ascii_whitespace()) {
            return None;
        }

        let own = task.quiet();
        let outcome = match &mut self.metrics {
            Some(metrics) => metrics.read(&Input::excerpt(path, &self.head, content), &own, parts),
            None if self.format.name() == TableFormat.name() => {
                self.table.read(path, &self.head, content, self.header_length, &own, parts)
            }
            None => excerpt::read(&*self.format, &Input::excerpt(path, &self.head, content), &own, settle, parts),
        };
        let failure = outcome.err();
        let failed = failure.iter().map(|error| notice_of(NoticeKind::Dropped, path, error));
        for mut notice in own.context.notices().into_iter().chain(failed) {
            match notice.place.as_deref().and_then(line_and_rest) {
                Some((line, _)) if line <= header_lines && !is_first => continue,
                Some((line, rest)) => {
                    notice.place = Some(format!("line {}{rest}", (line + lines_before).saturating_sub(header_lines)));
                }
                None => {}
            }
            task.context.report(notice);
        }
        failure
    }
}

/// The parts of a place such as `line 12, value "x"`.
fn line_and_rest(place: &str) -> Option<(u64, &str)> {
    let number = place.strip_prefix("line ")?;
    let (number, rest) = number.split_at(number.find(|c: char| !c.is_ascii_digit()).unwrap_or(number.len()));
    Some((number.parse().ok()?, rest))
}
