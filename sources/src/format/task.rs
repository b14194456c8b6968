//! What all the files of one run of the source share.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use lagline_core::{Context, Error, Result, Scan, Settings};

use super::input::Input;
use super::spill::SpillBuffer;
use super::threads::Threads;
use crate::Files;

/// What a format is asked for, and what it may use.
pub struct Task {
    /// The source's options.
    pub options: Files,
    /// The columns and rows that are wanted. A format may skip the others.
    pub scan: Scan,
    /// For settings, and to report what is dropped or repaired.
    pub context: Context,
    /// Where a survey can keep what it has parsed, in bounded memory.
    pub spill: SpillBuffer,
    /// Whether anyone will see which job an event was given.
    pub needs_jobs: bool,
    pub(crate) threads: Arc<Threads>,
    pub(crate) stopped: Arc<AtomicBool>,
    pub(crate) done_bytes: AtomicU64,
    pub(crate) total_bytes: u64,
}

impl Task {
    /// The same task, with notices and progress that nobody is shown.
    pub(crate) fn quiet(&self) -> Self {
        let (own, mut settings) = (self.context.settings(), Settings::default());
        (settings.threads, settings.memory_limit) = (own.threads, own.memory_limit);
        Self {
            options: self.options.clone(),
            scan: self.scan.clone(),
            context: Context::new(settings),
            spill: SpillBuffer::new(own),
            needs_jobs: self.needs_jobs,
            threads: self.threads.clone(),
            stopped: self.stopped.clone(),
            done_bytes: 0.into(),
            total_bytes: 0,
        }
    }

    /// Runs `work` so that its `rayon` calls share the source's threads, and keep to [`Settings::threads`].
    pub fn in_pool<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        self.threads.pool()?.install(work)
    }

    /// An error once the source has been dropped. Long loops call it, so that their threads end.
    pub fn check_running(&self) -> Result<()> {
        if self.stopped.load(Relaxed) { Err(stopped()) } else { Ok(()) }
    }

    /// Reports progress: the first `position` stored bytes of `input` are done. Its end is reported in any case.
    pub fn advance(&self, input: &Input, position: u64) {
        let position = position.min(input.size());
        let gain = position.saturating_sub(input.reported.fetch_max(position, Relaxed));
        if gain > 0 && !self.options.follow {
            self.context.progress(self.done_bytes.fetch_add(gain, Relaxed) + gain, self.total_bytes);
        }
    }
}

pub(crate) fn stopped() -> Error {
    Error::other("the source was stopped")
}
