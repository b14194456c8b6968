//! The rows of one table that the server has not committed yet.

use std::collections::VecDeque;

use arrow::array::RecordBatch;

#[derive(Default)]
pub(super) struct Backlog {
    /// Each with the number of its first row.
    batches: VecDeque<(u64, RecordBatch)>,
    bytes: usize,
    /// The number of the next row.
    end: u64,
    /// No more rows will come.
    pub(super) is_closed: bool,
}

impl Backlog {
    /// Returns whether there was room. A batch larger than `max_bytes` may wait alone.
    pub(super) fn push(&mut self, batch: RecordBatch, max_bytes: usize) -> bool {
        let (first_row, bytes) = (self.end, self.bytes + batch.get_array_memory_size());
        if bytes > max_bytes && !self.batches.is_empty() {
            return false;
        }
        (self.end, self.bytes) = (first_row + batch.num_rows() as u64, bytes);
        self.batches.push_back((first_row, batch));
        true
    }

    /// Forgets the batches that lie wholly before `row`.
    pub(super) fn forget_before(&mut self, row: u64) {
        while let Some((_, batch)) = self.batches.pop_front_if(|(first, batch)| *first + batch.num_rows() as u64 <= row)
        {
            self.bytes -= batch.get_array_memory_size();
        }
    }

    pub(super) fn starting_at(&self, row: u64) -> Option<RecordBatch> {
        let index = self.batches.binary_search_by_key(&row, |(first, _)| *first).ok()?;
        Some(self.batches[index].1.clone())
    }

    pub(super) fn first_row(&self) -> u64 {
        self.batches.front().map_or(self.end, |(first, _)| *first)
    }

    pub(super) fn end(&self) -> u64 {
        self.end
    }

    pub(super) fn rows(&self) -> u64 {
        self.end - self.first_row()
    }

    pub(super) fn is_done(&self) -> bool {
        self.is_closed && self.batches.is_empty()
    }
}
