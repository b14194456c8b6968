//! The records in `_commits/`.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{check_table_name, check_version, layout};
use crate::{Error, InputRecord, Result};

/// One change to one table.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Commit {
    pub(super) format_version: u32,
    pub(super) table: String,
    /// The inputs whose rows are exactly those of `files`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) inputs: Vec<InputRecord>,
    pub(super) files: Vec<DataFile>,
    /// The names of files that are no longer part of the table.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) replaces: Vec<String>,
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
        #[derive(Deserialize)]
        struct Versioned {
            format_version: u64,
        }

        let damaged = |cause: &dyn std::fmt::Display| Error::input(path, format!("damaged commit record: {cause}"));
        // First the version alone: a newer record may have any shape.
        let versioned: Versioned = serde_json::from_slice(content).map_err(|error| damaged(&error))?;
        check_version(path, versioned.format_version)?;
        let commit: Self = serde_json::from_slice(content).map_err(|error| damaged(&error))?;
        check_table_name(&commit.table).map_err(|_| damaged(&format!("{:?} is no table name", commit.table)))?;
        let mut names = commit.files.iter().map(|file| &file.name).chain(&commit.replaces);
        match names.find(|name| !layout::is_file_name(name)) {
            Some(name) => Err(damaged(&format!("{name:?} is no file name"))),
            None => Ok(commit),
        }
    }
}
