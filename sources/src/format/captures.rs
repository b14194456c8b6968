//! Finds whose events a file holds, from its rows.

use std::collections::BTreeMap;

use arrow::array::RecordBatch;
use lagline_core::columns;
use lagline_jobs::{self as jobs, Capture, JobId, range_of, widen};

/// By job, whose name is empty for rows without one.
#[derive(Default)]
pub(crate) struct Captures(BTreeMap<JobId, Capture>);

impl Captures {
    /// The columns that [`add`](Self::add) looks at.
    pub(crate) const COLUMNS: [&'static str; 6] = ["job", jobs::RUN, "world_size", "rank", "step", "start_ns"];

    pub(crate) fn add(&mut self, events: &RecordBatch) {
        let [sizes, ranks, steps, starts] =
            ["world_size", "rank", "step", "start_ns"].map(|name| columns::integers(events, name).ok());
        for segment in jobs::segments(events).unwrap_or_default() {
            let (capture, rows) = (self.0.entry(segment.job()).or_default(), segment.rows);
            capture.world_size = capture.world_size.max(range_of(&sizes, &rows).map(|(_, most)| most));
            widen(&mut capture.ranks, range_of(&ranks, &rows));
            widen(&mut capture.steps, range_of(&steps, &rows));
            widen(&mut capture.time_ns, range_of(&starts, &rows));
        }
    }

    pub(crate) fn count(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn finish(self) -> Vec<Capture> {
        let named = self.0.into_iter().map(|(job, mut capture)| {
            (capture.job, capture.recorded_run) = (job.name, Some(job.run));
            capture
        });
        named.collect()
    }
}
