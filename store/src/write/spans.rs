//! Which jobs, ranks and steps a file holds, so that readers can skip it without opening it.

use std::collections::BTreeMap;

use arrow::array::{Int64Array, RecordBatch};
use arrow::compute::{max, min};
use lagline_core::{Result, columns};
use lagline_jobs::{self as jobs, FIRST_RUN, Segment};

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
            let range =
                |all: &Int64Array| Some(all.slice(rows.start, rows.len())).and_then(|it| min(&it).zip(max(&it)));
            widen(&mut span.ranks, ranks.as_ref().and_then(range));
            widen(&mut span.steps, steps.as_ref().and_then(range));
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

fn widen(range: &mut Option<(i64, i64)>, by: Option<(i64, i64)>) {
    if let Some((low, high)) = by {
        *range = Some(range.map_or((low, high), |(min, max)| (min.min(low), max.max(high))));
    }
}
