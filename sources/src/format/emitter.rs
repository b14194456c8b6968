//! Where a format puts its events.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BooleanArray, Int64Array, RecordBatch, RecordBatchOptions, StringDictionaryBuilder, new_null_array,
};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{Int32Type, SchemaRef};
use lagline_core::columns::repeated_text;
use lagline_core::events::{self, Event, EventBuilder, Kind};
use lagline_core::{Result, columns};
use lagline_jobs::{self as jobs, Capture, FIRST_RUN, Segment, StepsRole};

/// How many pushed events make a batch.
const BATCH_ROWS: usize = 8192;

/// Takes the events of one file, and gives them their job and the source's columns.
pub struct Emitter<'a> {
    /// When the file's job began, if any of its files says so.
    pub job_start_ns: Option<i64>,
    /// The number for the next step that has none of its own. It carries over to the next file of the same rank.
    pub next_step: i64,
    /// Whether the `job` option overrides the rows' own jobs.
    pub(crate) overrides_job: bool,
    /// How many rows have been passed on.
    pub(crate) rows: usize,
    schema: SchemaRef,
    put: &'a mut dyn FnMut(RecordBatch) -> Result<()>,
    /// The file's captures, each with its job.
    captures: &'a [Capture],
    /// The capture of the rows that name no job.
    capture: usize,
    /// The runs that were given another number than the file has for them, by job and that number.
    renumbered: HashMap<(&'a str, i64), i64>,
    pushed: Option<EventBuilder>,
}

impl<'a> Emitter<'a> {
    pub(crate) fn new(
        schema: SchemaRef,
        captures: &'a [Capture],
        put: &'a mut dyn FnMut(RecordBatch) -> Result<()>,
    ) -> Self {
        let runs = captures.iter().map(|it| ((&*it.job, it.recorded_run.unwrap_or(FIRST_RUN)), it.id().run));
        let renumbered = runs.filter(|((_, recorded), given)| recorded != given).collect();
        let (job_start_ns, next_step, overrides_job, rows, capture, pushed) = Default::default();
        Self { job_start_ns, next_step, overrides_job, rows, schema, put, captures, capture, renumbered, pushed }
    }

    /// Adds one event.
    pub fn push(&mut self, event: &Event<'_>) -> Result<()> {
        let pushed = self.pushed.get_or_insert_default();
        pushed.push(event)?;
        if pushed.len() < BATCH_ROWS { Ok(()) } else { self.flush() }
    }

    /// Adds many events. The batch may have any size, and any of the events' columns in any order; the rest are null.
    pub fn send(&mut self, batch: &RecordBatch) -> Result<()> {
        self.flush()?;
        let has_runs = self.captures.len() > 1 && self.captures.iter().any(|capture| capture.recorded_run.is_some());
        if !has_runs || batch.column_by_name(jobs::RUN).is_none() {
            return self.pass_on(batch);
        }
        for segment in jobs::segments(batch)?.chunk_by(|a, b| a.run == b.run) {
            // The captures without a job come first, in the order of their runs.
            let own = self.captures.iter().position(|capture| capture.recorded_run == Some(segment[0].run));
            self.capture = own.unwrap_or(self.capture);
            let (start, end) = (segment[0].rows.start, segment[segment.len() - 1].rows.end);
            self.pass_on(&batch.slice(start, end - start))?;
        }
        Ok(())
    }

    /// Says which of the survey's captures the next events belong to, if they name no job. At first that is the first
    /// capture without a name.
    pub fn select_capture(&mut self, capture: usize) -> Result<()> {
        if capture != self.capture {
            self.flush()?;
            self.capture = capture;
        }
        Ok(())
    }

