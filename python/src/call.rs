//! Does work for a Python caller, who meanwhile lets go of the GIL, gets the warnings, and can press Ctrl-C.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use lagline::{Error, Result};
use lagline_core::lock;
use pyo3::prelude::*;
use tokio::sync::oneshot;

use crate::{error, visits};

const BETWEEN_SIGNAL_CHECKS: Duration = Duration::from_millis(50);
/// A main thread's stack size. Planning a query needs more than the default.
const STACK_BYTES: usize = 8 << 20;

/// What the engine's threads leave for the caller's.
#[derive(Clone, Default)]
pub(crate) struct Inbox {
    warnings: Arc<Mutex<Vec<String>>>,
    raised: Arc<Mutex<Option<PyErr>>>,
}

impl Inbox {
    pub(crate) fn warn(&self, text: String) {
        lock(&self.warnings).push(text);
    }

    /// Runs a user's code. Its first exception is kept here, since a query may turn an error into text.
    pub(crate) fn in_python<T>(&self, call: impl FnOnce(Python<'_>) -> PyResult<T>) -> Result<T> {
        visits::visit(self.id(), call).ok_or_else(|| Error::other("interrupted"))?.map_err(|exception| {
            lock(&self.raised).get_or_insert(exception);
            Error::other("an operator raised an exception")
        })
    }

    /// Runs `work` on a runtime of its own. It is abandoned if a signal handler or a warning raises an exception.
    pub(crate) fn run<T: Send + 'static>(
        &self,
        py: Python<'_>,
        threads: usize,
        work: impl AsyncFnOnce() -> Result<T> + Send + 'static,
    ) -> PyResult<T> {
        let (_while_waiting, abandoned) = oneshot::channel();
        let (sender, mut receiver) = mpsc::channel();
        let thread = std::thread::Builder::new().name("lagline".into()).stack_size(STACK_BYTES);
        thread.spawn(move || drop(sender.send(block_on(threads, work, abandoned))))?;
        let outcome = loop {
            let receiver = &mut receiver;
            let received = py.detach(move || receiver.recv_timeout(BETWEEN_SIGNAL_CHECKS));
            let checked = py.check_signals().and_then(|()| self.issue_warnings(py));
            checked.inspect_err(|_| visits::interrupt(py, Some(self.id())))?;
            match received {
                Ok(outcome) => break outcome,
                Err(RecvTimeoutError::Disconnected) => break Err(Error::other("the engine panicked")),
                Err(RecvTimeoutError::Timeout) => {}
            }
        };
        let raised = lock(&self.raised).take();
        outcome.map_err(|error| raised.unwrap_or_else(|| error::exception(error)))
    }

    /// The same for its clones.
    fn id(&self) -> usize {
        Arc::as_ptr(&self.raised).addr()
    }

    fn issue_warnings(&self, py: Python<'_>) -> PyResult<()> {
        let warnings = std::mem::take(&mut *lock(&self.warnings));
        warnings.into_iter().try_for_each(|text| py.import(error::MODULE)?.call_method1("warn", (text,)).map(drop))
    }
}

fn block_on<T>(threads: usize, work: impl AsyncFnOnce() -> Result<T>, abandoned: oneshot::Receiver<()>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build();
    let runtime = runtime.map_err(|error| Error::other(format!("cannot start {threads} threads: {error}")))?;
    let outcome = runtime.block_on(async {
        tokio::select! {
            outcome = work() => outcome,
            _ = abandoned => Err(Error::other("interrupted")),
        }
    });
    // A reader that was cut off may still be at work, and nobody needs its rows.
    runtime.shutdown_background();
    outcome
}
