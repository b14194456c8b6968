//! Finds the restarts in a table that a job has appended to: each rank's steps rise, go back, and rise again.

use std::sync::Arc;

use arrow::array::{Array, Int64Array, RecordBatch};
use arrow::compute::max;
use foldhash::HashMap;
use lagline_core::events::Kind;
use lagline_core::{Result, columns};
use lagline_jobs::{self as jobs, FIRST_RUN};

/// The columns that [`Restarts::number`] looks at.
pub(super) const COLUMNS: [&str; 7] = [jobs::NAME, jobs::RUN, "rank", "step", "kind", "name", "clock"];
/// Steps that go back sooner than this are rows in no order.
const MIN_STEPS: usize = 5;

#[derive(Default)]
pub(crate) struct Restarts {
    /// By job and rank.
    series: HashMap<Option<String>, HashMap<Option<i64>, Series>>,
    /// Whether the order of the rows has turned out to mean nothing.
    is_unordered: bool,
    has_restart: bool,
}

/// A rank's rows of the kind `step` in its current run.
struct Series {
    /// The name and clock of the first. Others may be listed apart.
    label: [Option<String>; 2],
    run: i64,
    first: i64,
    last: i64,
    /// The least distance between two of its steps.
    stride: u64,
    count: usize,
}

impl Restarts {
    /// Whether the rows so far show restarts beyond doubt, which all ranks of a job have taken part in.
    pub(super) fn are_found(&self) -> bool {
        let is_even =
            |ranks: &HashMap<_, Series>| ranks.values().map(|it| it.run).min() == ranks.values().map(|it| it.run).max();
        self.has_restart && !self.is_unordered && self.series.values().all(is_even)
    }

    /// Whether each rank of the job has had every step in its last run, and in order.
    pub(super) fn has_every_step(&self, job: &str) -> bool {
        let is_whole = |it: &Series| it.count >= MIN_STEPS && it.last.abs_diff(it.first) + 1 == it.count as u64;
        let ranks = self.series.get(&Some(job.into())).filter(|ranks| !ranks.is_empty());
        !self.is_unordered && ranks.is_some_and(|ranks| ranks.values().all(is_whole))
    }

    /// The table's next events, each with its run. A table that numbers its runs itself is left as it is.
    pub(crate) fn number(&mut self, events: RecordBatch) -> Result<RecordBatch> {
        let is_numbered = columns::integers(&events, jobs::RUN).is_ok_and(|runs| max(&runs) > Some(FIRST_RUN));
        let (Ok(kinds), Ok(steps), false) =
            (columns::texts(&events, "kind"), columns::integers(&events, "step"), is_numbered)
        else {
            return Ok(events);
        };
        let (ranks, labels) =
            (columns::integers(&events, "rank").ok(), ["name", "clock"].map(|it| columns::texts(&events, it).ok()));
        let get = |column: &Int64Array, row| column.is_valid(row).then(|| column.value(row));
        let rank = |row| ranks.as_ref().and_then(|ranks| get(ranks, row));
        let label = |row| labels.each_ref().map(|texts| texts.as_ref().and_then(|texts| texts.get(row)));
        let is_step: Vec<bool> = kinds.dictionary().iter().map(|kind| kind == Some(Kind::Step.as_str())).collect();

        let mut runs = vec![FIRST_RUN; events.num_rows()];
        for segment in jobs::segments(&events)? {
            let of_job = self.series.entry(segment.name).or_default();
            for row in segment.rows.clone() {
                let mark =
                    get(&steps, row).filter(|_| !self.is_unordered && kinds.code(row).is_some_and(|it| is_step[it]));
                if let Some(step) = mark {
                    let series = of_job.entry(rank(row)).or_insert_with(|| Series::new(label(row), FIRST_RUN, step));
                    let (last, is_own) = (series.last, series.label.each_ref().map(Option::as_deref) == label(row));
                    if is_own && step >= last {
                        series.go_on(step);
                    } else if is_own && series.is_resumed_at(step) {
                        (*series, self.has_restart) = (Series::new(label(row), series.run + 1, step), true);
                        // A step's phases can come before its own row.
                        let before = (segment.rows.start..row).rev().filter(|other| rank(*other) == rank(row));
                        before
                            .take_while(|other| get(&steps, *other) == Some(step))
                            .for_each(|it| runs[it] = series.run);
                    } else {
                        self.is_unordered |= is_own;
                    }
                }
                if self.has_restart {
                    runs[row] = of_job.get(&rank(row)).map_or(FIRST_RUN, |series| series.run);
                }
            }
        }
        if !self.has_restart {
            return Ok(events);
        }
        let (schema, mut arrays, _) = jobs::with_runs(events)?.into_parts();
        arrays[schema.index_of(jobs::RUN)?] = Arc::new(Int64Array::from(runs));
        Ok(RecordBatch::try_new(schema, arrays)?)
    }
}

impl Series {
    fn new(label: [Option<&str>; 2], run: i64, step: i64) -> Self {
        Self {
            label: label.map(|text| text.map(String::from)),
            run,
            first: step,
            last: step,
            stride: u64::MAX,
            count: 1,
        }
    }

    fn go_on(&mut self, step: i64) {
        if step > self.last {
            (self.stride, self.last, self.count) = (self.stride.min(step.abs_diff(self.last)), step, self.count + 1);
        }
    }

    /// Whether it has had this earlier step, so that the row is not merely out of place.
    fn is_resumed_at(&self, step: i64) -> bool {
        self.count >= MIN_STEPS && step >= self.first && self.last.abs_diff(step).is_multiple_of(self.stride)
    }
}
