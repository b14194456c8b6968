use std::ops::Range;

use arrow::array::Int64Array;
use arrow::compute::{max, min};
use serde::{Deserialize, Serialize};

use crate::id::{FIRST_RUN, JobId};
use crate::log_part::LogPart;

/// What one input holds of one job.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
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
    /// Only for a log.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log: Option<LogPart>,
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

/// The least and the greatest of these rows' values.
pub fn range_of(values: &Option<Int64Array>, rows: &Range<usize>) -> Option<(i64, i64)> {
    let values = values.as_ref()?.slice(rows.start, rows.len());
    min(&values).zip(max(&values))
}

/// Makes `range` cover `by` too.
#[inline(always)]
pub fn widen(range: &mut Option<(i64, i64)>, by: Option<(i64, i64)>) {
    if let Some((low, high)) = by {
        *range = Some(range.map_or((low, high), |range| (range.0.min(low), range.1.max(high))));
    }
}
