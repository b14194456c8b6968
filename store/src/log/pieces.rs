//! A compacted file remembers the files that it was made of, so each row keeps its input and its writer.

use std::collections::{BTreeSet, HashSet};

use lagline_core::Result;
use lagline_jobs::JobId;

use super::commit::DataFile;
use super::layout;
use super::snapshot::Snapshot;
use crate::input::InputInfo;

/// A range of rows in a file that exists.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Within {
    pub(super) name: String,
    pub(super) rows_before: u64,
    pub(super) all_rows: u64,
    pub(super) checksum: Option<String>,
}

impl DataFile {
    /// Its pieces, or else itself.
    pub fn as_pieces(&self) -> &[Self] {
        if self.pieces.is_empty() { std::slice::from_ref(self) } else { &self.pieces }
    }

    /// Whether it has rows of `job`.
    pub fn has_job(&self, job: &JobId) -> bool {
        self.jobs.iter().any(|span| span.job.as_ref() == Some(&job.name) && span.run() == job.run)
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &String> {
        std::iter::once(self).chain(&self.pieces).map(|file| &file.name)
    }

    pub(super) fn place(&self) -> Within {
        self.within.clone().unwrap_or_else(|| self.own_rows())
    }

    fn own_rows(&self) -> Within {
        Within { name: self.name.clone(), rows_before: 0, all_rows: self.rows, checksum: self.checksum.clone() }
    }

    /// With pieces that know where they lie.
    pub(super) fn linked(mut self) -> Self {
        let (whole, mut rows_before) = (self.own_rows(), 0_u64);
        for piece in &mut self.pieces {
            piece.within = Some(Within { rows_before, ..whole.clone() });
            rows_before = rows_before.saturating_add(piece.rows);
        }
        self
    }
}

impl Snapshot {
    /// The files of `table` as they were before any compaction. Each can be [located](Self::locate).
    pub fn pieces(&self, table: &str) -> Vec<&DataFile> {
        self.pieces_where(table, |_| true)
    }

    pub(super) fn pieces_where(&self, table: &str, is_wanted: impl Fn(&DataFile) -> bool) -> Vec<&DataFile> {
        let files = self.files_where(table, |file| file.as_pieces().iter().any(&is_wanted));
        files.into_iter().flat_map(DataFile::as_pieces).filter(|piece| is_wanted(piece)).collect()
    }

    /// The compacted file that `piece` lies in.
    pub fn holder(&self, table: &str, piece: &DataFile) -> Option<&DataFile> {
        self.tables.get(table)?.files.get(&piece.within.as_ref()?.name).map(|(_, file)| file)
    }

    /// The names of the files or pieces of the stored inputs that `inputs` have grown from.
    pub fn outgrown(&self, table: &str, inputs: &[InputInfo]) -> HashSet<String> {
        let earlier = inputs.iter().filter_map(|input| self.tables.get(table)?.inputs.get(input.replaces.as_ref()?));
        earlier.flat_map(|input| input.files.iter().cloned()).collect()
    }

    /// The compacted files with a piece of one of these names.
    pub fn holders(&self, table: &str, names: &HashSet<String>) -> Vec<&DataFile> {
        if names.is_empty() {
            return Vec::new();
        }
        self.files_where(table, |file| file.pieces.iter().any(|piece| names.contains(&piece.name)))
    }

    /// Tells the files of writers that are at work, which may yet merge them.
    pub fn is_in_use(&self) -> Result<impl Fn(&DataFile) -> bool + use<>> {
        let entries = self.folder.list(layout::STAGING)?;
        let writers: BTreeSet<String> = entries.iter().map(|entry| layout::owner(entry).into()).collect();
        Ok(move |file: &DataFile| file.pieces.is_empty() && writers.contains(layout::owner(&file.name)))
    }
}
