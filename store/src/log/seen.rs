//! Recognises live rows in any store, by their writer and their row numbers.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

use super::data_file::DataFile;
use super::snapshot::Snapshot;

/// The rows of one table that have been seen so far.
#[derive(Debug, Default)]
pub(crate) struct SeenRows {
    /// For each writer, the start and the end of ranges of its rows. They do not overlap.
    by_writer: HashMap<String, BTreeMap<u64, u64>>,
    /// The names of the pieces whose rows have numbers.
    numbered: HashSet<String>,
    /// Pieces that are known only by name: those with no numbers, and those that were stored as inputs.
    named: HashSet<String>,
}

impl SeenRows {
    /// The rows that `table` of a store holds.
    pub(crate) fn of(snapshot: &Snapshot, table: &str) -> Self {
        let mut seen = Self::default();
        snapshot.inputs(table).into_iter().for_each(|input| seen.add_input(input.hash));
        snapshot.pieces(table).into_iter().for_each(|piece| drop(seen.add(piece)));
        seen
    }

    /// Notes the hash of an input. A piece that was stored as an input has its name for a hash.
    pub(crate) fn add_input(&mut self, hash: String) {
        self.named.insert(hash);
    }

    /// Notes the rows of `piece`, and returns those that are new, as pieces.
    pub(crate) fn add(&mut self, piece: &DataFile) -> Vec<DataFile> {
        let Some(row_numbers) = &piece.row_numbers else {
            let is_new = !self.numbered.contains(&piece.name) && self.named.insert(piece.name.clone());
            return Vec::from_iter(is_new.then(|| piece.clone()));
        };
        self.numbered.insert(piece.name.clone());
        let seen = self.by_writer.entry(piece.writer().into()).or_default();
        let (mut new, mut rows_before) = (Vec::<Range<u64>>::new(), 0_u64);
        for range in row_numbers.ranges(piece.rows) {
            for gap in gaps(seen, &range) {
                seen.insert(gap.start, gap.end);
                let [start, end] = [gap.start, gap.end].map(|row| rows_before.saturating_add(row - range.start));
                add_range(&mut new, start..end);
            }
            rows_before = rows_before.saturating_add(range.end - range.start);
        }
        new.into_iter().filter(|_| !self.named.contains(&piece.name)).map(|rows| piece.slice(rows)).collect()
    }
}

/// The parts of `range` that are not among the ranges `seen`.
fn gaps(seen: &BTreeMap<u64, u64>, range: &Range<u64>) -> Vec<Range<u64>> {
    let (mut gaps, mut next) = (Vec::new(), range.start);
    for (start, end) in seen.range(..range.start).next_back().into_iter().chain(seen.range(range.clone())) {
        gaps.extend((next < *start).then_some(next..*start));
        next = next.max(*end);
    }
    gaps.extend((next < range.end).then_some(next..range.end));
    gaps
}

/// Adds a range to those before it, and joins it to the last if they touch.
pub(crate) fn add_range(ranges: &mut Vec<Range<u64>>, range: Range<u64>) {
    match ranges.last_mut() {
        Some(last) if last.end == range.start => last.end = range.end,
        _ => ranges.push(range),
    }
}
