//! Has a format read some of a file's lines, and sorts the events by job.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::sync::{Arc, mpsc};

use arrow::array::{Int64Array, RecordBatch};
use arrow::compute::{max, min};
use lagline_core::{Context, Error, Message, Result, Settings, columns, events};
use lagline_jobs::{self as jobs, Capture, FIRST_RUN, JobId, Segment};

use super::Settle;
use crate::files::emitter::{Emitter, Outlet};
use crate::files::follow::output::Part;
use crate::files::follow::steps::joined;
use crate::files::format::{Format, Input, Survey, Task};
use crate::table::events::restarts::Restarts;

/// It begins what stands in a row for a job that has no name yet.
const UNNAMED: &str = "\0";

/// For a format whose survey finds its processes.
pub(super) fn read(
    format: &Format,
    input: &Input,
    task: &Task,
    settle: Settle<'_>,
    parts: &mut Vec<Part>,
) -> Result<()> {
    let mut survey = (format.survey)(input, task)?;
    let captures = survey.captures.clone();
    for (place, capture) in survey.captures.iter_mut().enumerate() {
        *capture = settle(capture.clone());
        capture.job = format!("{UNNAMED}{place}");
    }
    let (batches, outcome) = emit(survey, input, task);
    for (place, capture) in captures.into_iter().enumerate() {
        parts.push(Part {
            capture,
            run: 0,
            batches: rows_of(|job| job.name == format!("{UNNAMED}{place}"), &batches)?,
        });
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
        let read = |content: Vec<u8>, context: Context| {
            let task = Task { needs_jobs: false, ..task.with_context(context) };
            let mut survey = (crate::table::events::FORMAT.survey)(&Input::excerpt(path, head, head.into()), &task)?;
            survey.captures.iter_mut().for_each(|capture| capture.job = UNNAMED.into());
            Ok::<_, Error>(emit(survey, &Input::excerpt(path, head, content), &task))
        };
        let twice = self.counts_steps.is_none().then(|| [&content, &content[header_length..]].concat());
        let (mut batches, outcome) = read(content, task.context.clone())?;
        let steps = range("step", &batches);
        if let Some(twice) = twice.filter(|_| !batches.is_empty()) {
            let may_count = steps.is_some_and(|(first, _)| first == 0);
            self.counts_steps =
                Some(may_count && range("step", &read(twice, Context::new(Settings::default()))?.0) != steps);
        }
        if self.counts_steps == Some(true) {
            let before = self.counts.clone();
            batches = batches.iter().map(|batch| self.count_on(batch, &before)).collect::<Result<_>>()?;
        }

        batches = batches.into_iter().map(|batch| self.restarts.number(batch)).collect::<Result<_>>()?;

        let mut jobs = BTreeSet::new();
        for batch in &batches {
            jobs.extend(jobs::segments(batch)?.iter().map(Segment::job));
        }
        for job in jobs {
            let (mut capture, batches) = (Capture::default(), rows_of(|own| *own == job, &batches)?);
            [capture.ranks, capture.steps, capture.time_ns] =
                ["rank", "step", "start_ns"].map(|name| range(name, &batches));
            capture.world_size = range("world_size", &batches).map(|(_, most)| most);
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
fn emit(survey: Survey, input: &Input, task: &Task) -> (Vec<RecordBatch>, Result<()>) {
    let (sender, receiver) = mpsc::channel();
    let put = Arc::new(move |message| match message {
        Message::Batch(batch) => sender.send(batch).map_err(Error::other),
        _ => Ok(()),
    });
    let (outlet, captures) = (&Outlet { put, schema: events::schema(), batch_rows: usize::MAX }, &survey.captures[..]);
    let mut emitter =
        Emitter { outlet, captures, capture: 0, overrides_job: false, job_start_ns: None, next_step: &mut 0, rows: 0 };
    let outcome = (survey.read)(input, task, &mut emitter);
    (receiver.try_iter().collect(), outcome)
}

fn rows_of(is_wanted: impl Fn(&JobId) -> bool, batches: &[RecordBatch]) -> Result<Vec<RecordBatch>> {
    batches.iter().map(|batch| jobs::filter(batch, &is_wanted)).collect()
}

fn range(column: &str, batches: &[RecordBatch]) -> Option<(i64, i64)> {
    let values = batches.iter().filter_map(|batch| columns::integers(batch, column).ok());
    values.map(|values| min(&values).zip(max(&values))).fold(None, joined)
}
