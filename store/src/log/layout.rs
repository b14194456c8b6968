//! Where things lie in a store, as keys below its root.
//!
//! A data file moves from [`staged`] to [`published`], and later perhaps to [`replaced`].
//! Only the published name ends in `.parquet`, so no other program mistakes the others for data.

use std::path::Path;

pub(super) const COMMITS: &str = "_commits";
pub(super) const SNAPSHOTS: &str = "_snapshots";
pub(super) const STAGING: &str = "_staging";
pub(super) const REPLACED: &str = "_replaced";

pub(super) fn commit(sequence: u64) -> String {
    format!("{COMMITS}/{sequence:012}.json")
}

pub(super) fn snapshot(sequence: u64) -> String {
    format!("{SNAPSHOTS}/{sequence:012}.json")
}

/// The number of a commit record or of a saved snapshot.
pub(super) fn commit_sequence(entry: &str) -> Option<u64> {
    entry.strip_suffix(".json")?.parse().ok()
}

pub(super) fn lease(writer: &str) -> String {
    format!("{STAGING}/{writer}.lock")
}

pub(super) fn heartbeat(writer: &str) -> String {
    format!("{STAGING}/{writer}.lock.alive")
}

pub(super) fn commit_draft(writer: &str) -> String {
    format!("{STAGING}/{writer}.commit")
}

pub(super) fn file_name(writer: &str, number: u64) -> String {
    format!("{writer}-{number:06}.parquet")
}

pub(super) fn file_number(file: &str) -> Option<u64> {
    file.strip_suffix(".parquet")?.split_once('-')?.1.parse().ok()
}

/// Whether it has the form of a [`file_name`], which a file that somebody put into a store hardly has.
pub(super) fn is_writers_name(file: &str) -> bool {
    let writer = owner(file);
    writer.len() >= 20
        && writer.bytes().all(|byte| byte.is_ascii_hexdigit())
        && file_number(file).is_some_and(|number| file == file_name(writer, number))
}

/// Whether `path` has the name of a store's Parquet file, wherever it lies.
pub fn is_data_file(path: &Path) -> bool {
    path.file_name().and_then(|name| name.to_str()).is_some_and(is_writers_name)
}

/// The writer of a file, or of another entry of the staging folder.
pub(super) fn owner(entry: &str) -> &str {
    entry.split(['-', '.']).next().unwrap_or(entry)
}

pub(super) fn staged(file: &str) -> String {
    format!("{STAGING}/{file}.part")
}

pub(super) fn staged_file(entry: &str) -> Option<&str> {
    entry.strip_suffix(".part")
}

pub(super) fn published(table: &str, file: &str) -> String {
    format!("{table}/{file}")
}

pub(super) fn replaced(file: &str) -> String {
    format!("{REPLACED}/{file}.old")
}

pub(super) fn orphaned(file: &str, writer: &str) -> String {
    format!("_orphans/{file}.{writer}")
}

/// Names come from commit records, which must not point outside the store.
pub(super) fn is_file_name(name: &str) -> bool {
    name.ends_with(".parquet") && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}
