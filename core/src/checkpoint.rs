use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::jobs::{FIRST_RUN, JobId};
use crate::store::Import;

/// One input that a source has read whole. A store keeps these, so that no input is stored twice.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct InputRecord {
    /// The file's name, for people to read. Only the hash identifies an input.
    pub name: String,
    /// The hash of its first `offset` bytes.
    pub hash: String,
    /// How many bytes were read.
    pub offset: u64,
    /// The hash of a stored input that this one has grown from. Its rows give way to this one's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replaces: Option<String>,
    /// Short hashes of its beginnings, at fixed lengths. Those of an input that has grown from it begin with these.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[doc(hidden)]
    pub prefixes: String,
    /// Whether it ends within a line, so that its last events may be misread.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[doc(hidden)]
    pub is_cut: bool,
    /// Set if it is no input, but asks a store to take rows from another one.
    #[serde(skip)]
    #[doc(hidden)]
    pub import: Option<Arc<Import>>,
    /// Whose events it holds, so that inputs stored later can join the same jobs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[doc(hidden)]
    pub captures: Vec<Capture>,
}

impl InputRecord {
    /// The record of `offset` bytes with this `hash`.
    pub fn new(name: impl Into<String>, hash: impl Into<String>, offset: u64) -> Self {
        Self { name: name.into(), hash: hash.into(), offset, ..Self::default() }
    }
}

/// What one input holds of one job.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
#[doc(hidden)]
pub struct Capture {
    /// The job that its events were given.
    pub job: String,
    /// Which run of that name; `None` for the first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job_run: Option<i64>,
    /// The run that its rows give themselves, as those of a table may.
    #[serde(skip)]
    pub recorded_run: Option<i64>,
    /// Whether it times each step of each of its ranks, so that no other part of the same table can.
    #[serde(skip)]
    pub has_every_step: bool,
    /// The lowest and the highest rank.
    pub ranks: Option<(i64, i64)>,
    /// How many ranks the job has.
    pub world_size: Option<i64>,
    /// The machine.
    pub host: Option<String>,
    /// The recorded process.
    pub pid: Option<i64>,
    /// The first and the last moment, in nanoseconds.
    pub time_ns: Option<(i64, i64)>,
    /// The first and the last step.
    pub steps: Option<(i64, i64)>,
    /// Only for a Flight Recorder dump: a hash of its folder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dump_folder: Option<i64>,
    /// When a dump's first and last entry were made. That says neither when its job began nor when it was dumped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub entries_ns: Option<(i64, i64)>,
}

impl Capture {
    /// The job and the run that its events were given.
    pub fn id(&self) -> JobId {
        JobId::new(&self.job, self.job_run.unwrap_or(FIRST_RUN))
    }

    /// Gives its events this job and run.
    pub fn set_id(&mut self, job: JobId) {
        (self.job, self.job_run) = (job.name, Some(job.run).filter(|run| *run != FIRST_RUN));
    }
}
