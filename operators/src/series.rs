//! Turns rows in any order into a series with one point for each position.

use std::collections::BTreeMap;

use crate::{Cell, ExactSum, Sample};

/// The positions that may still get rows.
#[derive(Default)]
pub(crate) struct Pending(BTreeMap<Cell, (ExactSum, u64)>);

impl Pending {
    pub(crate) fn add(&mut self, sample: Sample<'_>) {
        let (sum, count) = self.0.entry(sample.label.clone()).or_default();
        sum.add(sample.value);
        *count += 1;
    }

    /// Takes out the positions below `before`, in order, each with the mean of its rows. All are below null.
    pub(crate) fn take_before(&mut self, before: &Cell) -> impl Iterator<Item = (Cell, f64)> {
        std::iter::from_fn(move || {
            let (position, (sum, count)) = self.0.first_entry().filter(|first| first.key() < before)?.remove_entry();
            Some((position, sum.total() / count as f64))
        })
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        // The tree's nodes are about half full, and each sum has allocated a little.
        self.0.len() * 2 * size_of::<(Cell, (ExactSum, u64))>()
    }
}
