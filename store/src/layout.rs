//! Where things lie in a store, as keys below its root, and the version of that format.
//!
//! A data file moves from [`staged`] to [`published`], and later perhaps to [`replaced`].
//! Only the published name ends in `.parquet`, so no other program mistakes the others for data.

use std::path::Path;

use lagline_core::{Error, Result, events};

use crate::cloud::Listing;

/// The format version that this build writes, and the newest that it reads.
pub(crate) const VERSION: u32 = 2;
/// The key of the format version in a Parquet file's metadata.
pub const VERSION_KEY: &str = "lagline.format_version";

pub(crate) const COMMITS: &str = "_commits";
pub(crate) const SNAPSHOTS: &str = "_snapshots";
pub(crate) const STAGING: &str = "_staging";
pub(crate) const REPLACED: &str = "_replaced";

pub(crate) fn commit(sequence: u64) -> String {
    format!("{COMMITS}/{sequence:012}.json")
}

pub(crate) fn snapshot(sequence: u64) -> String {
    format!("{SNAPSHOTS}/{sequence:012}.json")
}

/// The number of a commit record or of a saved snapshot.
pub(crate) fn commit_sequence(entry: &str) -> Option<u64> {
    entry.strip_suffix(".json")?.parse().ok()
}

pub(crate) fn lease(writer: &str) -> String {
    format!("{STAGING}/{writer}.lock")
}

pub(crate) fn heartbeat(writer: &str) -> String {
    format!("{STAGING}/{writer}.lock.alive")
}

pub(crate) fn commit_draft(writer: &str) -> String {
    format!("{STAGING}/{writer}.commit")
}

pub(crate) fn file_name(writer: &str, number: u64) -> String {
    format!("{writer}-{number:06}.parquet")
}

pub(crate) fn file_number(file: &str) -> Option<u64> {
    file.strip_suffix(".parquet")?.split_once('-')?.1.parse().ok()
}

/// Whether it has the form of a [`file_name`], which a file that somebody put into a store hardly has.
pub(crate) fn is_writers_name(file: &str) -> bool {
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
pub(crate) fn owner(entry: &str) -> &str {
    entry.split(['-', '.']).next().unwrap_or(entry)
}

pub(crate) fn staged(file: &str) -> String {
    format!("{STAGING}/{file}.part")
}

pub(crate) fn staged_file(entry: &str) -> Option<&str> {
    entry.strip_suffix(".part")
}

pub(crate) fn published(table: &str, file: &str) -> String {
    format!("{table}/{file}")
}

pub(crate) fn replaced(file: &str) -> String {
    format!("{REPLACED}/{file}.old")
}

pub(crate) fn orphaned(file: &str, writer: &str) -> String {
    format!("_orphans/{file}.{writer}")
}

/// Names come from commit records, which must not point outside the store.
pub(crate) fn is_file_name(name: &str) -> bool {
    name.ends_with(".parquet") && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

/// Whether the prefix with this listing is a store.
pub fn is_store_listing(listing: &Listing) -> bool {
    listing.iter().any(|(name, stat)| name == COMMITS && stat.is_none())
}

/// Refuses the file at `path` if its format is newer than this build's.
pub(crate) fn check_version(path: &Path, version: u64) -> Result<()> {
    if version <= VERSION.into() {
        return Ok(());
    }
    let cause = format!("it has store format version {version}, newer than this lagline's {VERSION}; upgrade lagline");
    Err(Error::input(path, cause))
}

/// The table that is read or written by default.
pub(crate) fn events_table() -> String {
    events::TABLE.into()
}

/// Refuses a name that cannot be a table's folder.
pub(crate) fn check_table_name(table: &str) -> Result<()> {
    if table.starts_with(|first: char| first.is_ascii_alphabetic())
        && table.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    {
        return Ok(());
    }
    Err(Error::config(format!("option `table`: {table:?} must be a letter followed by letters, digits or `_`")))
}
