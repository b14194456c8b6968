//! Finds whose events a file holds, from its rows.

use std::collections::BTreeMap;
use std::ops::Range;

use arrow::array::{Int64Array, RecordBatch};
use arrow::compute::{max, min};
use lagline_core::columns;
use lagline_jobs::{self as jobs, Capture, JobId};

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
            capture.world_size = capture.world_size.max(widened(None, &sizes, &rows).map(|(_, most)| most));
            capture.ranks = widened(capture.ranks, &ranks, &rows);
            capture.steps = widened(capture.steps, &steps, &rows);
            capture.time_ns = widened(capture.time_ns, &starts, &rows);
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

fn widened(range: Option<(i64, i64)>, values: &Option<Int64Array>, rows: &Range<usize>) -> Option<(i64, i64)> {
    let values = values.as_ref().map(|values| values.slice(rows.start, rows.len()));
    let found = values.and_then(|values| min(&values).zip(max(&values)));
    range.into_iter().chain(found).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
}
