//! Ctrl-C. It goes to whoever waits for it, and ends the process if nobody does, as with a second one.

use std::sync::{Arc, Mutex, OnceLock};

use lagline_core::lock;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

/// What a shell reports for a process that SIGINT ended.
const ABORTED: i32 = 130;

type Waiter = Arc<Mutex<Option<oneshot::Sender<()>>>>;

#[derive(Default)]
pub(super) struct Interrupt {
    waiter: Waiter,
    listener: OnceLock<JoinHandle<()>>,
}

impl Interrupt {
    /// Completes at the next Ctrl-C.
    pub(super) fn next(&self) -> impl Future<Output = ()> + use<> {
        let (sender, receiver) = oneshot::channel();
        *lock(&self.waiter) = Some(sender);
        self.listener.get_or_init(|| tokio::spawn(listen(self.waiter.clone())));
        async {
            if receiver.await.is_err() {
                std::future::pending().await
            }
        }
    }
}

async fn listen(waiter: Waiter) {
    while tokio::signal::ctrl_c().await.is_ok() {
        let waiter = lock(&waiter).take();
        if waiter.is_none_or(|waiter| waiter.send(()).is_err()) {
            std::process::exit(ABORTED);
        }
    }
}
