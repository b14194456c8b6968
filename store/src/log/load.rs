//! Reads a store's commit records.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Mutex;

use lagline_core::{Error, Result};

use super::commit::Commit;
use super::losses;
use super::saved::{self, SAVE_EVERY, SavedNumbers};
use super::snapshot::Snapshot;
use crate::layout;
use crate::storage::Folder;

impl Snapshot {
    /// Reads the commit records of the store at `root`.
    pub fn read(root: &Path) -> Result<Self> {
        let folder = Folder::new(root)?;
        if !folder.has_folder(layout::COMMITS) {
            folder.check_root()?;
            return Err(Error::input(root, format!("not a store: it has no `{}` folder", layout::COMMITS)));
        }
        let published = losses::published_files(&folder)?;
        let last = saved::numbers(&folder, layout::COMMITS)?.pop();
        let mut snapshot = Self {
            folder,
            sequence: 0,
            checksum: None,
            tables: BTreeMap::new(),
            later: Mutex::default(),
            numbers: HashMap::new(),
        };
        snapshot.load_newest()?;
        snapshot.catch_up()?;
        if last > Some(snapshot.sequence) {
            let path = snapshot.folder.path(&layout::commit(snapshot.sequence + 1));
            return Err(Error::input(path, "this commit record is missing, and later ones exist"));
        }
        published.iter().try_for_each(|(table, file)| snapshot.check_recorded(table, file))?;
        Ok(snapshot)
    }

    /// Reads the commits made since the last call. Returns whether there were any.
    pub fn catch_up(&mut self) -> Result<bool> {
        let before = self.sequence;
        loop {
            let began = self.sequence;
            let read = self.read_records(began + SAVE_EVERY);
            // Check after reading that those records were not removed or recreated meanwhile.
            if began < SavedNumbers::read(&self.folder)?.horizon {
                self.load_newest()?;
            } else if read? {
                return Ok(self.sequence > before);
            }
        }
    }

    /// Reads records up to the number `last`. Returns whether they ended before that.
    fn read_records(&mut self, last: u64) -> Result<bool> {
        while self.sequence < last {
            let key = layout::commit(self.sequence + 1);
            let Some(content) = self.folder.read(&key)? else { return Ok(true) };
            let commit = Commit::parse(&self.folder.path(&key), &content)?;
            if commit.follows.is_some() && commit.follows != self.checksum {
                let cause = "this commit record is not the one that the next was made after; restore it from a copy";
                return Err(Error::input(self.folder.path(&layout::commit(self.sequence)), cause));
            }
            self.apply(commit);
        }
        Ok(false)
    }
}
