//! The source's own thread pool. The global one belongs to the program that embeds lagline.

use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use lagline_core::{Error, Result};
use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};

/// So many threads, started when they are first needed.
pub(crate) struct Threads(usize, OnceLock<Result<ThreadPool, ThreadPoolBuildError>>);

impl Threads {
    pub(crate) fn new(count: usize) -> Self {
        Self(count, OnceLock::new())
    }

    pub(super) fn pool(&self) -> Result<&ThreadPool> {
        let pool = self.1.get_or_init(|| ThreadPoolBuilder::new().num_threads(self.0).build());
        pool.as_ref().map_err(|error| Error::other(error.to_string()))
    }

    /// `work` on each item, in parallel. The results are in the items' order.
    ///
    /// Unlike in `par_iter`, no thread helps within an item while others wait, as a gzip file gains little from help.
    pub(crate) fn map<T: Sync, U: Send>(&self, items: &[T], work: impl Fn(&T) -> U + Sync) -> Result<Vec<U>> {
        if items.is_empty() {
            return Ok(Vec::new());
        }
        let next = AtomicUsize::new(0);
        let step = || Some(next.fetch_add(1, Relaxed)).and_then(|index| Some((index, work(items.get(index)?))));
        let by_thread = self.pool()?.broadcast(|_| Vec::from_iter(std::iter::from_fn(step)));
        let mut results = Vec::from_iter(by_thread.into_iter().flatten());
        results.sort_by_key(|(index, _)| *index);
        Ok(results.into_iter().map(|(_, result)| result).collect())
    }
}
