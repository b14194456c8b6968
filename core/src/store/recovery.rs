//! Finishing or undoing what dead writers left half done.

use std::collections::BTreeSet;
use std::time::Duration;

use super::layout;
use super::snapshot::Snapshot;
use crate::{Context, Notice, NoticeKind, Result};

/// How long a replaced file is kept for the readers that began before it was replaced.
const REPLACED_GRACE: Duration = Duration::from_secs(10 * 60);

impl Snapshot {
    /// Makes the folder of `table` hold exactly its committed files, apart from live writers' work.
    pub(super) fn recover(&mut self, table: &str, writer: &str, context: &Context) -> Result<()> {
        // Replaced files go first, so that no other program sees their rows twice.
        self.clear_table(table, writer, context)?;
        let staging = self.folder.list(layout::STAGING)?;
        let owners: BTreeSet<&str> = staging.iter().map(|entry| layout::owner(entry)).collect();
        for owner in owners.into_iter().filter(|owner| *owner != writer) {
            if let Some(_lease) = self.folder.inherit_lease(&layout::lease(owner)) {
                self.settle(owner)?;
            }
        }
        self.remove_spare_records()?;
        self.expire_replaced()
    }

    /// Takes the leases of the writers in a bucket that have been silent for so long, and names those writers.
    ///
    /// It publishes what any writer has committed, which is safe whether that one lives or not.
    pub(super) fn revoke_leases(&self, writer: &str, silence: Duration) -> Result<BTreeSet<String>> {
        let mut revoked = BTreeSet::new();
        for (entry, silent_for) in self.folder.silences(&layout::lease(writer))? {
            if let Some((table, file)) = layout::staged_file(&entry).and_then(|file| Some((self.table_of(file)?, file)))
            {
                self.publish(table, file)?;
            }
            let owner = layout::owner(&entry);
            if owner != writer && silent_for >= silence && revoked.insert(owner.into()) {
                self.folder.remove(&layout::lease(owner))?;
            }
        }
        Ok(revoked)
    }

    /// Publishes what a writer that has ended did commit, and removes the rest of its files.
    pub(super) fn settle(&mut self, writer: &str) -> Result<()> {
        self.catch_up()?;
        let lease = layout::lease(writer);
        for entry in self.folder.list(layout::STAGING)?.iter().filter(|entry| layout::owner(entry) == writer) {
            let key = format!("{}/{entry}", layout::STAGING);
            match layout::staged_file(entry).and_then(|file| Some((self.table_of(file)?, file))) {
                Some((table, file)) => self.publish(table, file)?,
                None if key != lease => self.folder.remove(&key)?,
                None => {}
            }
        }
        self.folder.remove(&lease)
    }

    pub(super) fn publish(&self, table: &str, file: &str) -> Result<()> {
        self.folder.rename(&layout::staged(file), &layout::published(table, file)).map(drop)
    }

    pub(super) fn retire(&self, table: &str, file: &str) -> Result<()> {
        for key in [layout::staged(file), layout::published(table, file)] {
            self.folder.touch(&key);
            self.folder.rename(&key, &layout::replaced(file))?;
        }
        Ok(())
    }

    pub(super) fn expire_replaced(&self) -> Result<()> {
        let mut expired =
            self.folder.ages(layout::REPLACED)?.into_iter().filter(|(_, age)| *age > Some(REPLACED_GRACE));
        expired.try_for_each(|(entry, _)| self.folder.remove(&format!("{}/{entry}", layout::REPLACED)))
    }

    fn clear_table(&mut self, table: &str, writer: &str, context: &Context) -> Result<()> {
        // A file is published after its commit, so the commits read next cover all that is listed here.
        let listed = self.folder.list(table)?;
        self.catch_up()?;
        let state = self.tables.get(table);
        for file in listed.iter().filter(|file| file.ends_with(".parquet")) {
            match state {
                Some(state) if state.files.contains_key(file) => {}
                Some(state) if state.has_had(file) => self.retire(table, file)?,
                // No writer of ours leaves such a file, so it may be somebody's only copy.
                _ => {
                    let key = layout::published(table, file);
                    if self.folder.rename(&key, &layout::orphaned(file, writer))? {
                        let reason = "no commit record names this file, so it was moved to `_orphans`";
                        context.report(Notice::new(NoticeKind::Repaired, reason).in_file(self.folder.path(&key)));
                    }
                }
            }
        }
        Ok(())
    }
}
