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
            widen(&mut span.ranks, ranks.as_ref().map(|ranks| ranks.slice(start, run)));
            widen(&mut span.steps, steps.as_ref().map(|steps| steps.slice(start, run)));
            start += run;
        }
        Ok(())
    }

    pub(super) fn finish(self) -> Vec<Span> {
        let named = self.0.into_iter().map(|(job, mut span)| {
            span.job = job;
            span
        });
        named.collect()
    }
}

fn widen(range: &mut Option<(i64, i64)>, values: Option<Int64Array>) {
    if let Some((low, high)) = values.and_then(|values| min(&values).zip(max(&values))) {
        *range = Some(range.map_or((low, high), |(least, most)| (least.min(low), most.max(high))));
    }
}
