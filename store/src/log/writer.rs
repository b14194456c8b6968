//! Adding files to a table.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use lagline_core::{Context, Error, Result};

use super::change::Change;
use super::commit::{self, Commit};
use super::data_file::DataFile;
use super::lease::{Lease, SILENCE};
use super::saved::SavedNumbers;
use super::snapshot::Snapshot;
use super::sweeper::Sweeper;
use crate::input::{InputInfo, is_position};
use crate::layout::{self, check_table_name};
use crate::storage::{Folder, unique_name};

/// One of any number of writers to a table. What it has not committed is removed when it is dropped.
#[derive(Debug)]
pub struct Writer {
    snapshot: Snapshot,
    table: String,
    name: String,
    staged_count: u64,
    sweeper: Sweeper,
    lease: Lease,
    /// Set if creating a record failed, but it may still appear. Its files then have to stay.
    is_in_doubt: bool,
}

/// What became of a commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The files are part of the table.
    Committed,
    /// The table already held the inputs, so the files were removed.
    AlreadyStored,
    /// Another writer changed what the commit rests on. The files are still staged.
    Outdated,
}

impl Writer {
    /// Opens or creates the store at `root`, and clears up after dead writers.
    pub fn open(root: &Path, table: &str, context: &Context) -> Result<Self> {
        check_table_name(table)?;
        let folder = Folder::new(root)?;
        // A store's first entry is its commits folder, so this holds while another writer creates it.
        if !folder.list("")?.iter().all(|entry| is_clutter(entry)) && !folder.has_folder(layout::COMMITS) {
            return Err(Error::input(root, "this folder is not a store, and not empty; name a new or empty one"));
        }
        folder.create_root(layout::COMMITS)?;
        let snapshot = Snapshot::read(root)?;
        folder.create_folder(layout::STAGING)?;
        folder.create_folder(table)?;
        let (name, table) = (unique_name(), table.to_owned());
        let lease = Lease::take(&folder, &name)?;
        let (staged_count, sweeper, is_in_doubt) = Default::default();
        let mut writer = Self { snapshot, table, name, staged_count, sweeper, lease, is_in_doubt };
        // Replaced files go first, so that no other program sees their rows twice.
        writer.snapshot.recover(&writer.table, &writer.name, context)?;
        writer.recover_dead_writers(SILENCE)?;
        Ok(writer)
    }

    /// Clears up after the writers that have ended, or have been silent for so long. They can commit no more.
    pub fn recover_dead_writers(&mut self, silence: Duration) -> Result<()> {
        for (writer, is_dead) in self.lease.other_writers(silence)? {
            if is_dead {
                self.snapshot.folder.remove(&layout::lease(&writer))?;
            }
            let uncommitted = self.snapshot.publish_committed(&writer)?;
            if is_dead {
                if uncommitted.iter().any(|entry| layout::staged_file(entry).is_some()) {
                    // An empty commit fences it: it loses the race for its record number, and then sees that its lease is gone.
                    self.commit(&[], &[], &[])?;
                }
                self.snapshot.settle(&writer)?;
            }
        }
        Ok(())
    }

    /// The store as of this writer's last commit.
    pub fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    /// Creates a file that no reader sees yet. The caller fills it, syncs it, and completes its record.
    pub fn stage(&mut self) -> Result<(DataFile, PathBuf, File)> {
        self.staged_count += 1;
        let name = layout::file_name(&self.name, self.staged_count);
        let key = layout::staged(&name);
        let file = self.snapshot.folder.create(&key)?;
        Ok((DataFile { name, ..DataFile::default() }, self.snapshot.folder.path(&key), file))
    }

    /// Frees the local disk of a staged file that is complete, if the store is in a bucket. A commit does so too.
    pub fn hand_in(&self, file: &DataFile) -> Result<()> {
        self.snapshot.folder.hand_in(&layout::staged(&file.name))
    }

    /// Adds staged `files` to the table. They hold the rows of `inputs`, and those of the `merged` files.
    pub fn commit(&mut self, inputs: &[InputInfo], files: &[DataFile], merged: &[DataFile]) -> Result<Outcome> {
        self.commit_own(Change {
            inputs: inputs.into(),
            files: files.into(),
            merged: merged.into(),
            ..Change::default()
        })
    }

    /// Removes a staged file.
    pub(crate) fn discard(&self, file: &DataFile) -> Result<()> {
        self.snapshot.folder.remove(&layout::staged(&file.name))
    }

    /// Makes `change` to the writer's own table.
    pub(crate) fn commit_own(&mut self, change: Change) -> Result<Outcome> {
        match self.commit_all(&[Change { table: self.table.clone(), ..change }], &|_| true)? {
            Outcome::Outdated => Err(Error::input(self.snapshot.root(), "it was compacted meanwhile; run again")),
            outcome => Ok(outcome),
        }
    }

    /// Lets this writer change another table too, and clears up in it.
    pub(crate) fn adopt(&mut self, table: &str, context: &Context) -> Result<()> {
        check_table_name(table)?;
        self.snapshot.recover(table, &self.name, context)
    }

    /// Whether it wrote `file`.
    pub(crate) fn has_made(&self, file: &DataFile) -> bool {
        layout::owner(&file.name) == self.name
    }

