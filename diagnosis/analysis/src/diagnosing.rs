//! The `diagnose` operator at work: it holds each job until that is whole, and then judges it.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use lagline_core::{
    Error, Message, Notice, NoticeKind, Operator, OperatorFactory, OperatorPlan, Output, Result, Scalar, Watermark,
};
use lagline_jobs::JobId;

use crate::activity::Activity;
use crate::chunks::{Chunk, Chunks};
use crate::detect;
use crate::diagnose::{Analysis, check_min_cost};
use crate::ending::{JobEnd, Statuses};
use crate::hang::{CommState, CommStates};
use crate::hosts::Hosts;
use crate::job::{Backlog, History, Job, Loader};
use crate::tables::JobRows;

/// About what a packed row takes.
const ROW_BYTES: usize = 40;

impl Analysis {
    /// Checks the options against the input, which is events or `activity`.
    pub fn plan(self, input: &SchemaRef) -> Result<OperatorPlan> {
        check_min_cost(self.min_cost)?;
        self.thresholds.check()?;
        let hosts = Arc::new(self.hosts.as_deref().map(Hosts::from_file).transpose()?.unwrap_or_default());
        if self.stretch_rows == Some(0) {
            return Err(Error::config("option `stretch_rows` has to be above 0"));
        }
        let activity = input.column_with_name("part").is_none().then(|| self.activity().plan(input)).transpose()?;
        // One instance takes the jobs in order, so that the rows come in one order on any number of threads.
        let plan = |activity: Option<OperatorPlan>| {
            let (options, hosts) = (self.clone(), hosts.clone());
            let instance =
                move || Diagnosing::new(activity.as_ref().map(OperatorPlan::instance), options.clone(), hosts.clone());
            OperatorPlan::new(self.table.schema(), instance)
        };
        let Some(activity) = activity else { return Ok(plan(None)) };
        let whole = activity.input_columns().into_iter().fold(plan(Some(activity.clone())), OperatorPlan::reads);
        Ok(whole.in_stages(Activity::NAME, activity, plan(None)))
    }
}

struct Diagnosing {
    /// Present where the input is events.
    activity: Option<Box<dyn Operator>>,
    loader: Loader,
    comm_states: CommStates,
    statuses: Statuses,
    options: Analysis,
    hosts: Arc<Hosts>,
    /// The most bytes of rows to keep packed in memory.
    max_packed_bytes: usize,
    /// The job in which the last call paused.
    paused: Option<LongJob>,
}

struct LongJob {
    id: JobId,
    backlog: Backlog,
    comm_state: CommState,
    chunks: Chunks,
    history: History,
    rows: JobRows,
}

impl Diagnosing {
    fn new(activity: Option<Box<dyn Operator>>, options: Analysis, hosts: Arc<Hosts>) -> Self {
        Self {
            activity,
            loader: Loader::new(options.thresholds.clone(), options.vocabulary.clone()),
            comm_states: CommStates::new(options.vocabulary.clone()),
            statuses: Statuses::default(),
            max_packed_bytes: options.chunk_rows().saturating_mul(ROW_BYTES),
            options,
            hosts,
            paused: None,
        }
    }

    fn through_activity(&mut self, mut call: impl FnMut(&mut dyn Operator, &mut Output) -> Result<()>) -> Result<()> {
        loop {
            let mut out = Output::pausing();
            self.activity.as_deref_mut().map_or(Ok(()), |activity| call(activity, &mut out))?;
            for message in out.take_messages() {
                if let Message::Batch(batch) = message {
                    self.load(&batch)?;
                }
            }
            if !out.has_paused() {
                return Ok(());
            }
        }
    }

    fn load(&mut self, activity: &RecordBatch) -> Result<()> {
        self.comm_states.push(activity)?;
        self.statuses.push(activity)?;
        self.loader.pack(activity, self.max_packed_bytes)
    }

