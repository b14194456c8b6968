//! Which files of a table are merged into one.

use crate::events;
use crate::store::write::Editor;
use crate::store::{DataFile, Snapshot};

/// The groups of small files, each in the order of its rows.
pub(super) fn groups(snapshot: &Snapshot, table: &str, is_in_use: impl Fn(&DataFile) -> bool) -> Vec<Vec<DataFile>> {
    // The events of inputs are read by job and rank. All other rows have to stay in their order.
    let can_move = |file: &DataFile| table == events::TABLE && file.as_pieces().iter().all(|it| it.stretch.is_none());
    let is_small = |file: &DataFile| file.bytes < Editor::SMALL_FILE_BYTES;
    let mut files = snapshot.files(table);
    files.retain(|file| !is_in_use(file) && (is_small(file) || !can_move(file)));
    files.sort_by_cached_key(|file| file.jobs.first().filter(|_| can_move(file)).map(|span| (&span.job, span.ranks)));

    let mut groups = Vec::new();
    for run in files.chunk_by(|a, b| is_small(a) && is_small(b) && can_move(a) == can_move(b)) {
        let mut bytes = 0;
        let fills_group = |file: &&DataFile| {
            bytes = if bytes < Editor::SMALL_FILE_BYTES { bytes + file.bytes } else { file.bytes };
            bytes >= Editor::SMALL_FILE_BYTES
        };
        let several = run.split_inclusive(fills_group).filter(|group| group.len() > 1);
        groups.extend(several.map(|group| group.iter().copied().cloned().collect()));
    }
    groups
}
