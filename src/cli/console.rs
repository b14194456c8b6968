//! Standard output for results, and standard error for warnings and progress.

use std::collections::HashSet;
use std::fmt::Display;
use std::io::{self, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

pub(super) use crate::printable;
use crate::{Error, Notice};

/// Quick work shows no bar, which would only flicker.
const PROGRESS_DELAY: Duration = Duration::from_millis(300);

const STDOUT: &str = "standard output";

/// Clones share the progress bar, and the memory of what has been warned of.
#[derive(Clone, Debug, Default)]
pub(super) struct Console(Arc<Mutex<State>>);

#[derive(Debug, Default)]
struct State {
    warned: HashSet<String>,
    reading_since: Option<Instant>,
    bar: Option<ProgressBar>,
    /// While results are written, a bar would be drawn among them.
    is_progress_hidden: bool,
}

impl Console {
    /// Warns once, however many queries read the file.
    pub(super) fn notice(&self, notice: &Notice) {
        let key = format!("{:?}", (notice.kind, &notice.reason, &notice.file));
        if self.state().warned.insert(key) {
            self.warn(notice);
        }
    }

    pub(super) fn warn(&self, text: impl Display) {
        self.note(format_args!("warning: {text}"));
    }

    pub(super) fn error(&self, error: &Error) {
        self.note(format_args!("error: {error}"));
    }

    /// Writes one line to standard error.
    pub(super) fn note(&self, text: impl Display) {
        let line = format!("{}\n", printable(&text.to_string()));
        // There is nowhere left to report a failure of standard error.
        let write = || drop(io::stderr().write_all(line.as_bytes()));
        match &self.state().bar {
            Some(bar) => bar.suspend(write),
            None => write(),
        }
    }

    /// Writes to standard output. Names from an input have to be [`printable`] already.
    pub(super) fn print(&self, text: impl Display) -> Result<(), Error> {
        self.clear_progress();
        write!(io::stdout().lock(), "{text}").map_err(stdout_error)
    }

    /// indicatif draws the bar only on a terminal.
    pub(super) fn progress(&self, done: u64, total: u64) {
        let mut state = self.state();
        if !state.is_progress_hidden && state.reading_since.get_or_insert_with(Instant::now).elapsed() >= PROGRESS_DELAY
        {
            let bar = state.bar.get_or_insert_with(progress_bar);
            bar.set_length(total);
            bar.set_position(done);
        }
    }

    /// Takes the bar away, and shows none until [`allow_progress`](Self::allow_progress).
    pub(super) fn clear_progress(&self) {
        let mut state = self.state();
        (state.is_progress_hidden, state.reading_since) = (true, None);
        if let Some(bar) = state.bar.take() {
            bar.finish_and_clear();
        }
    }

    pub(super) fn allow_progress(&self) {
        self.state().is_progress_hidden = false;
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn progress_bar() -> ProgressBar {
    let style = ProgressStyle::with_template("reading {wide_bar} {bytes} of {total_bytes}, {eta} left");
    ProgressBar::no_length().with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
}

pub(super) fn stdout_error(cause: io::Error) -> Error {
    Error::io(STDOUT, cause)
}

/// Whether the reader of the results has gone, as `head` does when it has its lines.
pub(super) fn is_closed_pipe(error: &Error) -> bool {
    match error {
        Error::Io { path, cause, .. } => path.as_os_str() == STDOUT && cause.kind() == io::ErrorKind::BrokenPipe,
        Error::Node { cause, .. } => is_closed_pipe(cause),
        _ => false,
    }
}

/// `count` and the noun, in the plural unless it is one.
pub(super) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
