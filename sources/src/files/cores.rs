//! Shares a fixed number of threads between files, and between the chunks of one file.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;

/// A count of the threads that may still be started.
pub(crate) struct Cores {
    spare: AtomicUsize,
}

impl Cores {
    /// `threads` in all, the caller's included.
    pub(crate) fn new(threads: usize) -> Self {
        Self { spare: threads.saturating_sub(1).into() }
    }

    /// Calls `step` until it returns false, on this thread and on each that becomes spare meanwhile.
    pub(crate) fn repeat(&self, step: impl Fn() -> bool + Sync) {
        let running = AtomicUsize::new(1);
        // Each thread but the last to finish frees its core. The caller goes on with the last one's.
        let leave = || {
            if running.fetch_sub(1, Relaxed) > 1 {
                self.spare.fetch_add(1, Relaxed);
            }
        };
        thread::scope(|scope| {
            loop {
                while self.spare.fetch_update(Relaxed, Relaxed, |spare| spare.checked_sub(1)).is_ok() {
                    running.fetch_add(1, Relaxed);
                    scope.spawn(|| {
                        while step() {}
                        leave();
                    });
                }
                if !step() {
                    break leave();
                }
            }
        });
    }

    /// `work` on each item, in parallel. The results are in the items' order.
    pub(crate) fn map<T: Sync, U: Send>(&self, items: &[T], work: impl Fn(&T) -> U + Sync) -> Vec<U> {
        let (next, results) = (AtomicUsize::new(0), Mutex::new(Vec::with_capacity(items.len())));
        self.repeat(|| {
            let index = next.fetch_add(1, Relaxed);
            items.get(index).map(&work).map(|result| lock(&results).push((index, result))).is_some()
        });
        let mut results = results.into_inner().unwrap_or_else(PoisonError::into_inner);
        results.sort_by_key(|(index, _)| *index);
        results.into_iter().map(|(_, result)| result).collect()
    }
}

/// A panic is passed on where its thread is joined, so a poisoned lock needs no error of its own.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
