//! What a commit record says of one Parquet file.

use std::ops::Range;

use lagline_jobs::{FIRST_RUN, JobId};
use serde::{Deserialize, Serialize};

use super::row_numbers::RowNumbers;
use crate::layout;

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
    /// The checksum that it has to have. Pieces and files of version 1 have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checksum: Option<String>,
    /// Which rows it has, sorted by job. Every row is counted under one of them.
    pub jobs: Vec<Span>,
    /// Where its rows lie among those of its writer, if they belong to no input.
    #[serde(default, rename = "stretch", skip_serializing_if = "Option::is_none")]
    pub(crate) row_numbers: Option<RowNumbers>,
    /// If compaction made it, the files whose rows it has, in their order. Inputs and writers still refer to those.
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
    /// Which run of that name; `None` for the first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job_run: Option<i64>,
    /// The lowest and the highest rank, of the rows that have one.
    pub ranks: Option<(i64, i64)>,
    /// The lowest and the highest step, of the rows that have one.
    pub steps: Option<(i64, i64)>,
}

impl Span {
    /// Which run of its job it is of.
    pub fn run(&self) -> i64 {
        self.job_run.unwrap_or(FIRST_RUN)
    }

    /// Its job and run.
    pub fn id(&self) -> Option<JobId> {
        self.job.as_ref().map(|name| JobId::new(name, self.run()))
    }
}

/// A range of rows in a file that exists.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Within {
    pub(super) name: String,
    pub(super) rows_before: u64,
    pub(super) all_rows: u64,
    pub(super) checksum: Option<String>,
}

impl DataFile {
    /// Its pieces, or else itself.
    pub fn as_pieces(&self) -> &[Self] {
        if self.pieces.is_empty() { std::slice::from_ref(self) } else { &self.pieces }
    }

    /// Whether it has rows of `job`.
    pub fn has_job(&self, job: &JobId) -> bool {
        self.jobs.iter().any(|span| span.job.as_ref() == Some(&job.name) && span.run() == job.run)
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &String> {
        std::iter::once(self).chain(&self.pieces).map(|file| &file.name)
    }

    pub(super) fn place(&self) -> Within {
        self.within.clone().unwrap_or_else(|| self.own_rows())
    }

    fn own_rows(&self) -> Within {
        Within { name: self.name.clone(), rows_before: 0, all_rows: self.rows, checksum: self.checksum.clone() }
    }

    /// With pieces that know where they lie.
    pub(super) fn linked(mut self) -> Self {
        let (whole, mut rows_before) = (self.own_rows(), 0_u64);
        for piece in &mut self.pieces {
            piece.within = Some(Within { rows_before, ..whole.clone() });
            rows_before = rows_before.saturating_add(piece.rows);
        }
        self
    }

    pub(super) fn writer_and_rows(&self) -> Option<(&str, Range<u64>)> {
        let first = self.row_numbers.as_ref().filter(|row_numbers| row_numbers.ranges.is_empty())?.first_row;
        Some((self.writer(), first..first.saturating_add(self.rows)))
    }

    /// The name of the writer that first stored its rows.
    pub(crate) fn writer(&self) -> &str {
        layout::owner(&self.name)
    }

    /// The piece that has only these of its rows.
    pub(super) fn slice(&self, rows: Range<u64>) -> Self {
        if rows == (0..self.rows) {
            return self.clone();
        }
        let (place, count) = (self.place(), rows.end - rows.start);
        Self {
            rows: count,
            bytes: (self.bytes / self.rows.max(1)).saturating_mul(count),
            row_numbers: self
                .row_numbers
                .as_ref()
                .map(|row_numbers| row_numbers.keeping(self.rows, std::slice::from_ref(&rows))),
            within: Some(Within { rows_before: place.rows_before.saturating_add(rows.start), ..place }),
            ..self.clone()
        }
    }
}
