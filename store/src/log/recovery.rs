//! Finishing or undoing what dead writers left half done.

use std::time::Duration;

use lagline_core::{Context, Notice, NoticeKind, Result};

use super::snapshot::Snapshot;
use crate::layout;
use crate::storage::age;

/// How long a replaced file is kept for the readers that began before it was replaced.
const REPLACED_GRACE: Duration = Duration::from_secs(10 * 60);

impl Snapshot {
    /// Leaves only committed files in the folder of `table`, and removes what no reader needs any more.
    pub(super) fn recover(&mut self, table: &str, writer: &str, context: &Context) -> Result<()> {
        self.clear_table(table, writer, context)?;
        self.remove_spare_records()?;
        self.expire_replaced()
    }

    /// Publishes what `writer` has committed, which is safe even if it is alive. Returns its other staged entries.
    pub(super) fn publish_committed(&mut self, writer: &str) -> Result<Vec<String>> {
        let (entries, mut others) = (self.folder.list(layout::STAGING)?, Vec::new());
        self.catch_up()?;
        for entry in entries.into_iter().filter(|entry| layout::owner(entry) == writer) {
            match layout::staged_file(&entry).and_then(|file| Some((self.table_of(file)?, file))) {
                Some((table, file)) => self.publish(table, file)?,
                None => others.push(entry),
            }
        }
        Ok(others)
    }

    /// Publishes what a writer that can commit no more did commit, and removes the rest of its files.
    pub(super) fn settle(&mut self, writer: &str) -> Result<()> {
        let spare = self.publish_committed(writer)?.into_iter().map(|entry| format!("{}/{entry}", layout::STAGING));
        // The lease goes last, or the next writer would clear up too.
        spare.filter(|key| *key != layout::lease(writer)).try_for_each(|key| self.folder.remove(&key))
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
            self.folder.stats(layout::REPLACED)?.into_iter().filter(|(_, stat)| age(stat) > REPLACED_GRACE);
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
                    if layout::is_writers_name(file) {
                        self.check_recorded(table, file)?;
                    }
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