    /// The job that one of the survey's captures was given.
    pub fn job_of(&self, capture: usize) -> Option<&'a str> {
        self.captures.get(capture).map(|capture| capture.job.as_str())
    }

    /// The first rank that one of the survey's captures was given, and the size of its job.
    pub fn numbers_of(&self, capture: usize) -> (i64, Option<i64>) {
        let capture = self.captures.get(capture);
        (capture.and_then(|c| c.ranks).map_or(0, |ranks| ranks.0), capture.and_then(|c| c.world_size))
    }

    /// Passes on the events that were pushed.
    pub(super) fn flush(&mut self) -> Result<()> {
        self.pushed.take().map_or(Ok(()), |mut pushed| self.send(&pushed.finish()?))
    }

    fn pass_on(&mut self, batch: &RecordBatch) -> Result<()> {
        let role = self.captures.get(self.capture).and_then(|capture| capture.log).map(|log| log.role);
        let batch = &in_role(batch, role.unwrap_or_default())?;
        let rows = batch.num_rows();
        let columns = self.schema.fields().iter().map(|field| match batch.column_by_name(field.name()) {
            _ if field.name() == "job" => self.jobs(batch),
            _ if field.name() == jobs::RUN => self.runs(batch),
            Some(column) => Ok(column.clone()),
            None => Ok(new_null_array(field.data_type(), rows)),
        });
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let batch = RecordBatch::try_new_with_options(self.schema.clone(), columns.collect::<Result<_>>()?, &options)?;
        self.rows += rows;
        if rows > 0 { (self.put)(batch) } else { Ok(()) }
    }

    /// Records that a file of the first capture's job could not be read, so that a store of the job says so too.
    pub(crate) fn send_unread(&mut self, path: &Path) -> Result<()> {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let (mut event, attrs) = (Event::new(Kind::Member, events::UNREAD_FILE), [("file", &*name)]);
        (self.capture, event.attrs) = (0, &attrs);
        event.rank = self.captures.first().and_then(|capture| capture.ranks).map(|(lowest, _)| lowest);
        let mut builder = EventBuilder::new();
        builder.push(&event)?;
        self.pass_on(&builder.finish()?)
    }

    /// Rows that name their job may be of any of the file's captures.
    fn runs(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        let current = self.captures.get(self.capture).map(|capture| capture.id().run);
        let mut runs = Vec::with_capacity(batch.num_rows());
        for Segment { name, run, rows } in jobs::segments(batch)? {
            let given = |name: &str| self.renumbered.get(&(name, run)).copied().unwrap_or(run);
            let own = name.filter(|_| !self.overrides_job).map(|name| given(&name));
            runs.resize(rows.end, own.or(current).unwrap_or(run));
        }
        Ok(Arc::new(Int64Array::from(runs)))
    }

    fn jobs(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        let job = self.captures.get(self.capture).map_or("", |capture| &capture.job);
        let rows = batch.num_rows();
        match batch.column_by_name("job").filter(|_| !self.overrides_job) {
            Some(own) if own.logical_null_count() == 0 => Ok(own.clone()),
            Some(own) if own.logical_null_count() < rows => {
                let own = columns::texts(batch, "job")?;
                let mut jobs = StringDictionaryBuilder::<Int32Type>::new();
                (0..rows).for_each(|row| jobs.append_value(own.get(row).unwrap_or(job)));
                Ok(Arc::new(jobs.finish()))
            }
            _ => repeated_text(job, rows),
        }
    }
}

/// The events of a log, as its job takes them.
fn in_role(batch: &RecordBatch, role: StepsRole) -> Result<RecordBatch> {
    if role == StepsRole::Whole {
        return Ok(batch.clone());
    }
    let (kinds, ranks) = (columns::texts(batch, "kind")?, columns::integers(batch, "rank")?);
    let timings = [Kind::Step, Kind::Phase].map(|kind| Some(kind.as_str()));
    let is_shared = |row| ranks.is_null(row) && timings.contains(&kinds.get(row));
    let StepsRole::OfRank(own) = role else {
        // What says where its steps came from goes with them.
        let names = columns::texts(batch, "name")?;
        let is_source =
            |row| ranks.is_null(row) && names.get(row).is_some_and(|it| it.starts_with(events::STEP_TIMES_FROM));
        let kept = BooleanArray::from_iter((0..batch.num_rows()).map(|row| Some(!is_shared(row) && !is_source(row))));
        return Ok(filter_record_batch(batch, &kept)?);
    };
    let ranks = ranks.iter().enumerate().map(|(row, rank)| rank.or(is_shared(row).then_some(own)));
    let mut arrays = batch.columns().to_vec();
    arrays[batch.schema_ref().index_of("rank")?] = Arc::new(Int64Array::from_iter(ranks));
    Ok(RecordBatch::try_new(batch.schema(), arrays)?)
}
