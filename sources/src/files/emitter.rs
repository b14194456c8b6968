//! Where a format puts its rows.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, Int64Array, RecordBatch, RecordBatchOptions, StringDictionaryBuilder, new_null_array,
};
use arrow::datatypes::{Int32Type, SchemaRef};
use lagline_core::columns::repeated_text;
use lagline_core::events::{self, Event, EventBuilder, Kind};
use lagline_core::{Message, Result, columns};
use lagline_jobs::{self as jobs, Capture, FIRST_RUN, Segment};

/// The way from the reading thread to the source.
#[derive(Clone)]
pub(super) struct Outlet {
    pub(super) put: Arc<dyn Fn(Message) -> Result<()> + Send + Sync>,
    pub(super) schema: SchemaRef,
    pub(super) batch_rows: usize,
}

impl Outlet {
    pub(super) fn send(&self, message: Message) -> Result<()> {
        (self.put)(message)
    }
}

/// Takes the rows of one file, and gives them their job and the source's columns.
pub(crate) struct Emitter<'a> {
    pub(super) outlet: &'a Outlet,
    /// The file's captures, each with its job.
    pub(super) captures: &'a [Capture],
    /// The capture that rows with no job of their own belong to: at first, the first that the file does not name.
    pub(crate) capture: usize,
    /// Whether the `job` option overrides the rows' own jobs.
    pub(super) overrides_job: bool,
    /// When the file's job began, by the files that tell.
    pub(crate) job_start_ns: Option<i64>,
    /// The number for the next step that has none of its own. It runs on through the files of a rank.
    pub(crate) next_step: &'a mut i64,
    pub(super) rows: usize,
}

impl Emitter<'_> {
    /// Sends events. The batch may have any size, and any of the events' columns in any order; the rest are null.
    pub(crate) fn send(&mut self, batch: &RecordBatch) -> Result<()> {
        let (schema, rows) = (&self.outlet.schema, batch.num_rows());
        let columns = schema.fields().iter().map(|field| match batch.column_by_name(field.name()) {
            _ if field.name() == "job" => self.jobs(batch),
            _ if field.name() == jobs::RUN => self.runs(batch),
            Some(column) => Ok(column.clone()),
            None => Ok(new_null_array(field.data_type(), rows)),
        });
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let batch = RecordBatch::try_new_with_options(schema.clone(), columns.collect::<Result<_>>()?, &options)?;
        self.rows += rows;
        for start in (0..rows).step_by(self.outlet.batch_rows) {
            self.outlet.send(Message::Batch(batch.slice(start, self.outlet.batch_rows.min(rows - start))))?;
        }
        Ok(())
    }

    /// Like [`send`](Self::send), for a file whose rows without a job can be of several runs, each a capture.
    pub(crate) fn send_runs(&mut self, batch: &RecordBatch) -> Result<()> {
        if batch.column_by_name(jobs::RUN).is_none() || self.captures.len() == 1 {
            return self.send(batch);
        }
        for segment in jobs::segments(batch)?.chunk_by(|a, b| a.run == b.run) {
            // The captures without a job come first, in the order of their runs.
            let own = self.captures.iter().position(|capture| capture.recorded_run == Some(segment[0].run));
            self.capture = own.unwrap_or(self.capture);
            let (start, end) = (segment[0].rows.start, segment[segment.len() - 1].rows.end);
            self.send(&batch.slice(start, end - start))?;
        }
        Ok(())
    }

    /// Records that a file of the first capture's job could not be read, so that a store of the job says so too.
    pub(super) fn send_unread(&mut self, path: &Path) -> Result<()> {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let (mut event, attrs) = (Event::new(Kind::Member, events::UNREAD_FILE), [("file", &*name)]);
        (self.capture, event.attrs) = (0, &attrs);
        event.rank = self.captures.first().and_then(|capture| capture.ranks).map(|(lowest, _)| lowest);
        let mut builder = EventBuilder::new();
        builder.push(&event)?;
        self.send(&builder.finish()?)
    }

    /// Rows that name their job may be of any of the file's captures.
    fn runs(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        let current = self.captures.get(self.capture).map_or(FIRST_RUN, |capture| capture.id().run);
        let moved =
            self.captures.iter().filter(|it| it.job_run.or(Some(FIRST_RUN)) != it.recorded_run.or(Some(FIRST_RUN)));
        let moved: HashMap<_, _> =
            moved.map(|it| ((&*it.job, it.recorded_run.unwrap_or(FIRST_RUN)), it.id().run)).collect();
        let mut runs = Vec::with_capacity(batch.num_rows());
        for Segment { name, run, rows } in jobs::segments(batch)? {
            let own = name.filter(|_| !self.overrides_job).map(|name| *moved.get(&(&*name, run)).unwrap_or(&run));
            runs.resize(rows.end, own.unwrap_or(current));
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

impl<'a> Emitter<'a> {
    /// The job that one of the file's captures was given.
    pub(crate) fn job_of(&self, capture: usize) -> Option<&'a str> {
        self.captures.get(capture).map(|capture| capture.job.as_str())
    }

    /// The first rank that one of the file's captures was given, and the size of its job.
    pub(crate) fn numbers_of(&self, capture: usize) -> (i64, Option<i64>) {
        let capture = self.captures.get(capture);
        (capture.and_then(|c| c.ranks).map_or(0, |ranks| ranks.0), capture.and_then(|c| c.world_size))
    }
}
