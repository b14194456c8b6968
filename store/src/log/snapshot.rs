//! What a store holds, by its commit records.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use lagline_core::{Result, events};
use lagline_jobs::JobId;
use serde::{Deserialize, Serialize};

use super::commit::Commit;
use super::data_file::{DataFile, Span};
use crate::input::InputInfo;
use crate::layout;
use crate::storage::Folder;

/// The committed files of a store at one moment.
#[derive(Debug)]
pub struct Snapshot {
    pub(super) folder: Folder,
    /// The sequence number of the last commit read.
    pub(super) sequence: u64,
    /// The checksum of that commit's record.
    pub(super) checksum: Option<String>,
    pub(super) tables: BTreeMap<String, TableState>,
    /// The store as it is by now, once a file has been missed.
    pub(super) later: Mutex<Option<Box<Self>>>,
    /// The runs that have another number here than in their files.
    pub(super) numbers: HashMap<JobId, i64>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct TableState {
    /// By name, each with its place in the order of commits.
    pub(super) files: HashMap<String, ((u64, usize), DataFile)>,
    /// The number of the last file that each writer has committed.
    pub(super) writers: BTreeMap<String, u64>,
    pub(super) is_derived: bool,
    /// By hash, also those that have been replaced.
    pub(super) inputs: HashMap<String, StoredInput>,
    /// How many rows it has of each live sender.
    pub(super) senders: BTreeMap<String, u64>,
}

impl TableState {
    /// Forgets the inputs that held only these jobs, with their earlier versions, so that they can be stored again.
    fn forget(&mut self, jobs: &[JobId]) {
        let mut gone = Vec::new();
        for StoredInput { record, .. } in self.inputs.values_mut().filter(|_| !jobs.is_empty()) {
            let captures = record.captures.len();
            record.captures.retain(|capture| !jobs.contains(&capture.id()));
            gone.extend((captures > 0 && record.captures.is_empty()).then(|| record.hash.clone()));
        }
        while let Some(hash) = gone.pop() {
            gone.extend(self.inputs.remove(&hash).and_then(|input| input.record.replaces));
        }
    }

