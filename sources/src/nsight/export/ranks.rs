//! Which processes and devices of an export are its ranks, counted from 0.

use std::collections::BTreeMap;

use super::record::{Activity, Record};

/// A device with fewer of its process's kernels than one in this many was only touched, as GPU 0 often is.
const STRAY_RATIO: u64 = 100;

/// How many kernels each process ran on each device.
#[derive(Default)]
pub(super) struct Tally(BTreeMap<(i64, i64), u64>);

impl Tally {
    pub(super) fn add(&mut self, record: &Record) {
        let is_kernel = matches!(record.activity, Activity::Kernel | Activity::Graph);
        *self.0.entry((record.pid, record.device.unwrap_or(0))).or_default() += u64::from(is_kernel);
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn finish(self) -> Ranks {
        let all: Vec<((i64, i64), u64)> = self.0.into_iter().collect();
        let has_kernels = all.iter().any(|(_, kernels)| *kernels > 0);
        let mut ranks = Vec::new();
        for devices in all.chunk_by(|a, b| a.0.0 == b.0.0) {
            let most = devices.iter().map(|(_, kernels)| *kernels).max().unwrap_or(0);
            let used = devices.iter().filter(|(_, kernels)| *kernels > 0 && kernels * STRAY_RATIO >= most);
            ranks.extend(used.chain(devices.first().filter(|_| !has_kernels)).map(|(key, _)| *key));
        }
        ranks.sort_by_key(|(pid, device)| (*device, *pid));
        Ranks { first: ranks.first().copied().unwrap_or_default(), numbers: ranks.into_iter().zip(0..).collect() }
    }
}

pub(super) struct Ranks {
    first: (i64, i64),
    /// By process and device.
    numbers: BTreeMap<(i64, i64), i64>,
}

impl Ranks {
    pub(super) fn count(&self) -> i64 {
        self.numbers.len() as i64
    }

    /// The process and the device of rank 0.
    pub(super) fn first(&self) -> (i64, i64) {
        self.first
    }

    /// A process's ranks. One that ran no kernel, such as a launcher or a data loader, has none.
    pub(super) fn of_process(&self, pid: i64) -> impl Iterator<Item = i64> {
        self.numbers.range((pid, i64::MIN)..=(pid, i64::MAX)).map(|(_, rank)| *rank)
    }

    pub(super) fn of(&self, pid: i64, device: Option<i64>) -> Option<i64> {
        device.and_then(|device| self.numbers.get(&(pid, device)).copied()).or_else(|| self.of_process(pid).next())
    }
}
