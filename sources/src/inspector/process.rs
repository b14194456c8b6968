//! A process, and what its communicators say of its global rank.

use std::collections::{BTreeMap, BTreeSet};

use lagline_jobs::{Capture, widen};

use lagline_jobs::assign::EARLIEST_DATE_NS;
use lagline_jobs::assign::numbering;

/// By default a process writes only as it ends, and those of one job end within this time of each other.
const TEARDOWN_NS: i64 = 10_000_000_000;

#[derive(Default)]
pub(super) struct Process {
    pub(super) host: Option<String>,
    pub(super) pid: Option<i64>,
    time_ns: Option<(i64, i64)>,
    /// Its ranks in each communicator: several if it drives several GPUs.
    comms: BTreeMap<String, BTreeSet<i64>>,
    /// The size and the id of the largest one; of equals, the first that it wrote, as the job's own is made first.
    largest: (i64, String),
}

impl Process {
    pub(super) fn new(host: &str, pid: Option<i64>) -> Self {
        Self { host: Some(host.into()).filter(|_| !host.is_empty()), pid, ..Self::default() }
    }

    pub(super) fn add_comm(&mut self, comm: &str, rank: i64, size: i64) {
        self.comms.entry(comm.into()).or_default().insert(rank);
        if size > self.largest.0 {
            self.largest = (size, comm.into());
        }
    }

    pub(super) fn add_time(&mut self, time_ns: Option<i64>) {
        widen(&mut self.time_ns, time_ns.filter(|time| *time >= EARLIEST_DATE_NS).map(|time| (time, time)));
    }

    /// The first and the last of its ranks in a communicator, and their count.
    fn ranks_in(&self, comm: &str) -> Option<(i64, i64, usize)> {
        let ranks = self.comms.get(comm)?;
        Some((*ranks.first()?, *ranks.last()?, ranks.len()))
    }

    /// It claims its ranks in its largest communicator, which is the whole job if that one recorded anything.
    pub(super) fn capture(&self) -> Capture {
        let mut capture = Capture::default();
        (capture.host, capture.pid) = (self.host.clone(), self.pid);
        capture.time_ns = self.time_ns.map(|(first, last)| (first, last.saturating_add(TEARDOWN_NS)));
        let (first, last, _) = self.ranks_in(&self.largest.1).unwrap_or_default();
        numbering::claim(&mut capture, last - first + 1, first, self.largest.0);
        capture
    }

    /// Which of its GPUs has this rank in `comm`, counted from 0, if that can be told.
    pub(super) fn place(&self, comm: &str, rank: i64) -> Option<i64> {
        let ((first, last, count), (own_first, own_last, own_count)) =
            (self.ranks_in(&self.largest.1)?, self.ranks_in(comm)?);
        match count {
            1 => Some(0),
            _ => (own_count == count && own_last - own_first == last - first).then_some(rank - own_first),
        }
    }

    /// Whether the ranks of `comm` are the global ones, given what this process was numbered.
    pub(super) fn is_global(&self, comm: &str, size: i64, (first_rank, world_size): (i64, Option<i64>)) -> bool {
        world_size == Some(size) && self.ranks_in(comm).is_some_and(|(first, ..)| first == first_rank)
    }
}
