use std::any::Any;
use std::collections::BTreeSet;

use arrow::array::RecordBatch;
use lagline_core::{Coverage, Filter, Result, Scalar};

use crate::id::{self, JobId, NAME, RUN, Segment};

/// The jobs that a [stored table](lagline_core::StoredTable) covers.
#[derive(Debug)]
pub struct StoredJobs {
    /// Their events must not be counted again.
    pub jobs: BTreeSet<JobId>,
    /// The names that the source has no other runs of, so that it need not read their events.
    pub whole_names: Vec<String>,
}

impl StoredJobs {
    /// The jobs of `coverage`, or none if it does not go by jobs.
    pub fn of(coverage: &dyn Coverage) -> Vec<JobId> {
        (coverage as &dyn Any).downcast_ref::<Self>().iter().flat_map(|stored| stored.jobs.iter().cloned()).collect()
    }
}

impl Coverage for StoredJobs {
    fn columns(&self) -> Vec<String> {
        vec![NAME.into(), RUN.into()]
    }

    fn find(&self, events: &RecordBatch) -> Result<Option<String>> {
        let covered = id::segments(events)?.iter().map(Segment::job).find(|job| self.jobs.contains(job));
        Ok(covered.map(|job| format!("job `{job}`")))
    }

    fn remove(&self, events: &RecordBatch) -> Result<RecordBatch> {
        id::filter(events, |job| !self.jobs.contains(job))
    }

    fn filter(&self) -> Option<Filter> {
        let names = Vec::from_iter(self.whole_names.iter().map(|name| Scalar::from(name.as_str())));
        (!names.is_empty()).then(|| Filter::NoneOf(NAME.into(), names))
    }
}
