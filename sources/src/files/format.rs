//! What a file format has to provide. A new one is a module and a line in [`FORMATS`].
//!
//! A file goes through three stages. [`Format::sniff`] looks at its head. [`Format::survey`] says whose events it
//! holds; files are surveyed in parallel. When all have their jobs, each [`Survey`] is read, one after the other.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

pub(crate) use lagline_core::columns::repeated_text;
use lagline_core::{Context, Error, Result, Scan};
use lagline_jobs::Capture;
pub(crate) use lagline_jobs::assign::{EARLIEST_DATE_NS, numbering};

use super::Files;
use super::cores::Cores;
pub(crate) use super::emitter::Emitter;
pub(crate) use super::input::{Content, Input, is_read_failure};
pub(crate) use super::shelf::Block;
use super::shelf::Shelf;

/// The formats, in the order in which they are tried.
pub(super) const FORMATS: &[Format] = &[
    crate::nsight::FORMAT,
    crate::trace::xplane::FORMAT,
    crate::timeline::FORMAT,
    crate::flight_recorder::FORMAT,
    crate::inspector::FORMAT,
    crate::trace::FORMAT,
    crate::table::events::FORMAT,
    crate::log::FORMAT,
];

/// One kind of file.
pub(crate) struct Format {
    /// What to call it in an error, such as "a profiler trace".
    pub(crate) name: &'static str,
    /// Whether a file is of this format, given its first 64 KiB after unpacking. Few formats need to see more.
    pub(crate) sniff: fn(&Input, &[u8], &Files) -> bool,
    /// Finds out whose events a file holds. A file with none is an error.
    pub(crate) survey: fn(&Input, &Task) -> Result<Survey>,
}

type ReadEvents = Box<dyn FnOnce(&Input, &Task, &mut Emitter<'_>) -> Result<()> + Send>;

/// Whose events a file holds, and how to get them.
pub(crate) struct Survey {
    pub(super) captures: Vec<Capture>,
    pub(super) read: ReadEvents,
}

impl Survey {
    /// `captures` has an entry for each job in the file, with an empty `job` where the file names none.
    ///
    /// Watermarks and filters rely on `ranks`: it has to cover every rank in the capture's rows.
    pub(crate) fn new(
        captures: Vec<Capture>,
        read: impl FnOnce(&Input, &Task, &mut Emitter<'_>) -> Result<()> + Send + 'static,
    ) -> Self {
        Self { captures, read: Box::new(read) }
    }
}

/// What all the files of one run of the source share.
pub(crate) struct Task {
    pub(crate) options: Files,
    /// The columns and rows that are wanted.
    pub(crate) scan: Scan,
    /// For settings and notices.
    pub(crate) context: Context,
    /// The threads that no survey is using.
    pub(crate) cores: Cores,
    /// Where a survey can keep what it has parsed, in bounded memory.
    pub(crate) shelf: Shelf,
    /// Whether anyone will see which job an event was given.
    pub(crate) needs_jobs: bool,
    pub(super) stopped: Arc<AtomicBool>,
    pub(super) done_bytes: AtomicU64,
    pub(super) total_bytes: u64,
}

impl Task {
    /// The same task on one thread, with its notices going elsewhere.
    pub(super) fn with_context(&self, context: Context) -> Self {
        Self {
            options: self.options.clone(),
            scan: self.scan.clone(),
            cores: Cores::new(1),
            shelf: Shelf::new(self.context.settings()),
            context,
            needs_jobs: self.needs_jobs,
            stopped: self.stopped.clone(),
            done_bytes: 0.into(),
            total_bytes: 0,
        }
    }

    /// An error once the source has been dropped. Long loops call it, so that their threads end.
    pub(crate) fn check_running(&self) -> Result<()> {
        if self.stopped.load(Relaxed) { Err(stopped()) } else { Ok(()) }
    }

    /// Reports that the first `position` stored bytes of `input` are dealt with. Its end is reported in any case.
    pub(crate) fn advance(&self, input: &Input, position: u64) {
        let position = position.min(input.size());
        let gain = position.saturating_sub(input.reported.fetch_max(position, Relaxed));
        if gain > 0 && !self.options.follow {
            self.context.progress(self.done_bytes.fetch_add(gain, Relaxed) + gain, self.total_bytes);
        }
    }
}

pub(super) fn stopped() -> Error {
    Error::other("the source was stopped")
}
