//! Where all followed files put their rows.

use std::path::Path;
use std::time::Instant;

use arrow::array::RecordBatch;
use lagline_core::{Error, Message, NoticeKind, Result, Watermark};
use lagline_jobs::Capture;
use lagline_store::InputInfo;

use super::Intervals;
use super::history::History;
use super::steps::Steps;
use crate::files::discover::notice_of;
use crate::files::identity::Resume;
use crate::files::outlet::Outlet;
use crate::format::{Emitter, Task};

/// The events of one job in some lines.
pub(super) struct Part {
    /// It names a job only if the lines do.
    pub(super) capture: Capture,
    /// How often the log had restarted before.
    pub(super) run: usize,
    pub(super) batches: Vec<RecordBatch>,
}

pub(super) struct Output<'a> {
    pub(super) task: &'a Task,
    pub(super) outlet: Outlet,
    pub(super) intervals: Intervals,
    /// Whether a store wants checkpoints.
    pub(super) has_store: bool,
    pub(super) history: History,
    pub(super) has_usable: bool,
    /// Why nothing has been usable, should it end that way.
    pub(super) first_failure: Option<Error>,
    steps: Steps,
    /// When rows were last sent, unless the source has said since that it is idle.
    active: Option<Instant>,
}

impl<'a> Output<'a> {
    pub(super) fn new(task: &'a Task, outlet: Outlet, resume: Option<Resume>) -> Self {
        Self {
            task,
            outlet,
            intervals: Intervals::new(&task.context, resume.is_some()),
            has_store: resume.is_some(),
            history: History::new(resume),
            has_usable: false,
            first_failure: None,
            steps: Steps::default(),
            active: Some(Instant::now()),
        }
    }

    /// Sends rows of the capture at this place in the history.
    pub(super) fn send(&mut self, capture: usize, batch: &RecordBatch) -> Result<()> {
        self.wake();
        self.steps.observe(&self.history.captures[capture].job, capture, batch, Instant::now())?;
        let put = &mut |batch| self.outlet.send_rows(&batch);
        let mut emitter = Emitter::new(self.outlet.schema.clone(), &self.history.captures[capture..=capture], put);
        emitter.overrides_job = true;
        emitter.send(batch)
    }

    pub(super) fn wake(&mut self) {
        (self.active, self.has_usable) = (Some(Instant::now()), true);
    }

    pub(super) fn checkpoint(&self, record: InputInfo) -> Result<()> {
        if self.has_store { self.outlet.send(Message::Checkpoint(record.into_checkpoint())) } else { Ok(()) }
    }

    /// One bad file does not stop the rest.
    pub(super) fn fail(&mut self, path: &Path, error: Error) -> Result<()> {
        self.task.check_running()?;
        self.task.context.report(notice_of(NoticeKind::Dropped, path, &error));
        self.first_failure.get_or_insert(error);
        Ok(())
    }

    /// Every file has been read to its end, so it is known how far each job has come.
    pub(super) fn end_round(&mut self) -> Result<()> {
        for (job, step) in self.steps.advance(Instant::now(), self.intervals.settled, &self.task.context) {
            let watermark = Watermark::before("step", step);
            let is_only_job = self.task.options.job.is_some();
            self.outlet.send(Message::Watermark(if is_only_job {
                watermark
            } else {
                watermark.within("job", &*job)
            }))?;
        }
        match self.active.take_if(|active| active.elapsed() >= self.intervals.settled * 15) {
            Some(_) => self.outlet.send(Message::Idle),
            None => Ok(()),
        }
    }

    pub(super) fn end(self) -> Result<()> {
        self.first_failure.filter(|_| !self.has_usable).map_or(Ok(()), Err)
    }
}
