//! Finds the rows that live writers have added since the last call.

use std::collections::HashMap;
use std::ops::Range;
use std::time::Duration;

use super::data_file::DataFile;
use super::row_numbers::RowNumbers;
use super::snapshot::Snapshot;
use crate::storage::{is_own_name, now_ms};

/// How far a follower has read the rows of each writer of one table.
#[derive(Debug, Default)]
pub(crate) struct Cursor {
    by_writer: HashMap<String, u64>,
}

impl Cursor {
    /// Passes over the rows that were committed longer ago than `age`, as far as merged files still tell.
    pub(crate) fn skip_older(&mut self, snapshot: &Snapshot, table: &str, age: Duration) {
        let since_ms = now_ms().saturating_sub(age.as_millis().try_into().unwrap_or(u64::MAX));
        for file in snapshot.pieces(table) {
            let Some(RowNumbers { first_row, parts, .. }) = &file.row_numbers else { continue };
            // Without an age, no clock counts: that of another machine may be ahead.
            let old = parts.iter().take_while(|(_, ms)| age.is_zero() || *ms < since_ms);
            if let Some(rows) = old.map(|(rows, _)| *rows).reduce(u64::saturating_add) {
                self.by_writer.insert(file.writer().into(), first_row.saturating_add(rows));
            }
        }
    }

    /// Moves to the end. Returns the files with new rows, each with the number of its rows that are not new.
    pub(crate) fn advance<'a>(
        &mut self,
        snapshot: &'a Snapshot,
        table: &str,
        skips_own: bool,
    ) -> Vec<(&'a DataFile, u64)> {
        let has_new_rows = |(writer, rows): (&str, Range<u64>)| {
            rows.end > self.by_writer.get(writer).copied().unwrap_or(0) && !(skips_own && is_own_name(writer))
        };
        let files = snapshot.pieces_where(table, |file| file.writer_and_rows().is_some_and(has_new_rows));
        let pass = |file: &'a DataFile| {
            let (writer, rows) = file.writer_and_rows()?;
            Some((file, self.by_writer.insert(writer.into(), rows.end).unwrap_or(0).saturating_sub(rows.start)))
        };
        files.into_iter().filter_map(pass).collect()
    }
}
