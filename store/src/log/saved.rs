//! Saved snapshots. Readers start from the newest, so older commit records can be removed.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::Duration;

use lagline_core::{Error, Result};
use serde::{Deserialize, Serialize};

use super::commit;
use super::data_file::DataFile;
use super::snapshot::{Snapshot, StoredInput, TableState};
use crate::layout::{self, VERSION};
use crate::storage::{Folder, age};

/// The fewest commits between two saved snapshots.
pub(super) const SAVE_EVERY: u64 = 256;
/// Longer than a network file system may show a folder as it was.
const RECORD_GRACE: Duration = Duration::from_secs(2 * 60);

#[derive(Serialize, Deserialize)]
struct Saved<'a> {
    format_version: u32,
    /// The checksum of the last record that it covers.
    #[serde(default)]
    follows: Option<String>,
    tables: BTreeMap<String, SavedTable<'a>>,
}

#[derive(Serialize, Deserialize)]
struct SavedTable<'a> {
    derived: bool,
    files: Vec<Cow<'a, DataFile>>,
    inputs: Vec<Cow<'a, StoredInput>>,
    writers: Cow<'a, BTreeMap<String, u64>>,
    #[serde(default)]
    senders: Cow<'a, BTreeMap<String, u64>>,
}

/// The numbers of the two newest saved snapshots; 0 for none.
pub(super) struct SavedNumbers {
    pub(super) newest: u64,
    /// The records up to this one may have been removed, and made again by a writer that was far behind.
    pub(super) horizon: u64,
}

impl SavedNumbers {
    pub(super) fn read(folder: &Folder) -> Result<Self> {
        let mut numbers = numbers(folder, layout::SNAPSHOTS)?;
        Ok(Self { newest: numbers.pop().unwrap_or(0), horizon: numbers.pop().unwrap_or(0) })
    }
}

pub(super) fn numbers(folder: &Folder, key: &str) -> Result<Vec<u64>> {
    let mut numbers: Vec<u64> = folder.list(key)?.iter().filter_map(|entry| layout::commit_sequence(entry)).collect();
    numbers.sort_unstable();
    Ok(numbers)
}

impl Snapshot {
    /// Becomes the newest saved snapshot, if there is one.
    pub(super) fn load_newest(&mut self) -> Result<()> {
        let mut missing = None;
        let (sequence, path, content) = loop {
            let sequence = SavedNumbers::read(&self.folder)?.newest;
            if sequence == 0 {
                return Ok(());
            }
            let key = layout::snapshot(sequence);
            match self.folder.read(&key)? {
                Some(content) => break (sequence, self.folder.path(&key), content),
                None if missing.replace(sequence) == Some(sequence) => {
                    return Err(Error::input(self.folder.path(&key), "it is listed, but cannot be found"));
                }
                None => {}
            }
        };
        let saved: Saved<'_> = commit::parse(&path, &content)?;
        (self.sequence, self.checksum) = (sequence, saved.follows);
        self.tables.clear();
        for (name, SavedTable { derived, files, inputs, writers, senders }) in saved.tables {
            let of_inputs = inputs.iter().flat_map(|input| input.files.iter());
            commit::check_names(&path, &name, files.iter().flat_map(|file| file.names()).chain(of_inputs))?;
            let files = files.into_iter().map(Cow::into_owned).enumerate();
            let files = files.map(|(index, file)| (file.name.clone(), ((0, index), file.linked()))).collect();
            let inputs = inputs.into_iter().map(|input| (input.record.hash.clone(), input.into_owned())).collect();
            let (writers, senders) = (writers.into_owned(), senders.into_owned());
            self.tables.insert(name, TableState { is_derived: derived, files, writers, inputs, senders });
        }
        Ok(())
    }

    /// Saves it if enough has been committed since the `newest` saved one, and removes what is then spare.
    pub(super) fn save_if_due(&self, newest: u64, writer: &str) -> Result<()> {
        // A large snapshot is saved less often, so that the cost for each commit stays the same.
        let entries: usize = self.tables.values().map(|table| table.files.len() + table.inputs.len()).sum();
        if self.sequence.saturating_sub(newest) < SAVE_EVERY.max(entries as u64 / 4) {
            return Ok(());
        }
        let table = |(name, table): (_, _)| (String::clone(name), self.saved_table(name, table));
        let (follows, tables) = (self.checksum.clone(), self.tables.iter().map(table).collect());
        let (content, _) = commit::line(&Saved { format_version: VERSION, follows, tables })?;
        self.folder.create_folder(layout::SNAPSHOTS)?;
        self.folder.create_record(&layout::snapshot(self.sequence), &layout::commit_draft(writer), &content)?;
        self.folder.sync(layout::SNAPSHOTS);
        self.remove_spare_records()
    }

    fn saved_table<'a>(&'a self, name: &str, table: &'a TableState) -> SavedTable<'a> {
        SavedTable {
            derived: table.is_derived,
            files: self.files(name).into_iter().map(Cow::Borrowed).collect(),
            inputs: table.inputs.values().map(Cow::Borrowed).collect(),
            writers: Cow::Borrowed(&table.writers),
            senders: Cow::Borrowed(&table.senders),
        }
    }

    pub(super) fn remove_spare_records(&self) -> Result<()> {
        let horizon = SavedNumbers::read(&self.folder)?.horizon;
        for sequence in numbers(&self.folder, layout::SNAPSHOTS)?.into_iter().filter(|sequence| *sequence < horizon) {
            self.folder.remove(&layout::snapshot(sequence))?;
        }
        for sequence in numbers(&self.folder, layout::COMMITS)?.into_iter().filter(|sequence| *sequence <= horizon) {
            let key = layout::commit(sequence);
            if self.folder.stat(&key)?.is_some_and(|stat| age(&stat) < RECORD_GRACE) {
                break;
            }
            self.folder.remove(&key)?;
        }
        Ok(())
    }
}
