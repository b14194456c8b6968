//! Decides how to read a followed file, from as much as there is of it.

use std::path::Path;
use std::sync::Arc;

use super::framing::{Units, is_binary};
use super::rows::{Metrics, Rows};
use crate::format::{FileFormat, HEAD_BYTES, Head, Input};
use crate::log::LogFormat;
use crate::metrics::{MetricsFile, MetricsFormat};
use crate::table::events::TableFormat;
use crate::{Files, formats};

const MAX_HEADER_ROW: usize = 100;
const SAMPLE_ROWS: usize = 8;

/// How a followed file is read.
pub(super) enum Mode {
    /// A log, or nothing so far.
    Unknown,
    Rows(Box<Rows>),
    /// It cannot be read line by line.
    Whole,
}

impl Mode {
    pub(super) fn of(path: &Path, head: &[u8], options: &Files) -> Self {
        let sniff =
            |head: &[u8]| formats::find(&Head::of(&Input::excerpt(path, head, head.into()), options).ok()?).ok();
        if is_binary(head) {
            return Self::Whole;
        }
        let (units, mark_length) = Units::of(head);
        let lines = &head[..units.whole_lines(head, false)];
        let start: Vec<u8> = units.ascii(&head[mark_length..]).skip_while(u8::is_ascii_whitespace).take(64).collect();
        let is_json = matches!(start[..], [b'{' | b'[', ..]);
        let is_document = |format: Arc<dyn FileFormat>| {
            let by_lines = [TableFormat.name(), MetricsFormat.name(), LogFormat.name()];
            format.header_lines().is_none() && !by_lines.contains(&format.name())
        };
        if sniff(head).is_some_and(is_document) || (is_json && lines.is_empty() && head.len() as u64 >= HEAD_BYTES) {
            return Self::Whole;
        }
        let first_line = start.split(|unit| matches!(unit, b'\n' | b'\r')).next().unwrap_or_default().trim_ascii();
        let is_nested = first_line == b"{" || first_line == b"[" || first_line.starts_with(b"[{");
        let Some(format) = sniff(if is_nested { head } else { lines }) else { return Self::Unknown };
        let second_line = units.line_ends(lines, false).next().and_then(|end| units.ascii(&lines[end..]).next());
        let has_objects = first_line.starts_with(b"{") || second_line == Some(b'{');
        let metrics_of = |head: &[u8]| {
            let file = MetricsFile::of(&Head::of(&Input::excerpt(path, head, head.into()), options).ok()?);
            file.filter(MetricsFile::has_lines)
        };
        let metrics = (format.name() == MetricsFormat.name()).then(|| metrics_of(lines)).flatten();
        let is_table = |head: &[u8]| match metrics {
            Some(_) => metrics_of(head).is_some(),
            None => {
                Head::of(&Input::excerpt(path, head, head.into()), options).is_ok_and(|head| TableFormat.matches(&head))
            }
        };
        let (header_length, is_csv) = match format.header_lines() {
            Some(count) => ([mark_length].into_iter().chain(units.line_ends(lines, false)).nth(count), false),
            None if format.name() == LogFormat.name() => return Self::Unknown,
            None if is_nested || (format.name() != TableFormat.name() && metrics.is_none()) => return Self::Whole,
            None if has_objects => (Some(mark_length), false),
            None => (header_length(lines, is_table), true),
        };
        let Some(length) = header_length.filter(|length| *length <= lines.len()) else { return Self::Unknown };
        let mut rows = Rows::new(format, lines, length, is_csv);
        rows.metrics = metrics.map(|file| Metrics::new(path, file));
        Self::Rows(Box::new(rows))
    }
}

/// Where the header ends. It is the first row with which the last rows are a table, and without which they are not.
///
/// There has to be a row below it, as one line that looks like a header can be the start of a log.
fn header_length(lines: &[u8], is_table: impl Fn(&[u8]) -> bool) -> Option<usize> {
    let (units, mark_length) = Units::of(lines);
    let starts: Vec<usize> = [mark_length].into_iter().chain(units.line_ends(lines, true)).collect();
    let (mark, end) = (&lines[..mark_length], *starts.last()?);
    let is_header = |row: &usize| {
        let below = &lines[starts[(row + 1).max(starts.len().saturating_sub(SAMPLE_ROWS + 1))]..end];
        is_table(&[mark, &lines[starts[*row]..starts[row + 1]], below].concat()) && !is_table(&[mark, below].concat())
    };
    (0..starts.len().saturating_sub(2).min(MAX_HEADER_ROW)).find(is_header).map(|row| starts[row + 1])
}
