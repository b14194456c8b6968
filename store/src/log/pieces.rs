//! A compacted file remembers the files that it was made of, so each row keeps its input and its writer.

use std::collections::{BTreeSet, HashSet};

use lagline_core::Result;

use super::data_file::DataFile;
use super::snapshot::Snapshot;
use crate::input::InputInfo;
use crate::layout;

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
    pub(crate) fn holder(&self, table: &str, piece: &DataFile) -> Option<&DataFile> {
        self.tables.get(table)?.files.get(&piece.within.as_ref()?.name).map(|(_, file)| file)
    }

    /// The names of the files or pieces of the stored inputs that `inputs` have grown from.
    pub(crate) fn outgrown(&self, table: &str, inputs: &[InputInfo]) -> HashSet<String> {
        let earlier = inputs.iter().filter_map(|input| self.tables.get(table)?.inputs.get(input.replaces.as_ref()?));
        earlier.flat_map(|input| input.files.iter().cloned()).collect()
    }

    /// The compacted files with a piece of one of these names.
    pub(crate) fn holders(&self, table: &str, names: &HashSet<String>) -> Vec<&DataFile> {
        if names.is_empty() {
            return Vec::new();
        }
        self.files_where(table, |file| file.pieces.iter().any(|piece| names.contains(&piece.name)))
    }

    /// A test for the files of active writers, which may still merge them.
    pub(crate) fn is_in_use(&self) -> Result<impl Fn(&DataFile) -> bool + use<>> {
        let entries = self.folder.list(layout::STAGING)?;
        let writers: BTreeSet<String> = entries.iter().map(|entry| layout::owner(entry).into()).collect();
        Ok(move |file: &DataFile| file.pieces.is_empty() && writers.contains(layout::owner(&file.name)))
    }
}
