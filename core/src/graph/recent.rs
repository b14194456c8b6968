use std::collections::VecDeque;
use std::sync::Mutex;

use arrow::array::RecordBatch;

use crate::lock;

/// A node's most recent output, bounded in bytes. Old rows are dropped, so a viewer never slows the graph.
#[derive(Debug)]
pub(super) struct RecentOutput {
    capacity: usize,
    recent: Mutex<Recent>,
}

#[derive(Debug, Default)]
struct Recent {
    batches: VecDeque<(RecordBatch, usize)>,
    bytes: usize,
    forgotten_rows: u64,
}

impl RecentOutput {
    pub(super) fn new(capacity: usize) -> Self {
        Self { capacity, recent: Mutex::default() }
    }

    pub(super) fn keep(&self, batch: &RecordBatch, bytes: usize) {
        let mut recent = lock(&self.recent);
        if self.capacity == 0 {
            recent.forgotten_rows += batch.num_rows() as u64;
            return;
        }
        recent.batches.push_back((batch.clone(), bytes));
        recent.bytes += bytes;
        while recent.bytes > self.capacity
            && recent.batches.len() > 1
            && let Some((oldest, bytes)) = recent.batches.pop_front()
        {
            recent.bytes -= bytes;
            recent.forgotten_rows += oldest.num_rows() as u64;
        }
    }

    pub(super) fn batches(&self) -> Vec<RecordBatch> {
        lock(&self.recent).batches.iter().map(|(batch, _)| batch.clone()).collect()
    }

    pub(super) fn forgotten_rows(&self) -> u64 {
        lock(&self.recent).forgotten_rows
    }
}
