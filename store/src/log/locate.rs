//! Finds the rows of a committed file, which may have been moved or merged since.

use std::fs::File;
use std::path::PathBuf;

use lagline_core::{Error, Result, lock};

use super::data_file::{DataFile, Within};
use super::snapshot::Snapshot;
use crate::checksums::{check_checksum, check_whole};
use crate::layout;
use crate::storage::Contents;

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

    /// Like [`locate`](Self::locate), but it fetches nothing. The caller has to verify the checksums of what it reads.
    pub fn find(&self, table: &str, wanted: &DataFile) -> Result<Located<Contents>> {
        let first_row = |file: &DataFile| file.row_numbers.as_ref().map_or(0, |row_numbers| row_numbers.first_row);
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
        let mut later = lock(&self.later);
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
