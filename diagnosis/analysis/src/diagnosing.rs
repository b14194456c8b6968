//! The `diagnose` operator at work: it holds each job until that is whole, and then judges it.

use std::sync::Arc;

use arrow::array::RecordBatch;
use lagline_core::{Message, Notice, NoticeKind, Operator, Output, Result, Scalar, Watermark};
use lagline_jobs::JobId;

use crate::detect::{self, Detectors};
use crate::hang::{CommState, CommStates};
use crate::hosts::Hosts;
use crate::job::{Backlog, History, Job, Loader};
use crate::observer::Observers;
use crate::stretches::Stretches;
use crate::tables::{Gathered, Table};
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

pub(crate) struct Diagnosing {
    /// Present where the input is events.
    activity: Option<Box<dyn Operator>>,
    loader: Loader,
    scenes: CommStates,
    judge: Judge,
    /// The most bytes of rows to keep packed in memory.
    most_packed: usize,
    /// The job in which the last call paused.
    paused: Option<LongJob>,
}

struct LongJob {
    id: JobId,
    backlog: Backlog,
    scene: CommState,
    stretches: Stretches,
    history: History,
    gathered: Gathered,
}

impl Diagnosing {
    pub(crate) fn new(activity: Option<Box<dyn Operator>>, judge: Judge) -> Self {
        let most_packed = judge.stretch_rows.saturating_mul(ROW_BYTES);
        Self {
            activity,
            loader: Loader::new(judge.thresholds.clone(), judge.vocabulary.clone()),
            scenes: CommStates::new(judge.vocabulary.clone()),
            judge,
            most_packed,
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
        self.scenes.push(activity)?;
        self.loader.pack(activity, self.most_packed)
    }

    /// Loads a packed job whole, or makes it the one that is judged stretch by stretch.
    fn unpack(&mut self, id: &JobId) -> Result<()> {
        let Some(backlog) = self.loader.take_backlog(id) else { return Ok(()) };
        match Stretches::of(&backlog, self.judge.stretch_rows) {
            None => self.loader.unpack(id, &backlog)?,
            Some(stretches) => {
                let (scene, history, gathered) =
                    (self.scenes.take(id), History::default(), Gathered::new(self.judge.observer.as_ref()));
                self.paused = Some(LongJob { id: id.clone(), backlog, scene, stretches, history, gathered });
            }
        }
        Ok(())
    }

    /// Goes on with the long job, if there is one. Returns whether it is done.
    fn resume(&mut self, out: &mut Output) -> Result<bool> {
        let Judge { table, min_cost, detectors, hosts, .. } = &self.judge;
        while let Some(LongJob { id, backlog, scene, stretches, history, gathered }) = &mut self.paused {
            if out.pauses() {
                return Ok(false);
            }
            let Some(stretch) = stretches.next() else { break };
            let job = self.loader.stretch(id, backlog, &stretch.loaded, hosts)?;
            if job.error.is_some() {
                emit_whole(&job, scene, &self.judge, out)?;
                break;
            }
            let job = detect::with_drifts(job, history);
            let batches = table.batches_of_stretch((&job, &stretch), gathered, scene, detectors, *min_cost)?;
            batches.into_iter().for_each(|batch| out.batch(batch));
        }
        self.paused = None;
        Ok(true)
    }

    fn emit_loaded(&mut self, id: &JobId, out: &mut Output) -> Result<()> {
        let Some(job) = self.loader.take(id, &self.judge.hosts) else { return Ok(()) };
        emit_whole(&job, &self.scenes.take(id), &self.judge, out)
    }
}

fn emit_whole(
    job: &Job,
    scene: &CommState,
    Judge { table, min_cost, detectors, observer, .. }: &Judge,
    out: &mut Output,
) -> Result<()> {
    job.error.iter().for_each(|error| out.report(Notice::new(NoticeKind::Dropped, format!("a diagnosis, as {error}"))));
    table
        .batches(job, &mut Gathered::new(observer.as_ref()), scene, detectors, *min_cost)?
        .into_iter()
        .for_each(|batch| out.batch(batch));
    Ok(())
}

impl Operator for Diagnosing {
    fn push(&mut self, batch: RecordBatch, out: &mut Output) -> Result<()> {
        let share = out.memory_share();
        self.most_packed = self.most_packed.min(share.unwrap_or(usize::MAX));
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
