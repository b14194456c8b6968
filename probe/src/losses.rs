//! Counts of what was dropped, and the steps that it left incomplete.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64};

use crossbeam_queue::ArrayQueue;
use lagline_wire::NONE;

const MOST_REASONS: usize = 64;

/// One reason for which events get dropped. Keep it in a `static`.
pub(crate) struct Loss {
    reason: &'static str,
    count: AtomicU64,
    is_queued: AtomicBool,
}

impl Loss {
    pub(crate) const fn new(reason: &'static str) -> Self {
        Self { reason, count: AtomicU64::new(0), is_queued: AtomicBool::new(false) }
    }
}

pub(crate) struct Losses {
    untold: ArrayQueue<&'static Loss>,
    first_step: AtomicI64,
    last_step: AtomicI64,
}

impl Default for Losses {
    fn default() -> Self {
        Self { untold: ArrayQueue::new(MOST_REASONS), first_step: i64::MAX.into(), last_step: NONE.into() }
    }
}

impl Losses {
    pub(crate) fn add(&self, loss: &'static Loss, step: i64, count: u64) {
        self.spoil(step);
        loss.count.fetch_add(count, SeqCst);
        if !loss.is_queued.swap(true, SeqCst) && self.untold.push(loss).is_err() {
            loss.is_queued.store(false, SeqCst);
        }
    }

    pub(crate) fn spoil(&self, step: i64) {
        if step != NONE {
            self.last_step.fetch_max(step, SeqCst);
            self.first_step.fetch_min(step, SeqCst);
        }
    }

    /// Each reason, with its count since the last call.
    pub(crate) fn take_counts(&self) -> impl Iterator<Item = (&'static str, u64)> {
        let take = |loss: &'static Loss| {
            loss.is_queued.store(false, SeqCst);
            (loss.reason, loss.count.swap(0, SeqCst))
        };
        std::iter::from_fn(|| self.untold.pop()).take(MOST_REASONS).map(take).filter(|(_, count)| *count > 0)
    }

    /// The steps that have lost events since the last call, and those between them.
    pub(crate) fn take_steps(&self) -> Option<std::ops::RangeInclusive<i64>> {
        let first = Some(self.first_step.swap(i64::MAX, SeqCst)).filter(|first| *first != i64::MAX)?;
        Some(first..=self.last_step.swap(NONE, SeqCst).max(first))
    }
}
