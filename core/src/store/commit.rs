//! The records in `_commits/`.

use std::collections::BTreeMap;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::pieces::Within;
use super::stretch::Stretch;
use super::{check_table_name, check_version, layout};
use crate::{Error, InputRecord, Result};

/// One change to one table.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Commit {
    pub(super) format_version: u32,
    pub(super) table: String,
    /// Declares that the table's rows stand for all events of their jobs.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) derived: bool,
    /// The inputs whose rows are exactly those of `files`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) inputs: Vec<InputRecord>,
    /// For each live sender with rows in `files`, how many of its rows the table has now.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) senders: BTreeMap<String, u64>,
    pub(super) files: Vec<DataFile>,
    /// The names of files that are no longer part of the table.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) replaces: Vec<String>,
    /// Changes to other tables, which are made at the same moment.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) with: Vec<Commit>,
}

/// One Parquet file of a table.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DataFile {
    /// Its name in the table's folder.
    pub name: String,
    /// How many rows it has.
    pub rows: u64,
    /// Its size.
    pub bytes: u64,
    /// Which rows it has, sorted by job. Every row is counted under one of them.
    pub jobs: Vec<Span>,
    /// Where its rows lie among those of its writer, if they belong to no input.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stretch: Option<Stretch>,
    /// If compaction made it, the files whose rows it has, in their order. Inputs and writers still go by those.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pieces: Vec<DataFile>,
    /// Where its rows are, if it is such a piece.
    #[serde(skip)]
    pub(super) within: Option<Within>,
}

/// The rows of one job in a file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Span {
    /// The job; `None` for rows without one.
    pub job: Option<String>,
    /// The lowest and the highest rank, of the rows that have one.
    pub ranks: Option<(i64, i64)>,
    /// The lowest and the highest step, of the rows that have one.
    pub steps: Option<(i64, i64)>,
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

/// Reads a record that has a `format_version`.
pub(super) fn parse<T: DeserializeOwned>(path: &Path, content: &[u8]) -> Result<T> {
    #[derive(Deserialize)]
    struct Versioned {
        format_version: u64,
    }

    // First the version alone: a newer record may have any shape.
    let versioned: Versioned = serde_json::from_slice(content).map_err(|error| damaged(path, error))?;
    check_version(path, versioned.format_version)?;
    serde_json::from_slice(content).map_err(|error| damaged(path, error))
}

pub(super) fn check_names<'a>(path: &Path, table: &str, mut files: impl Iterator<Item = &'a String>) -> Result<()> {
    check_table_name(table).map_err(|_| damaged(path, format!("{table:?} is no table name")))?;
    match files.find(|name| !layout::is_file_name(name)) {
        Some(name) => Err(damaged(path, format!("{name:?} is no file name"))),
        None => Ok(()),
    }
}

pub(super) fn line(record: &impl Serialize) -> Result<Vec<u8>> {
    let mut content = serde_json::to_vec(record).map_err(Error::other)?;
    content.push(b'\n');
    Ok(content)
}

fn damaged(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::input(path, format!("damaged commit record: {cause}"))
}
