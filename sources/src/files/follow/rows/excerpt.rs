//! Has a format read some of a file's lines, and sorts the events by job.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch};
use arrow::compute::{max, min};
use lagline_core::{Error, Result, columns, events};
use lagline_jobs::{self as jobs, FIRST_RUN, JobId};

use super::Settle;
use crate::files::follow::output::Part;
use crate::format::{Captures, Emitter, FileFormat, Input, Survey, Task};
use crate::table::events::TableFormat;
use crate::table::events::restarts::Restarts;

/// The start of the placeholder for a job that has no name yet.
const UNNAMED: &str = "\0";

/// For a format with [header lines](FileFormat::header_lines).
pub(super) fn read(
    format: &dyn FileFormat,
    input: &Input,
    task: &Task,
    settle: Settle<'_>,
    parts: &mut Vec<Part>,
) -> Result<()> {
    let (mut survey, mut found) = (format.survey(input, task)?, Vec::new());
    for (place, capture) in survey.captures.iter_mut().enumerate() {
        let recorded_run = capture.recorded_run.take();
        let job = JobId::new(&capture.job, recorded_run.unwrap_or(FIRST_RUN));
        let (run, is_named) = (job.run.abs_diff(FIRST_RUN) as usize, !job.name.is_empty());
        if is_named {
            capture.set_id(job);
        }
        let own = capture.clone();
        if !is_named {
            *capture = settle(own.clone(), run);
            capture.job = format!("{UNNAMED}{place}");
        }
        capture.recorded_run = recorded_run;
        found.push((own, run, capture.id()));
    }
    let (batches, outcome) = emit(format, survey, input, task);
    for (capture, run, id) in found {
        parts.push(Part { capture, run, batches: rows_of(|job| *job == id, &batches)? });
    }
    outcome
}

/// What a table's excerpts have to agree on.
#[derive(Default)]
pub(super) struct Table {
    /// Whether it has no steps of its own, so that its rows are counted for them.
    counts_steps: Option<bool>,
    /// How many steps each rank has had.
    counts: HashMap<Option<i64>, i64>,
    restarts: Restarts,
}

impl Table {
    pub(super) fn read(
        &mut self,
        path: &Path,
        head: &[u8],
        content: Vec<u8>,
        header_length: usize,
        task: &Task,
        parts: &mut Vec<Part>,
    ) -> Result<()> {
        // The survey of the head says what the columns are, so that a few rows are not taken for another kind of table.
        let read = |content: Vec<u8>, task: &Task| {
            let task = Task { needs_jobs: false, context: task.context.clone(), ..task.quiet() };
            let mut survey = TableFormat.survey(&Input::excerpt(path, head, head.into()), &task)?;
            survey.captures.iter_mut().for_each(|capture| capture.job = UNNAMED.into());
            Ok::<_, Error>(emit(&TableFormat, survey, &Input::excerpt(path, head, content), &task))
        };
        let twice = self.counts_steps.is_none().then(|| [&content, &content[header_length..]].concat());
        let (mut batches, outcome) = read(content, task)?;
        let steps = step_range(&batches);
        if let Some(twice) = twice.filter(|_| !batches.is_empty()) {
            let may_count = steps.is_some_and(|(first, _)| first == 0);
            self.counts_steps = Some(may_count && step_range(&read(twice, &task.quiet())?.0) != steps);
        }
        if self.counts_steps == Some(true) {
            let before = self.counts.clone();
            batches = batches.iter().map(|batch| self.count_on(batch, &before)).collect::<Result<_>>()?;
        }

        batches = batches.into_iter().map(|batch| self.restarts.number(batch)).collect::<Result<_>>()?;

        let mut captures = Captures::default();
        batches.iter().for_each(|batch| captures.add(batch));
        for mut capture in captures.finish() {
            let job = JobId::new(std::mem::take(&mut capture.job), capture.recorded_run.take().unwrap_or(FIRST_RUN));
            let batches = rows_of(|own| *own == job, &batches)?;
            let run = job.run.abs_diff(FIRST_RUN) as usize;
            if job.name != UNNAMED {
                capture.set_id(job);
            }
            parts.push(Part { capture, run, batches });
        }
        outcome
    }

    /// Moves an excerpt's steps, which count from 0, to after those `before`.
    fn count_on(&mut self, batch: &RecordBatch, before: &HashMap<Option<i64>, i64>) -> Result<RecordBatch> {
        let (ranks, steps) = (columns::integers(batch, "rank")?, columns::integers(batch, "step")?);
        let moved = ranks.iter().zip(&steps).map(|(rank, step)| {
            let step = step? + before.get(&rank).unwrap_or(&0);
            self.counts.insert(rank, step + 1);
            Some(step)
        });
        let mut arrays = batch.columns().to_vec();
        arrays[batch.schema_ref().index_of("step")?] = Arc::new(moved.collect::<Int64Array>());
        Ok(RecordBatch::try_new(batch.schema(), arrays)?)
    }
}

/// The rows before a failure are kept.
fn emit(format: &dyn FileFormat, mut survey: Survey, input: &Input, task: &Task) -> (Vec<RecordBatch>, Result<()>) {
    let (captures, mut batches) = (std::mem::take(&mut survey.captures), Vec::new());
    let put = &mut |batch| {
        batches.push(batch);
        Ok(())
    };
    let outcome = survey.emit(format, input, task, &mut Emitter::new(events::schema(), &captures, put));
    (batches, outcome)
}

fn rows_of(is_wanted: impl Fn(&JobId) -> bool, batches: &[RecordBatch]) -> Result<Vec<RecordBatch>> {
    batches.iter().map(|batch| jobs::filter(batch, &is_wanted)).collect()
}

fn step_range(batches: &[RecordBatch]) -> Option<(i64, i64)> {
    let steps = || batches.iter().filter_map(|batch| columns::integers(batch, "step").ok());
    steps().filter_map(|steps| min(&steps)).min().zip(steps().filter_map(|steps| max(&steps)).max())
}
