//! The `diagnose` operator at work: it holds each job until that is whole, and then judges it.

use std::sync::Arc;

use arrow::array::RecordBatch;
use lagline_core::{Message, Notice, NoticeKind, Operator, Output, Result, Scalar, Watermark};
use lagline_jobs::JobId;

use crate::chunks::{Chunk, Chunks};
use crate::detect::{self, Detectors};
use crate::hang::{CommState, CommStates};
use crate::hosts::Hosts;
use crate::job::{Backlog, History, Job, Loader};
use crate::observer::Observers;
use crate::tables::{JobRows, Table};
use crate::thresholds::Thresholds;
use crate::vocabulary::Vocabulary;

/// About what a packed row takes.
const ROW_BYTES: usize = 40;

#[derive(Clone)]
pub(crate) struct Judge {
    pub(crate) table: Table,
    pub(crate) min_cost: f64,
    pub(crate) thresholds: Arc<Thresholds>,
    pub(crate) vocabulary: Vocabulary,
    pub(crate) detectors: Detectors,
    pub(crate) stretch_rows: usize,
    pub(crate) hosts: Arc<Hosts>,
    pub(crate) observer: Option<Observers>,
}

impl Judge {
    fn rows(&self) -> JobRows {
        JobRows::new(self.table, self.min_cost, self.detectors.clone(), self.observer.as_ref().map(|make| make.0()))
    }

    fn emit_whole(&self, job: &Job, state: &CommState, out: &mut Output) -> Result<()> {
        if let Some(error) = &job.error {
            out.report(Notice::new(NoticeKind::Dropped, format!("a diagnosis, as {error}")));
        }
        self.rows().of_chunk(job, &Chunk::WHOLE_JOB, state)?.into_iter().for_each(|batch| out.batch(batch));
        Ok(())
    }
}

pub(crate) struct Diagnosing {
    /// Present where the input is events.
    activity: Option<Box<dyn Operator>>,
    loader: Loader,
    comm_states: CommStates,
    judge: Judge,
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
    pub(crate) fn new(activity: Option<Box<dyn Operator>>, judge: Judge) -> Self {
        let max_packed_bytes = judge.stretch_rows.saturating_mul(ROW_BYTES);
        Self {
            activity,
            loader: Loader::new(judge.thresholds.clone(), judge.vocabulary.clone()),
            comm_states: CommStates::new(judge.vocabulary.clone()),
            judge,
            max_packed_bytes,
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
        self.loader.pack(activity, self.max_packed_bytes)
    }

    /// Loads a packed job whole, or makes it the one that is judged chunk by chunk.
    fn unpack(&mut self, id: &JobId) -> Result<()> {
        let Some(backlog) = self.loader.take_backlog(id) else { return Ok(()) };
        match Chunks::of(&backlog, self.judge.stretch_rows, &self.judge.thresholds) {
            None => self.loader.unpack(id, &backlog)?,
            Some(chunks) => {
                let (comm_state, history, rows) = (self.comm_states.take(id), History::default(), self.judge.rows());
                self.paused = Some(LongJob { id: id.clone(), backlog, comm_state, chunks, history, rows });
            }
        }
        Ok(())
    }

    /// Goes on with the long job, if there is one. Returns whether it is done.
    fn resume(&mut self, out: &mut Output) -> Result<bool> {
        while let Some(LongJob { id, backlog, comm_state, chunks, history, rows }) = &mut self.paused {
            if out.pauses() {
                return Ok(false);
            }
            let Some(chunk) = chunks.next() else { break };
            let job = self.loader.chunk(id, backlog, &chunk.loaded, &self.judge.hosts)?;
            if job.error.is_some() {
                self.judge.emit_whole(&job, comm_state, out)?;
                break;
            }
            let job = detect::with_drifts(job, history);
            rows.of_chunk(&job, &chunk, comm_state)?.into_iter().for_each(|batch| out.batch(batch));
        }
        self.paused = None;
        Ok(true)
    }

    fn emit_loaded(&mut self, id: &JobId, out: &mut Output) -> Result<()> {
        let Some(job) = self.loader.take(id, &self.judge.hosts) else { return Ok(()) };
        self.judge.emit_whole(&job, &self.comm_states.take(id), out)
    }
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
                    self.unpack(&id)?;
                    self.emit_loaded(&id, out)?;
                }
            }
        }
        self.resume(out).map(drop)
    }

    fn finish(&mut self, out: &mut Output) -> Result<()> {
        if self.paused.is_none() {
            self.through_activity(|activity, out| activity.finish(out))?;
            self.loader.note_runs()?;
        }
        for id in self.loader.job_ids(None) {
            if !self.resume(out)? {
                return Ok(());
            }
            self.unpack(&id)?;
            self.emit_loaded(&id, out)?;
        }
        self.resume(out).map(drop)
    }

    fn state_bytes(&self) -> usize {
        self.loader.bytes() + self.activity.as_ref().map_or(0, |activity| activity.state_bytes())
    }
}
