//! The records in `_commits/`.

use std::collections::BTreeMap;
use std::path::Path;

use lagline_core::{Error, Result};
use lagline_jobs::JobId;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::data_file::DataFile;
use crate::checksums;
use crate::input::InputInfo;
use crate::layout::{self, check_table_name, check_version};

/// Begins the last field of a record, which is the checksum of all before it.
const CHECKSUM_FIELD: &[u8] = br#","checksum":""#;

/// One change to one table.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Commit {
    pub(super) format_version: u32,
    /// The checksum of the record before it, which shows if that was lost and another took its number.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) follows: Option<String>,
    /// Its own, once it has been read or written.
    #[serde(default, skip_serializing)]
    pub(super) checksum: Option<String>,
    pub(super) table: String,
    /// Declares that the table's rows stand for all events of their jobs.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) derived: bool,
    /// The inputs whose rows are exactly those of `files`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) inputs: Vec<InputInfo>,
    /// For each live sender with rows in `files`, how many of its rows the table has now.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) senders: BTreeMap<String, u64>,
    pub(super) files: Vec<DataFile>,
    /// The names of files that are no longer part of the table.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) replaces: Vec<String>,
    /// The jobs whose rows the table has lost with this commit, and whose inputs it forgets.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) removes: Vec<JobId>,
    /// Changes to other tables, which are made at the same moment.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) with: Vec<Commit>,
}

impl Commit {
    pub(super) fn parse(path: &Path, content: &[u8]) -> Result<Self> {
        let commit: Self = parse(path, content)?;
        for Self { table, files, replaces, .. } in commit.changes() {
            check_names(path, table, files.iter().flat_map(DataFile::names).chain(replaces))?;
        }
        Ok(commit)
    }

    /// Itself, and those that come with it.
    pub(super) fn changes(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(&self.with)
    }
}

/// Reads a record that has a `format_version`, and checks it against its checksum.
pub(super) fn parse<T: DeserializeOwned>(path: &Path, content: &[u8]) -> Result<T> {
    #[derive(Deserialize)]
    struct Versioned {
        format_version: u64,
        checksum: Option<serde_json::Value>,
    }

    // First the version alone: a newer record may have any shape.
    let versioned: Versioned = serde_json::from_slice(content).map_err(|error| damaged(path, error))?;
    check_version(path, versioned.format_version)?;
    if versioned.checksum.is_some() || versioned.format_version != 1 {
        let field = content.windows(CHECKSUM_FIELD.len()).rposition(|bytes| bytes == CHECKSUM_FIELD);
        let (body, end) = content.split_at(field.unwrap_or(0));
        if end.trim_ascii_end() != ending(body).1 {
            return Err(damaged(path, "it does not match its checksum"));
        }
    }
    serde_json::from_slice(content).map_err(|error| damaged(path, error))
}

pub(super) fn check_names<'a>(path: &Path, table: &str, mut files: impl Iterator<Item = &'a String>) -> Result<()> {
    check_table_name(table).map_err(|_| damaged(path, format!("{table:?} is no table name")))?;
    match files.find(|name| !layout::is_file_name(name)) {
        Some(name) => Err(damaged(path, format!("{name:?} is no file name"))),
        None => Ok(()),
    }
}

/// A record as it is stored, and its checksum.
pub(super) fn line(record: &impl Serialize) -> Result<(Vec<u8>, String)> {
    let mut body = serde_json::to_vec(record).map_err(Error::other)?;
    body.pop();
    let (checksum, end) = ending(&body);
    Ok(([&body, &end, &b"\n"[..]].concat(), checksum))
}

/// The checksum of a record that lacks its closing brace, and the text that completes the record.
fn ending(body: &[u8]) -> (String, Vec<u8>) {
    let checksum = checksums::text(xxh3_64(body));
    let end = [CHECKSUM_FIELD, checksum.as_bytes(), br#""}"#].concat();
    (checksum, end)
}

fn damaged(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::input(path, format!("damaged commit record: {cause}"))
}
