//! Rows that belong to no input are numbered by their writer, so that they can be found however their files are merged.

use std::collections::HashMap;
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::PoisonError;
use std::time::Duration;

use lagline_core::{Error, Result};
use serde::{Deserialize, Serialize};

use super::checksums::{check_whole, damaged};
use super::commit::DataFile;
use super::folder::{Contents, is_own_name, now_ms};
use super::layout;
use super::pieces::Within;
use super::snapshot::Snapshot;

/// Which of its writer's rows a file holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stretch {
    /// How many rows the writer had committed before them.
    first_row: u64,
    /// For each file that it was merged from: its rows, and when the last was committed, in ms from the Unix epoch.
    parts: Vec<(u64, u64)>,
    /// If rows were deleted from it, the start and the end of each range of its writer's rows that it still has.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    ranges: Vec<(u64, u64)>,
}

impl Stretch {
    /// Rows that are about to be committed.
    pub fn new(first_row: u64, rows: u64) -> Self {
        Self { first_row, parts: vec![(rows, now_ms())], ranges: Vec::new() }
    }

    /// When its first and its last part were committed.
    pub fn times_ms(&self) -> Option<(u64, u64)> {
        Some((self.parts.first()?.1, self.parts.last()?.1))
    }

    /// That of a file with the rows of `files`, which follow each other.
    pub fn of_merged(files: &[DataFile]) -> Option<Self> {
        let part = |file: &DataFile| Some((file.rows, file.stretch.as_ref()?.parts.last()?.1));
        let first_row = files.first()?.stretch.as_ref()?.first_row;
        Some(Self { first_row, parts: files.iter().map(part).collect::<Option<_>>()?, ranges: Vec::new() })
    }

    /// The numbers of the rows of a file that has so many.
    pub(super) fn ranges(&self, rows: u64) -> impl Iterator<Item = Range<u64>> {
        let all = self.ranges.is_empty().then(|| (self.first_row, self.first_row.saturating_add(rows)));
        self.ranges.iter().copied().chain(all).map(|(start, end)| start..end).filter(|range| !range.is_empty())
    }

    /// What is left if, of so many `rows`, only those at the `kept` places stay. They are in order.
    #[must_use]
    pub fn keeping(&self, rows: u64, mut kept: &[Range<u64>]) -> Self {
        let (mut ranges, mut place) = (Vec::new(), 0_u64);
        for range in self.ranges(rows) {
            let end = place.saturating_add(range.end - range.start);
            kept = &kept[kept.partition_point(|kept| kept.end <= place)..];
            for kept in kept.iter().take_while(|kept| kept.start < end) {
                ranges.push((range.start + (kept.start.max(place) - place), range.start + (kept.end.min(end) - place)));
            }
            place = end;
        }
        let (first_row, end) = ranges.first().zip(ranges.last()).map_or((0, 0), |(first, last)| (first.0, last.1));
        let parts = vec![(end.saturating_sub(first_row), self.parts.last().map_or(0, |(_, ms)| *ms))];
        Self { first_row, parts, ranges: if ranges.len() > 1 { ranges } else { Vec::new() } }
    }
}

impl DataFile {
    fn writer_and_rows(&self) -> Option<(&str, Range<u64>)> {
        let first = self.stretch.as_ref().filter(|stretch| stretch.ranges.is_empty())?.first_row;
        Some((self.writer(), first..first.saturating_add(self.rows)))
    }
}

/// The file that holds the rows of a committed file now.
#[derive(Debug)]
pub struct Located<F = File> {
    /// For messages.
    pub path: PathBuf,
    /// That file, or the one that it has been merged into.
    pub file: F,
    /// How many rows `file` was committed with.
    pub all_rows: u64,
    /// How many of them come before those that were asked for.
    pub rows_before: u64,
    /// The checksum that `file` was committed with.
    pub checksum: Option<String>,
}

/// Refuses a file whose own checksum is not the one that it was `committed` with.
pub fn check_checksum(path: &Path, committed: Option<&str>, own: Option<&str>) -> Result<()> {
    match committed {
        Some(_) if own != committed => Err(damaged(path, "it lacks the checksum that it was committed with")),
        _ => Ok(()),
    }
}

