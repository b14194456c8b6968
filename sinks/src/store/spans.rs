//! Which jobs, ranks and steps a file holds, so that readers can skip it without opening it.

use std::collections::BTreeMap;

use arrow::array::{Int64Array, RecordBatch};
use arrow::compute::{max, min};
use lagline_core::store::Span;
use lagline_core::{Result, columns};

#[derive(Default)]
pub(super) struct Spans(BTreeMap<Option<String>, Span>);

impl Spans {
    pub(super) fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        let integers = |name| match columns::integer_field(batch.schema_ref(), name) {
            Ok(_) => columns::integers(batch, name).map(Some),
            Err(_) => Ok(None),
        };
        let (ranks, steps) = (integers("rank")?, integers("step")?);
        let jobs = columns::texts(batch, "job").ok();
        let code = |row| jobs.as_ref().and_then(|jobs| jobs.code(row));
        let mut start = 0;
        while start < batch.num_rows() {
            let run = (start..batch.num_rows()).take_while(|&row| code(row) == code(start)).count();
            let job = jobs.as_ref().and_then(|jobs| jobs.get(start)).map(String::from);
            let span = self.0.entry(job).or_default();
            let range = |values: &Int64Array| Some(values.slice(start, run)).and_then(|run| min(&run).zip(max(&run)));
            widen(&mut span.ranks, ranks.as_ref().and_then(range));
            widen(&mut span.steps, steps.as_ref().and_then(range));
            start += run;
        }
        Ok(())
    }

    pub(super) fn add_span(&mut self, other: &Span) {
        let span = self.0.entry(other.job.clone()).or_default();
        widen(&mut span.ranks, other.ranks);
        widen(&mut span.steps, other.steps);
    }

    pub(super) fn finish(self) -> Vec<Span> {
        let named = self.0.into_iter().map(|(job, mut span)| {
            span.job = job;
            span
        });
        named.collect()
    }
}

fn widen(range: &mut Option<(i64, i64)>, by: Option<(i64, i64)>) {
    if let Some((low, high)) = by {
        *range = Some(range.map_or((low, high), |(least, most)| (least.min(low), most.max(high))));
    }
}