    /// Whether a commit has added this file, though another may have replaced it.
    pub(super) fn has_had(&self, file: &str) -> bool {
        layout::file_number(file).zip(self.writers.get(layout::owner(file))).is_some_and(|(own, last)| own <= *last)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct StoredInput {
    pub(super) record: InputInfo,
    pub(super) sequence: u64,
    pub(super) files: Arc<[String]>,
    /// Whether other inputs have rows in the same files.
    pub(super) shares_files: bool,
    pub(super) is_replaced: bool,
}

impl Snapshot {
    /// The names of the tables that have a commit.
    pub fn tables(&self) -> impl Iterator<Item = &str> {
        self.tables.keys().map(String::as_str)
    }

    /// The store's folder.
    pub fn root(&self) -> &Path {
        self.folder.root()
    }

    /// Whether the rows of `table` stand for all events of their jobs.
    pub fn is_derived(&self, table: &str) -> bool {
        self.tables.get(table).is_some_and(|state| state.is_derived)
    }

    /// The jobs that have events, or rows in a derived table.
    pub fn jobs(&self) -> BTreeSet<JobId> {
        let spans = self.files(events::TABLE).into_iter().flat_map(|file| &file.jobs);
        spans.filter_map(Span::id).chain(self.recorded_jobs()).collect()
    }

    /// The jobs that have rows in a derived table. Their stored events may be only a part.
    pub fn recorded_jobs(&self) -> BTreeSet<JobId> {
        let files = self.tables.values().filter(|state| state.is_derived).flat_map(|state| state.files.values());
        files.flat_map(|(_, file)| &file.jobs).filter_map(Span::id).collect()
    }

    /// Those of them that a live writer has derived.
    pub fn live_jobs(&self) -> BTreeSet<JobId> {
        let pieces = self.tables().filter(|table| self.is_derived(table)).flat_map(|table| self.pieces(table));
        pieces.filter(|piece| piece.row_numbers.is_some()).flat_map(|piece| &piece.jobs).filter_map(Span::id).collect()
    }

    /// The files of `table`, in the order of their commits.
    pub fn files(&self, table: &str) -> Vec<&DataFile> {
        self.files_where(table, |_| true)
    }

    pub(super) fn files_where(&self, table: &str, is_wanted: impl Fn(&DataFile) -> bool) -> Vec<&DataFile> {
        let all = self.tables.get(table).into_iter().flat_map(|state| state.files.values());
        let mut files: Vec<_> = all.filter(|(_, file)| is_wanted(file)).collect();
        files.sort_by_key(|(place, _)| *place);
        files.into_iter().map(|(_, file)| file).collect()
    }

    /// The inputs whose rows `table` holds, in the order of their commits.
    pub fn inputs(&self, table: &str) -> Vec<InputInfo> {
        self.stored_inputs(table).into_iter().map(|input| input.record.clone()).collect()
    }

    pub(super) fn stored_inputs(&self, table: &str) -> Vec<&StoredInput> {
        let inputs = self.tables.get(table).into_iter().flat_map(|state| state.inputs.values());
        let mut inputs: Vec<_> = inputs.filter(|input| !input.is_replaced).collect();
        inputs.sort_by_key(|input| (input.sequence, &input.record.hash));
        inputs
    }

    /// How many rows `table` has of each live sender that has given its [position](crate::position).
    pub fn senders(&self, table: &str) -> BTreeMap<String, u64> {
        self.tables.get(table).map(|state| state.senders.clone()).unwrap_or_default()
    }

    /// Opens a committed file, or [the one that it has been merged into](Self::locate). The path is for messages.
    pub fn open(&self, table: &str, file: &DataFile) -> Result<(PathBuf, File)> {
        self.locate(table, file).map(|located| (located.path, located.file))
    }

    pub(super) fn apply(&mut self, mut commit: Commit) {
        (self.sequence, self.checksum) = (self.sequence + 1, commit.checksum.take());
        std::mem::take(&mut commit.with).into_iter().for_each(|other| self.change_table(other));
        self.change_table(commit);
    }

    fn change_table(&mut self, commit: Commit) {
        let sequence = self.sequence;
        let table = self.tables.entry(commit.table).or_default();
        table.is_derived |= commit.derived;
        let new = commit.files.iter().filter(|file| file.pieces.is_empty());
        let added: Arc<[String]> = new.map(|file| file.name.clone()).collect();
        let replaced: HashSet<String> = commit.replaces.into_iter().collect();
        let mut places = HashMap::new();
        for (place, file) in replaced.iter().filter_map(|name| table.files.remove(name)) {
            places.extend(file.as_pieces().iter().map(|piece| (piece.name.clone(), place)));
        }
        for (index, file) in commit.files.into_iter().enumerate() {
            let last = table.writers.entry(layout::owner(&file.name).into()).or_default();
            *last = layout::file_number(&file.name).unwrap_or(0).max(*last);
            // Compaction leaves rows where they were in the order.
            let place = file.pieces.iter().filter_map(|piece| places.get(&piece.name).copied()).min();
            table.files.insert(file.name.clone(), (place.unwrap_or((sequence, index)), file.linked()));
        }
        table.senders.extend(commit.senders);
        table.forget(&commit.removes);
        let shares_files = commit.inputs.len() > 1;
        for record in commit.inputs {
            let mut files = added.clone();
            if let Some(earlier) = record.replaces.as_ref().and_then(|hash| table.inputs.get_mut(hash)) {
                // The files that the commit leaves in place are the new input's now.
                let kept = std::mem::take(&mut earlier.files);
                let kept = kept.iter().filter(|name| !replaced.contains(*name));
                files = kept.chain(added.iter()).cloned().collect();
                (earlier.record.captures, earlier.record.prefixes) = Default::default();
                earlier.is_replaced = true;
            }
            let input = StoredInput { record, sequence, files, shares_files, is_replaced: false };
            table.inputs.insert(input.record.hash.clone(), input);
        }
    }

    /// The table that `file` is a committed part of.
    pub(super) fn table_of(&self, file: &str) -> Option<&str> {
        self.tables.iter().find(|(_, state)| state.files.contains_key(file)).map(|(table, _)| table.as_str())
    }
}