impl Snapshot {
    /// Opens the rows of a committed file, wherever writers have moved or merged them meanwhile.
    ///
    /// The whole file is checked against its checksums, and one in a bucket is fetched for that.
    pub fn locate(&self, table: &str, wanted: &DataFile) -> Result<Located> {
        let Located { path, file, all_rows, rows_before, checksum } = self.find(table, wanted)?;
        let file = match file {
            Contents::File(file) => file,
            Contents::Object(object) => {
                object.sparse_copy(Some(0..object.size())).map_err(|cause| Error::io(&path, cause))?
            }
        };
        check_checksum(&path, checksum.as_deref(), check_whole(&path, &file)?.as_deref())?;
        Ok(Located { path, file, all_rows, rows_before, checksum })
    }

    /// Like [`locate`](Self::locate), but it fetches nothing. The caller has to [check](super::Checksums) what it reads.
    pub fn find(&self, table: &str, wanted: &DataFile) -> Result<Located<Contents>> {
        let first_row = |file: &DataFile| file.stretch.as_ref().map_or(0, |stretch| stretch.first_row);
        let mut holder = wanted.clone();
        loop {
            let Within { name, rows_before, all_rows, checksum } = holder.place();
            let published = layout::published(table, &name);
            let keys = [layout::staged(&name), published.clone(), layout::replaced(&name)];
            if let Some((index, file)) = self.folder.find(&keys)? {
                let rows_before = rows_before + first_row(wanted).saturating_sub(first_row(&holder));
                return Ok(Located { path: self.folder.path(&keys[index]), file, all_rows, rows_before, checksum });
            }
            let missing =
                || Error::input(self.folder.path(&published), "a commit record names this file, but it is missing");
            holder = self.holder_now(table, wanted)?.filter(|now| now.place().name != name).ok_or_else(missing)?;
        }
    }

    fn holder_now(&self, table: &str, wanted: &DataFile) -> Result<Option<DataFile>> {
        let mut later = self.later.lock().unwrap_or_else(PoisonError::into_inner);
        let later = match &mut *later {
            Some(later) => later,
            none => none.insert(Box::new(Self::read(self.folder.root())?)),
        };
        later.catch_up()?;
        let holds = |file: &DataFile| match (wanted.writer_and_rows(), file.writer_and_rows()) {
            (Some((writer, rows)), Some((other, held))) => {
                other == writer && held.start <= rows.start && rows.end <= held.end
            }
            _ => (&file.name, file.rows) == (&wanted.name, wanted.rows),
        };
        Ok(later.pieces_where(table, holds).pop().cloned())
    }
}

/// How far a follower has read the rows of each writer of one table.
#[derive(Debug, Default)]
pub struct Cursor {
    by_writer: HashMap<String, u64>,
}

impl Cursor {
    /// Passes over the rows that were committed longer ago than `age`, as far as merged files still tell.
    pub fn skip_older(&mut self, snapshot: &Snapshot, table: &str, age: Duration) {
        let since_ms = now_ms().saturating_sub(age.as_millis().try_into().unwrap_or(u64::MAX));
        for file in snapshot.pieces(table) {
            let Some(Stretch { first_row, parts, .. }) = &file.stretch else { continue };
            // Without an age, no clock counts: that of another machine may be ahead.
            let old = parts.iter().take_while(|(_, ms)| age.is_zero() || *ms < since_ms);
            if let Some(rows) = old.map(|(rows, _)| *rows).reduce(u64::saturating_add) {
                self.by_writer.insert(layout::owner(&file.name).into(), first_row.saturating_add(rows));
            }
        }
    }

    /// Moves to the end. Returns the files with new rows, each with the number of its rows that are not new.
    pub fn advance<'a>(&mut self, snapshot: &'a Snapshot, table: &str, skips_own: bool) -> Vec<(&'a DataFile, u64)> {
        let has_news = |(writer, rows): (&str, Range<u64>)| {
            rows.end > self.by_writer.get(writer).copied().unwrap_or(0) && !(skips_own && is_own_name(writer))
        };
        let files = snapshot.pieces_where(table, |file| file.writer_and_rows().is_some_and(has_news));
        let pass = |file: &'a DataFile| {
            let (writer, rows) = file.writer_and_rows()?;
            Some((file, self.by_writer.insert(writer.into(), rows.end).unwrap_or(0).saturating_sub(rows.start)))
        };
        files.into_iter().filter_map(pass).collect()
    }
}
