//! A change to one table, and its commit record.

use std::collections::HashSet;

use lagline_jobs::JobId;

use super::commit::Commit;
use super::data_file::DataFile;
use super::snapshot::Snapshot;
use crate::input::{InputInfo, is_position};
use crate::layout::VERSION;

/// One table's share of a commit.
#[derive(Clone, Debug, Default)]
pub(crate) struct Change {
    /// The table.
    pub(crate) table: String,
    /// Declares that its rows stand for all events of their jobs.
    pub(crate) is_derived: bool,
    /// The inputs whose rows `files` hold.
    pub(crate) inputs: Vec<InputInfo>,
    /// Whether the inputs that those have grown from keep their rows.
    pub(crate) extends: bool,
    /// Staged files.
    pub(crate) files: Vec<DataFile>,
    /// The committed files that they take the place of.
    pub(crate) merged: Vec<DataFile>,
    /// The jobs that are in `merged`, and no longer in `files`.
    pub(crate) removes: Vec<JobId>,
}

impl Change {
    /// Its record, in which it `replaces` the files of earlier inputs. `None` if a compaction came first.
    pub(super) fn record(&self, snapshot: &Snapshot, mut replaces: Vec<String>) -> Option<Commit> {
        if self.extends {
            replaces.clear();
        }
        let holders = snapshot.holders(&self.table, &replaces.iter().cloned().collect());
        let merged: HashSet<&String> = self.merged.iter().map(|file| &file.name).collect();
        let is_present =
            |name: &&String| snapshot.tables.get(&self.table).is_some_and(|it| it.files.contains_key(*name));
        if !merged.iter().all(is_present) || holders.iter().any(|holder| !merged.contains(&holder.name)) {
            return None;
        }
        replaces.extend(self.merged.iter().map(|file| file.name.clone()));
        let (positions, inputs): (Vec<_>, Vec<_>) = self.inputs.iter().cloned().partition(is_position);
        Some(Commit {
            format_version: VERSION,
            follows: None,
            checksum: None,
            table: self.table.clone(),
            derived: self.is_derived,
            inputs,
            senders: positions.into_iter().map(|position| (position.name, position.offset)).collect(),
            files: self.files.clone(),
            replaces,
            removes: self.removes.clone(),
            with: Vec::new(),
        })
    }
}
