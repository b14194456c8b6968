//! Standard output for results, and standard error for warnings and progress.

use std::collections::HashSet;
use std::fmt::Display;
use std::io::{self, Write};
use std::sync::{Arc, Mutex, MutexGuard};

use lagline_core::lock;

use super::colour;
use super::progress::Progress;
use crate::diagnosis::{Style, StyledText};
pub(super) use crate::printable;
use crate::{Error, Notice};

const STDOUT: &str = "standard output";

/// Clones share the progress bar, and the memory of what has been warned of.
#[derive(Clone, Debug, Default)]
pub(super) struct Console(Arc<Mutex<State>>);

#[derive(Debug, Default)]
struct State {
    warned: HashSet<String>,
    progress: Progress,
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
        self.labelled_note((Style::Unsure, "warning: "), text);
    }

    pub(super) fn error(&self, error: &Error) {
        self.labelled_note((Style::Bad, "error: "), error);
    }

    /// Writes one line to standard error.
    pub(super) fn note(&self, text: impl Display) {
        self.labelled_note((Style::Plain, ""), text);
    }

    fn labelled_note(&self, label: (Style, &str), text: impl Display) {
        let line = colour::for_stderr(&[label, (Style::Plain, &printable(&text.to_string()))]) + "\n";
        // There is nowhere left to report a failure of standard error.
        self.state().progress.suspend(|| drop(io::stderr().write_all(line.as_bytes())));
    }

    /// Writes to standard output. Names from an input have to be [`printable`] already.
    pub(super) fn print(&self, text: impl Display) -> Result<(), Error> {
        self.clear_progress();
        write!(io::stdout().lock(), "{text}").map_err(stdout_error)
    }

    /// Prints a report, in colour where that is wanted.
    pub(super) fn print_report(&self, report: &StyledText) -> Result<(), Error> {
        self.print(colour::for_stdout(report))
    }

    /// Shows how many bytes have been read.
    pub(super) fn progress(&self, done: u64, total: u64) {
        self.state().progress.reading(done, total);
    }

    /// Shows that work of unknown length goes on.
    pub(super) fn working(&self) {
        self.state().progress.working();
    }

    /// Takes the bar away, and shows none until [`show_progress`](Self::show_progress).
    pub(super) fn clear_progress(&self) {
        self.state().progress.hide();
    }

    /// Shows progress again, at most until the value is dropped.
    pub(super) fn show_progress(&self) -> impl Sized + use<> {
        struct Shown(Console);
        impl Drop for Shown {
            fn drop(&mut self) {
                self.0.clear_progress();
            }
        }
        self.state().progress.allow();
        self.working();
        Shown(self.clone())
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.0)
    }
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
