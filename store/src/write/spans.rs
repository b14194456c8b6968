//! Which jobs, ranks and steps a file holds, so that readers can skip it without opening it.

use std::collections::BTreeMap;

use arrow::array::RecordBatch;
use lagline_core::{Result, columns};
use lagline_jobs::{self as jobs, FIRST_RUN, Segment, range_of, widen};

use crate::log::Span;

#[derive(Default)]
pub(super) struct Spans(BTreeMap<(Option<String>, i64), Span>);

impl Spans {
    pub(super) fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        let integers = |name| match columns::integer_field(batch.schema_ref(), name) {
            Ok(_) => columns::integers(batch, name).map(Some),
            Err(_) => Ok(None),
        };
        let (ranks, steps) = (integers("rank")?, integers("step")?);
        // A table of the user's may have columns of these names that hold something else.
        let all = || vec![Segment { name: None, run: FIRST_RUN, rows: 0..batch.num_rows() }];
        for Segment { name, run, rows } in jobs::segments(batch).unwrap_or_else(|_| all()) {
            let span = self.0.entry((name, run)).or_default();
            widen(&mut span.ranks, range_of(&ranks, &rows));
            widen(&mut span.steps, range_of(&steps, &rows));
        }
        Ok(())
    }

    pub(super) fn add_span(&mut self, other: &Span) {
        let span = self.0.entry((other.job.clone(), other.run())).or_default();
        widen(&mut span.ranks, other.ranks);
        widen(&mut span.steps, other.steps);
    }

    pub(super) fn finish(self) -> Vec<Span> {
        let named = self.0.into_iter().map(|((job, run), mut span)| {
            (span.job, span.job_run) = (job, Some(run).filter(|run| *run != FIRST_RUN));
            span
        });
        named.collect()
    }
}