    /// Judges a packed job whole, or makes it the one that is judged chunk by chunk.
    fn begin(&mut self, id: &JobId, out: &mut Output) -> Result<()> {
        let Some(backlog) = self.loader.take_backlog(id) else { return Ok(()) };
        let (comm_state, mut rows) = (self.comm_states.take(id), self.options.rows());
        rows.end = JobEnd { statuses: self.statuses.take(id), hosts: self.hosts.clone() };
        let Some(chunks) = Chunks::of(&backlog, self.options.chunk_rows(), &self.options.thresholds.chunks) else {
            return emit_whole(&self.loader.whole(id, &backlog, &self.hosts)?, &comm_state, &mut rows, out);
        };
        self.paused = Some(LongJob { id: id.clone(), backlog, comm_state, chunks, history: History::default(), rows });
        Ok(())
    }

    /// Goes on with the long job, if there is one. Returns whether it is done.
    fn resume(&mut self, out: &mut Output) -> Result<bool> {
        while let Some(LongJob { id, backlog, comm_state, chunks, history, rows }) = &mut self.paused {
            if out.pauses() {
                return Ok(false);
            }
            let Some(chunk) = chunks.next() else { break };
            let job = self.loader.chunk(id, backlog, &chunk.loaded, &self.hosts)?;
            if job.error.is_some() {
                let mut whole = self.options.rows();
                whole.end = std::mem::take(&mut rows.end);
                emit_whole(&job, comm_state, &mut whole, out)?;
                break;
            }
            let job = detect::with_drifts(job, history);
            rows.of_chunk(&job, &chunk, comm_state)?.into_iter().for_each(|batch| out.batch(batch));
        }
        self.paused = None;
        Ok(true)
    }
}

fn emit_whole(job: &Job, state: &CommState, rows: &mut JobRows, out: &mut Output) -> Result<()> {
    if let Some(error) = &job.error {
        out.report(Notice::new(NoticeKind::Dropped, format!("a diagnosis, as {error}")));
    }
    rows.of_chunk(job, &Chunk::WHOLE_JOB, state)?.into_iter().for_each(|batch| out.batch(batch));
    Ok(())
}

impl Operator for Diagnosing {
    fn push(&mut self, batch: RecordBatch, out: &mut Output) -> Result<()> {
        let share = out.memory_share();
        self.max_packed_bytes = self.max_packed_bytes.min(share.unwrap_or(usize::MAX));
        if self.activity.is_none() {
            return self.load(&batch);
        }
        // A push is never repeated, and never pauses.
        self.through_activity(|activity, out| {
            *out = Output::default().with_memory_share(share);
            activity.push(batch.clone(), out)
        })
    }

    fn advance(&mut self, watermark: &Watermark, out: &mut Output) -> Result<()> {
        if self.paused.is_none() {
            self.through_activity(|activity, out| activity.advance(watermark, out))?;
        }
        if let (None, [(column, Scalar::Text(name))]) = (watermark.bound(), watermark.scope())
            && &**column == "job"
        {
            for id in self.loader.job_ids(Some(name)) {
                if !self.resume(out)? {
                    return Ok(());
                }
                if !self.loader.may_resume_another(&id) {
                    self.begin(&id, out)?;
                }
            }
        }
        self.resume(out).map(drop)
    }

    fn finish(&mut self, out: &mut Output) -> Result<()> {
        if self.paused.is_none() {
            self.through_activity(|activity, out| activity.finish(out))?;
            self.statuses.job_ids().try_for_each(|id| self.loader.expect(id))?;
            self.loader.note_runs()?;
        }
        for id in self.loader.job_ids(None) {
            if !self.resume(out)? {
                return Ok(());
            }
            self.begin(&id, out)?;
        }
        self.resume(out).map(drop)
    }

    fn state_bytes(&self) -> usize {
        self.loader.bytes() + self.activity.as_ref().map_or(0, |activity| activity.state_bytes())
    }
}
