//! Rows that belong to no input are numbered by their writer, so that they can be found however their files are merged.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::storage::now_ms;

/// Which of its writer's rows a file holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct RowNumbers {
    /// How many rows the writer had committed before them.
    pub(super) first_row: u64,
    /// For each file that it was merged from: its rows, and when the last was committed, in ms from the Unix epoch.
    pub(super) parts: Vec<(u64, u64)>,
    /// If rows were deleted from it, the start and the end of each range of its writer's rows that it still has.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) ranges: Vec<(u64, u64)>,
}

impl RowNumbers {
    /// Rows that are about to be committed.
    pub(crate) fn new(first_row: u64, rows: u64) -> Self {
        Self { first_row, parts: vec![(rows, now_ms())], ranges: Vec::new() }
    }

    /// When its first and its last part were committed.
    pub(crate) fn times_ms(&self) -> Option<(u64, u64)> {
        Some((self.parts.first()?.1, self.parts.last()?.1))
    }

    /// Those of a merged file, from the row count and the numbers of each file in it, which follow each other.
    pub(crate) fn merged<'a>(files: impl Iterator<Item = (u64, Option<&'a Self>)> + Clone) -> Option<Self> {
        let first_row = files.clone().next()?.1?.first_row;
        let parts = files.map(|(rows, numbers)| Some((rows, numbers?.parts.last()?.1))).collect::<Option<_>>()?;
        Some(Self { first_row, parts, ranges: Vec::new() })
    }

    /// The numbers of the rows of a file that has so many.
    pub(super) fn ranges(&self, rows: u64) -> impl Iterator<Item = Range<u64>> {
        let all = self.ranges.is_empty().then(|| (self.first_row, self.first_row.saturating_add(rows)));
        self.ranges.iter().copied().chain(all).map(|(start, end)| start..end).filter(|range| !range.is_empty())
    }

    /// What is left if, of so many `rows`, only those at the `kept` places stay. They are in order.
    #[must_use]
    pub(crate) fn keeping(&self, rows: u64, mut kept: &[Range<u64>]) -> Self {
        let (mut ranges, mut place) = (Vec::new(), 0_u64);
        for range in self.ranges(rows) {
            let end = place.saturating_add(range.end - range.start);
            kept = &kept[kept.partition_point(|kept| kept.end <= place)..];
            for kept in kept.iter().take_while(|kept| kept.start < end) {
                ranges.push((range.start + (kept.start.max(place) - place), range.start + (kept.end.min(end) - place)));
            }
            place = end;
        }
        let (first_row, end) = ranges.first().zip(ranges.last()).map_or((0, 0), |(first, last)| (first.0, last.1));
        let parts = vec![(end.saturating_sub(first_row), self.parts.last().map_or(0, |(_, ms)| *ms))];
        Self { first_row, parts, ranges: if ranges.len() > 1 { ranges } else { Vec::new() } }
    }
}
