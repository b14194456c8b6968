//! What the probe's thread learns from the timers.

use std::sync::{MutexGuard, TryLockError};

use lagline_cuda::now_ns;
use lagline_wire::{NONE, Record};

use super::state::Timers;
use super::{shared, timers};
use crate::pending::Pending;
use crate::process::{Poller, Probe};

/// When a GPU hangs, the job may be stuck in the driver with the timers locked. Then the last state read is used.
pub(super) struct OpenRanges {
    pending: Pending,
    standing: Vec<Record>,
}

impl OpenRanges {
    pub(super) fn new() -> Self {
        Self { pending: Pending::NOTHING.and(0, now_ns()), standing: Vec::new() }
    }
}

fn unless_locked(probe: &'static Probe) -> Option<MutexGuard<'static, Timers>> {
    match shared(probe).try_lock() {
        Ok(timers) => Some(timers),
        Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
        Err(TryLockError::WouldBlock) => None,
    }
}

impl Poller for OpenRanges {
    fn poll(&mut self, probe: &'static Probe) -> Pending {
        if let Some(timers) = unless_locked(probe) {
            self.pending = timers.pending().and(NONE, now_ns());
        }
        self.pending
    }

    fn standing(&mut self, probe: &'static Probe, records: &mut Vec<Record>) {
        if let Some(timers) = unless_locked(probe) {
            self.standing.clear();
            timers.standing(&mut self.standing);
        }
        records.extend(&self.standing);
    }

    fn finish(&mut self, probe: &'static Probe) {
        timers(probe).release();
    }
}
