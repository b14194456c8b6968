//! Which files of a table are merged into one.

use lagline_core::events;

use crate::log::{DataFile, Snapshot};
use crate::write::{SMALL_FILE_BYTES, by_size};

/// The groups of small files, each in the order of its rows.
pub(super) fn groups(snapshot: &Snapshot, table: &str, is_in_use: impl Fn(&DataFile) -> bool) -> Vec<Vec<DataFile>> {
    // The events of inputs are read by job and rank. All other rows have to stay in their order.
    let can_move =
        |file: &DataFile| table == events::TABLE && file.as_pieces().iter().all(|it| it.row_numbers.is_none());
    let is_small = |file: &DataFile| file.bytes < SMALL_FILE_BYTES;
    let mut files = snapshot.files(table);
    files.retain(|file| !is_in_use(file) && (is_small(file) || !can_move(file)));
    files.sort_by_cached_key(|file| file.jobs.first().filter(|_| can_move(file)).map(|span| (&span.job, span.ranks)));

    let files = Vec::from_iter(files.into_iter().cloned());
    let runs = files.chunk_by(|a, b| is_small(a) && is_small(b) && can_move(a) == can_move(b));
    runs.flat_map(|run| by_size(run, SMALL_FILE_BYTES)).filter(|group| group.len() > 1).map(Vec::from).collect()
}
