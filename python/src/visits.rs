//! The engine's threads while they run a user's Python code.
//!
//! Ctrl-C reaches only the main thread, and a thread that is still inside Python when it shuts down can crash it.

use std::ffi::c_long;
use std::sync::Mutex;
use std::thread::{self, ThreadId};
use std::time::Duration;

use lagline_core::lock;
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;

static VISITS: Mutex<Visits> = Mutex::new(Visits { is_closed: false, current: Vec::new() });

struct Visits {
    is_closed: bool,
    current: Vec<Visit>,
}

struct Visit {
    thread: ThreadId,
    caller: usize,
    /// Python's number for the thread. It changes only under the GIL, so it is never stale to whoever holds that.
    inside: Option<c_long>,
    is_interrupted: bool,
}

struct Leaving;

impl Drop for Leaving {
    fn drop(&mut self) {
        lock(&VISITS).current.retain(|visit| visit.thread != thread::current().id());
    }
}

/// Runs `call` under the GIL for `caller`. `None` if it was interrupted, or Python is shutting down.
pub(crate) fn visit<T>(caller: usize, call: impl FnOnce(Python<'_>) -> PyResult<T>) -> Option<PyResult<T>> {
    let thread = thread::current().id();
    let _leaving = {
        let mut visits = Some(lock(&VISITS)).filter(|visits| !visits.is_closed)?;
        visits.current.push(Visit { thread, caller, inside: None, is_interrupted: false });
        Leaving
    };
    let goes_on = |inside| {
        let mut visits = lock(&VISITS);
        let visit = visits.current.iter_mut().find(|visit| visit.thread == thread)?;
        visit.inside = inside;
        (!visit.is_interrupted).then_some(())
    };
    Python::try_attach(|py| {
        let number = match py.import("_thread").and_then(|module| module.call_method0("get_ident")?.extract::<u64>()) {
            Ok(number) => number as c_long,
            Err(exception) => return Some(Err(exception)),
        };
        goes_on(Some(number))?;
        let outcome = call(py);
        goes_on(None).map(|()| outcome)
    })?
}

/// Raises `KeyboardInterrupt` in the code that runs for `caller`, or for anyone.
pub(crate) fn interrupt(py: Python<'_>, caller: Option<usize>) {
    let exception = py.get_type::<PyKeyboardInterrupt>();
    let mut visits = lock(&VISITS);
    for visit in visits.current.iter_mut().filter(|visit| caller.is_none_or(|caller| caller == visit.caller)) {
        if let (false, Some(number)) = (std::mem::replace(&mut visit.is_interrupted, true), visit.inside) {
            #[allow(unsafe_code)]
            // SAFETY: the GIL is held, and the exception is a class, to which Python takes its own reference.
            unsafe {
                pyo3::ffi::PyThreadState_SetAsyncExc(number, exception.as_ptr());
            }
        }
    }
}

/// For `atexit`: lets no thread in any more, and waits for those inside to leave.
#[pyfunction]
pub(crate) fn close(py: Python<'_>) -> PyResult<()> {
    lock(&VISITS).is_closed = true;
    interrupt(py, None);
    while !lock(&VISITS).current.is_empty() {
        py.detach(|| thread::sleep(Duration::from_millis(5)));
        py.check_signals()?;
    }
    Ok(())
}
