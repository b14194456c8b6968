//! A table's rows by the inputs that they came from, and what one store takes from another.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use lagline_core::{Attachment, InputRecord};
use lagline_jobs::JobId;

use super::data_file::DataFile;
use super::snapshot::Snapshot;
use crate::input::InputInfo;

/// Rows of one table that cannot be divided further among inputs.
#[derive(Clone, Debug)]
pub(crate) struct Group {
    /// The table.
    pub(crate) table: String,
    /// Several if their rows are mixed, and none if the rows belong to no input.
    pub(crate) inputs: Vec<InputInfo>,
    /// The [pieces](Snapshot::pieces) that hold the rows.
    pub(crate) pieces: Vec<DataFile>,
}

/// A store that one source alone writes to, and that can take rows from the stores that the source reads.
#[derive(Clone, Debug)]
pub struct Target {
    /// Its folder.
    pub root: PathBuf,
    /// Whether it stores events, and not only their summaries.
    pub keeps_events: bool,
}

/// Rows that a store is to take from another one, with all that says where they came from.
#[derive(Debug)]
pub(crate) struct Import {
    /// The other store.
    pub(crate) from: Arc<Snapshot>,
    /// Either one group with no inputs, or groups with inputs, which are committed at one moment.
    pub(crate) groups: Vec<Group>,
    /// Set if only the rows of these jobs are wanted.
    pub(crate) only_jobs: Option<BTreeSet<JobId>>,
    /// Overrides the rows' own jobs.
    pub(crate) job: Option<String>,
    /// How many events it has that were not sent before it.
    pub(crate) unsent_events: u64,
}

impl Import {
    /// The checkpoint that asks for it. It stands in place of the rows since the last one.
    pub(crate) fn into_checkpoint(self) -> InputRecord {
        let mut record = InputRecord::new(self.from.root().display().to_string(), "import", 0);
        (record.attached_rows, record.attachment) = (self.unsent_events, Attachment::new(self));
        record
    }
}

impl Snapshot {
    /// All rows and inputs of `table`, in the order of their first rows. A piece of no input is a group of its own.
    pub(crate) fn groups(&self, table: &str) -> Vec<Group> {
        let (mut groups, mut owners) = (Vec::<(usize, Group)>::new(), HashMap::<&String, usize>::new());
        let new_group = || (usize::MAX, Group { table: table.into(), inputs: Vec::new(), pieces: Vec::new() });
        for input in self.stored_inputs(table) {
            let index = input.files.first().and_then(|file| owners.get(file).copied()).unwrap_or_else(|| {
                owners.extend(input.files.iter().map(|file| (file, groups.len())));
                groups.push(new_group());
                groups.len() - 1
            });
            groups[index].1.inputs.push(input.record.clone());
        }
        for (place, piece) in self.pieces(table).into_iter().enumerate() {
            let index = owners.get(&piece.name).copied().unwrap_or(groups.len());
            groups.resize_with(groups.len().max(index + 1), new_group);
            let (first_place, group) = &mut groups[index];
            *first_place = place.min(*first_place);
            group.pieces.push(piece.clone());
        }
        groups.sort_by_key(|(first_place, _)| *first_place);
        groups.into_iter().map(|(_, group)| group).collect()
    }

    /// The hashes of the inputs of `table` that the one with this `hash` has grown from, the latest first.
    pub(crate) fn earlier_versions(&self, table: &str, hash: &str) -> impl Iterator<Item = &String> + use<'_> {
        let inputs = self.tables.get(table).map(|state| &state.inputs);
        let before = move |hash: &str| inputs?.get(hash)?.record.replaces.as_ref();
        // Damaged records could go round in a circle.
        std::iter::successors(before(hash), move |hash| before(hash)).take(inputs.map_or(0, HashMap::len))
    }

    /// Puts each compacted file in the place of its pieces, if all its rows are among `pieces`.
    pub(crate) fn whole_files<'a>(&'a self, table: &str, pieces: &[&'a DataFile]) -> Vec<&'a DataFile> {
        let mut rows = HashMap::<&str, u64>::new();
        for (holder, piece) in pieces.iter().filter_map(|piece| self.holder(table, piece).zip(Some(piece))) {
            let rows = rows.entry(&holder.name).or_default();
            *rows = rows.saturating_add(piece.rows);
        }
        let mut seen = BTreeSet::new();
        let whole = |piece: &&'a DataFile| match self.holder(table, piece) {
            Some(holder) if rows[holder.name.as_str()] == holder.rows => seen.insert(&holder.name).then_some(holder),
            _ => Some(*piece),
        };
        pieces.iter().filter_map(whole).collect()
    }
}
