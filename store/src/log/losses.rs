//! Notices the records and files that a store has lost.

use std::collections::HashMap;
use std::io::ErrorKind::{NotADirectory, PermissionDenied};

use lagline_core::{Error, Result};

use super::data_file::DataFile;
use super::snapshot::Snapshot;
use crate::checksums::damaged;
use crate::layout::{self, check_table_name};
use crate::storage::Folder;

/// The folder and the name of each file that a writer has published. Its commit record was made before that.
pub(super) fn published_files(folder: &Folder) -> Result<Vec<(String, String)>> {
    let mut files = Vec::new();
    // A lost record may have been the first of its table.
    for table in folder.list("")?.into_iter().filter(|entry| check_table_name(entry).is_ok()) {
        let entries = match folder.list(&table) {
            Err(Error::Io { cause, .. }) if matches!(cause.kind(), NotADirectory | PermissionDenied) => continue,
            entries => entries?,
        };
        files.extend(entries.into_iter().filter(|it| layout::is_writers_name(it)).map(|file| (table.clone(), file)));
    }
    Ok(files)
}

impl Snapshot {
    /// Refuses a file that was published before the records were read, and that none of them names.
    pub(super) fn check_recorded(&self, table: &str, file: &str) -> Result<()> {
        if self.tables.values().any(|state| state.has_had(file)) {
            return Ok(());
        }
        let cause = format!(
            "this commit record is missing, as no other names {}; restore it, or move that file out of the store",
            layout::published(table, file)
        );
        Err(Error::input(self.folder.path(&layout::commit(self.sequence + 1)), cause))
    }

    /// Refuses a store that lacks a committed file, or has one of another size. It reads none of them.
    pub(crate) fn check_files_exist(&self) -> Result<()> {
        for table in self.tables() {
            let sizes: HashMap<_, _> =
                self.folder.stats(table)?.into_iter().map(|(name, it)| (name, it.size)).collect();
            for file in self.files_where(table, |file| sizes.get(&file.name) != Some(&file.bytes)) {
                let checked = match sizes.get(&file.name) {
                    Some(size) => {
                        let cause = format!("it has {size} bytes, but was committed with {}", file.bytes);
                        Err(damaged(&self.folder.path(&layout::published(table, &file.name)), &cause))
                    }
                    None => self.find(table, file).map(drop),
                };
                checked.map_err(|error| with_advice(error, file))?;
            }
        }
        Ok(())
    }

    /// Refuses a store that has lost any rows of its inputs. It reads all the files that hold such rows.
    pub(crate) fn check_inputs_intact(&self) -> Result<()> {
        self.check_files_exist()?;
        let has_inputs = |file: &DataFile| file.as_pieces().iter().any(|piece| piece.row_numbers.is_none());
        for table in self.tables() {
            for file in self.files_where(table, |file| file.checksum.is_some() && has_inputs(file)) {
                self.locate(table, file).map_err(|error| with_advice(error, file))?;
            }
        }
        Ok(())
    }
}

fn with_advice(error: Error, file: &DataFile) -> Error {
    let Error::Input { path, cause, .. } = error else { return error };
    let jobs: Vec<_> = file.jobs.iter().filter_map(|span| Some(format!("`{}`", span.job.as_ref()?))).collect();
    let rows = if jobs.is_empty() { "rows".into() } else { format!("rows of {}", jobs.join(", ")) };
    Error::input(path, format!("{cause}. It held {rows}; restore it from a copy, or ingest into a new store"))
}
