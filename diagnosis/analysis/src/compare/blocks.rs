//! Sums of each name's calls over blocks of neighbouring steps or moments.
//!
//! The blocks are the samples from which noise is judged. They widen as the input grows, so their number is bounded.

use std::collections::{BTreeSet, BinaryHeap};

use foldhash::HashMap;

use super::durations::Durations;

pub(super) const MAX_BLOCKS: usize = 64;
const MAX_STARTS: usize = 1024;

pub(super) type Rank = Option<i64>;

#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    pub(super) calls: f64,
    pub(super) time: f64,
}

impl Tally {
    pub(super) fn add(&mut self, other: Self) {
        self.calls += other.calls;
        self.time += other.time;
    }
}

/// One name in one block.
#[derive(Default)]
pub(super) struct Cell {
    pub(super) block: i64,
    pub(super) all: Tally,
    pub(super) by_rank: HashMap<Rank, Tally>,
    pub(super) durations: Durations,
}

impl Cell {
    fn bytes(&self) -> usize {
        size_of::<Self>() + self.by_rank.capacity() * size_of::<(Rank, Tally)>() + self.durations.bytes()
    }
}

#[derive(Default)]
pub(super) struct Entry {
    /// In the order of their blocks.
    pub(super) cells: Vec<Cell>,
    /// When the first calls of the lowest ranks began.
    starts: BinaryHeap<(Rank, i64)>,
}

impl Entry {
    /// When the first calls of the lowest rank began, in order.
    pub(super) fn starts(&self) -> Vec<i64> {
        let starts = self.starts.clone().into_sorted_vec();
        starts.iter().take_while(|(rank, _)| *rank == starts[0].0).map(|(_, start)| *start).collect()
    }

    fn bytes(&self) -> usize {
        self.cells.iter().map(Cell::bytes).sum::<usize>() + self.starts.len() * size_of::<(Rank, i64)>()
    }
}

#[derive(Default)]
pub(super) struct BlockSums {
    /// By the number of the key.
    pub(super) entries: HashMap<usize, Entry>,
    pub(super) blocks: BTreeSet<i64>,
    /// A block is two to this power positions wide.
    shift: u32,
    pub(super) bytes: usize,
}

impl BlockSums {
    pub(super) fn block_of(&self, position: i64) -> i64 {
        position >> self.shift
    }

    pub(super) fn add(&mut self, key: usize, position: i64, rank: Rank, ns: f64) {
        self.add_calls(key, position, rank, Tally { calls: 1.0, time: ns });
    }

    /// Adds calls of which only the sum is known.
    pub(super) fn add_calls(&mut self, key: usize, position: i64, rank: Rank, call: Tally) {
        let block = self.block_of(position);
        let cells = &mut self.entries.entry(key).or_default().cells;
        let place = cells.binary_search_by_key(&block, |cell| cell.block).unwrap_or_else(|place| {
            // Most names have few blocks, and a cell is large.
            cells.reserve_exact(1);
            cells.insert(place, Cell { block, ..Cell::default() });
            self.blocks.insert(block);
            self.bytes += size_of::<Cell>();
            place
        });
        let cell = &mut cells[place];
        let held = cell.bytes();
        cell.all.add(call);
        cell.by_rank.entry(rank).or_default().add(call);
        cell.durations.add_times(call.time / call.calls, call.calls as u64);
        self.bytes += cell.bytes().saturating_sub(held);
        if self.blocks.len() > MAX_BLOCKS {
            self.widen();
        }
    }

    pub(super) fn add_start(&mut self, key: usize, rank: Rank, start: i64) {
        let starts = &mut self.entries.entry(key).or_default().starts;
        if starts.len() < MAX_STARTS {
            starts.push((rank, start));
            self.bytes += size_of::<(Rank, i64)>();
        } else if let Some(mut last) = starts.peek_mut().filter(|last| (rank, start) < **last) {
            *last = (rank, start);
        }
    }

    fn widen(&mut self) {
        let narrow = self.shift;
        while self.blocks.len() > MAX_BLOCKS {
            self.blocks = self.blocks.iter().map(|block| block >> 1).collect();
            self.shift += 1;
        }
        for entry in self.entries.values_mut() {
            entry.cells.iter_mut().for_each(|cell| cell.block >>= self.shift - narrow);
            entry.cells.dedup_by(|later, cell| {
                let is_same = later.block == cell.block;
                if is_same {
                    cell.all.add(later.all);
                    later.by_rank.drain().for_each(|(rank, tally)| cell.by_rank.entry(rank).or_default().add(tally));
                    cell.durations.merge(std::mem::take(&mut later.durations));
                }
                is_same
            });
        }
        self.bytes = self.entries.values().map(Entry::bytes).sum();
    }
}
