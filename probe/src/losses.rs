//! Counts of what was dropped, and the steps that it left incomplete.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI64, AtomicPtr, AtomicU64};

use lagline_wire::NONE;

const MAX_REASONS: usize = 64;

/// One reason for which events get dropped. Keep it in a `static`.
pub(crate) struct Loss {
    reason: &'static str,
}

impl Loss {
    pub(crate) const fn new(reason: &'static str) -> Self {
        Self { reason }
    }

    pub(crate) fn reason(&self) -> &'static str {
        self.reason
    }
}

/// The counts are kept here and not with the reasons, so that a forked child begins with none.
pub(crate) struct Losses {
    counts: [(AtomicPtr<Loss>, AtomicU64); MAX_REASONS],
    first_step: AtomicI64,
    last_step: AtomicI64,
}

impl Default for Losses {
    fn default() -> Self {
        Self {
            counts: std::array::from_fn(|_| Default::default()),
            first_step: i64::MAX.into(),
            last_step: NONE.into(),
        }
    }
}

impl Losses {
    pub(crate) fn add(&self, loss: &'static Loss, step: i64, count: u64) {
        self.spoil(step);
        let own = std::ptr::from_ref(loss).cast_mut();
        let claim = |holder: &AtomicPtr<Loss>| {
            holder.compare_exchange(std::ptr::null_mut(), own, SeqCst, SeqCst).err().is_none_or(|other| other == own)
        };
        if let Some((_, total)) = self.counts.iter().find(|(holder, _)| claim(holder)) {
            total.fetch_add(count, SeqCst);
        }
    }

    pub(crate) fn spoil(&self, step: i64) {
        if step != NONE {
            self.last_step.fetch_max(step, SeqCst);
            self.first_step.fetch_min(step, SeqCst);
        }
    }

    /// Each loss, with its count since the last call.
    pub(crate) fn take_counts(&self) -> impl Iterator<Item = (&'static Loss, u64)> {
        // SAFETY: each pointer is null, or came from a `&'static Loss`.
        let held =
            self.counts.iter().map_while(|(holder, count)| Some((unsafe { holder.load(SeqCst).as_ref() }?, count)));
        held.map(|(loss, count)| (loss, count.swap(0, SeqCst))).filter(|(_, count)| *count > 0)
    }

    /// The steps that have lost events since the last call, and those between them.
    pub(crate) fn take_steps(&self) -> Option<std::ops::RangeInclusive<i64>> {
        let first = Some(self.first_step.swap(i64::MAX, SeqCst)).filter(|first| *first != i64::MAX)?;
        Some(first..=self.last_step.swap(NONE, SeqCst).max(first))
    }
}
