//! Requests run on threads of their own, so the caller's runtime needs no I/O driver, and need not exist.

use std::io::{self, ErrorKind};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;
use std::sync::mpsc::{self, Receiver};

use tokio::runtime::{Builder, Handle, Runtime, RuntimeFlavor};

use super::{Pending, failure};

static RUNTIME: LazyLock<io::Result<Runtime>> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(2).thread_name("lagline-cloud").enable_all().build());

pub(super) fn start<T: Send + 'static>(request: impl Future<Output = io::Result<T>> + Send + 'static) -> Pending<T> {
    let (sender, receiver) = mpsc::channel();
    match &*RUNTIME {
        Ok(runtime) => drop(runtime.spawn(async move { drop(sender.send(request.await)) })),
        Err(error) => drop(sender.send(Err(failure(ErrorKind::Other, format!("cannot start a thread: {error}"))))),
    }
    let crash = || failure(ErrorKind::Other, "no request can be made with these credentials and this endpoint");
    Box::new(move || wait(&receiver).unwrap_or_else(|| Err(crash())))
}

/// A source is built in the caller's task, so tokio has to move the thread's other tasks away while it blocks.
fn wait<T>(answer: &Receiver<T>) -> Option<T> {
    let has_threads = Handle::try_current().is_ok_and(|caller| caller.runtime_flavor() == RuntimeFlavor::MultiThread);
    let receive = || answer.recv().ok();
    if !has_threads || tokio::task::try_id().is_none() {
        return receive();
    }
    // tokio refuses this to the tasks of a `LocalSet`, and has no way to ask first.
    catch_unwind(AssertUnwindSafe(|| tokio::task::block_in_place(receive))).unwrap_or_else(|_| receive())
}