    /// Reads the commits of other writers.
    pub fn catch_up(&mut self) -> Result<()> {
        self.snapshot.catch_up().map(drop)
    }

    /// Changes several tables at one moment, if the store is then as `is_current` expects.
    pub(crate) fn commit_all(&mut self, changes: &[Change], is_current: &dyn Fn(&Snapshot) -> bool) -> Result<Outcome> {
        let files: Vec<_> = changes.iter().flat_map(|change| &change.files).collect();
        let folder = self.snapshot.folder.clone();
        files.iter().try_for_each(|file| self.hand_in(file))?;
        folder.sync(layout::STAGING);
        let (replaced, saved) = loop {
            self.snapshot.catch_up()?;
            let mut records = Vec::new();
            for change in changes {
                let inputs: Vec<_> = change.inputs.iter().filter(|input| !is_position(input)).cloned().collect();
                let Some(replaces) = self.files_replaced_by(&change.table, &inputs)? else {
                    files.iter().try_for_each(|file| self.discard(file))?;
                    return Ok(Outcome::AlreadyStored);
                };
                self.snapshot.check_one_way(change)?;
                records.extend(change.record(&self.snapshot, replaces));
            }
            let replaced: Vec<_> = records.iter().map(|record| record.replaces.clone()).collect();
            let is_whole = records.len() == changes.len() && is_current(&self.snapshot);
            let Some(last) = records.pop().filter(|_| is_whole) else { return Ok(Outcome::Outdated) };
            if let Some(saved) = self.try_to_add(Commit { with: records, ..last })? {
                break (replaced, saved);
            }
        };
        folder.sync(layout::COMMITS);
        for (Change { table, files, merged, .. }, replaces) in changes.iter().zip(replaced) {
            replaces.iter().try_for_each(|file| self.snapshot.retire(table, file))?;
            files.iter().try_for_each(|file| self.snapshot.publish(table, &file.name))?;
            // Keep a file that lost rows for longer: its readers cannot continue in the new file.
            let rows = |files: &[DataFile]| files.iter().map(|file| file.rows).sum::<u64>();
            self.sweeper.sweep(&self.snapshot, if rows(files) >= rows(merged) { merged } else { &[] })?;
        }
        self.snapshot.save_if_due(saved.newest, &self.name)?;
        Ok(Outcome::Committed)
    }

    /// Makes `commit` the next record. `None` if another writer was first.
    fn try_to_add(&mut self, mut commit: Commit) -> Result<Option<SavedNumbers>> {
        let (folder, sequence) = (&self.snapshot.folder, self.snapshot.sequence + 1);
        self.lease.check()?;
        commit.follows.clone_from(&self.snapshot.checksum);
        let (content, checksum) = commit::line(&commit)?;
        commit.checksum = Some(checksum);
        let created = folder.create_record(&layout::commit(sequence), &layout::commit_draft(&self.name), &content);
        if !created.inspect_err(|_| self.is_in_doubt = true)? {
            return Ok(None);
        }
        let saved = SavedNumbers::read(folder)?;
        if sequence > saved.horizon {
            self.snapshot.apply(commit);
            return Ok(Some(saved));
        }
        // Old records were removed while this writer was delayed. Its commit counts only if a snapshot includes it.
        self.snapshot.catch_up()?;
        let has_had = |change: &Commit| {
            let table = self.snapshot.tables.get(&change.table);
            change.files.last().zip(table).is_some_and(|(file, table)| table.has_had(&file.name))
        };
        Ok(commit.changes().any(has_had).then_some(saved))
    }

    /// The files of the inputs that `inputs` have grown from. `None` if `inputs` are stored already.
    fn files_replaced_by(&self, table: &str, inputs: &[InputInfo]) -> Result<Option<Vec<String>>> {
        let Some(table) = self.snapshot.tables.get(table) else { return Ok(Some(Vec::new())) };
        let refusal = |input: &InputInfo, cause: &str| {
            Error::input(self.snapshot.folder.root(), format!("cannot store {}: {cause}", input.name))
        };
        // The hash is a file's name where a store is read into itself.
        let is_stored = |input: &&InputInfo| table.inputs.contains_key(&input.hash) || table.has_had(&input.hash);
        if let Some(stored) = inputs.iter().find(is_stored) {
            if inputs.iter().all(|input| is_stored(&input)) {
                return Ok(None);
            }
            return Err(refusal(stored, "it is stored already, and its rows came mixed with those of new inputs"));
        }
        let mut files = Vec::new();
        for input in inputs {
            match input.replaces.as_ref().and_then(|hash| table.inputs.get(hash)) {
                Some(earlier) if earlier.is_replaced => {
                    return Err(refusal(input, "another version of it was stored meanwhile; run again"));
                }
                Some(earlier) if earlier.shares_files => {
                    return Err(refusal(input, "it has grown, and its stored rows are mixed with other inputs' rows"));
                }
                Some(earlier) => files.extend_from_slice(&earlier.files),
                None => {}
            }
        }
        Ok(Some(files))
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        // What cannot be cleared now is left to the next writer.
        if !self.is_in_doubt {
            let _ = self.snapshot.settle(&self.name);
        }
        let _ = self.lease.release();
    }
}

/// What file systems and file managers put into an empty folder.
fn is_clutter(entry: &str) -> bool {
    matches!(entry, "lost+found" | ".DS_Store")
}
