//! The rows of a job that is not whole yet: packed, by step, and on disk once they are many.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};

use indexmap::IndexSet;
use lagline_core::Result;

use super::{Fact, JobRows};
use crate::activity::row::{Part, StepSource};
use crate::job::StepList;
use crate::names::Names;
use crate::spill::{self, Spill};

/// What one read of the file brings. A stretch reads a little more than its own steps at each end.
const BLOCK_BYTES: usize = 64 << 10;
/// What a step in memory takes beside its rows.
const STEP_BYTES: usize = 96;

#[derive(Default)]
pub(crate) struct Backlog {
    /// The rows without a step, each once; and for a rank with no rows at all, `None`.
    general: IndexSet<(Option<i64>, Option<Fact>), foldhash::fast::RandomState>,
    /// The rows in memory, by step.
    held: BTreeMap<i64, Vec<u8>>,
    steps_on_disk: StepList,
    /// The steps in each block on disk, and where it is.
    blocks: Vec<(RangeInclusive<i64>, Range<u64>)>,
    held_bytes: usize,
    rows: usize,
    /// The steps of all ranks.
    cells: usize,
    is_timed: bool,
}

impl Backlog {
    pub(super) fn add(&mut self, rank: Option<i64>, facts: &[Fact]) -> Result<()> {
        self.general.insert((rank, None));
        for run in facts.chunk_by(|a, b| a.step == b.step) {
            let Some(number) = run[0].step else {
                self.general.extend(run.iter().map(|fact| (rank, Some(*fact))));
                continue;
            };
            let held = self.held.entry(number).or_default();
            let before = held.len();
            run.iter().try_for_each(|fact| spill::encode(fact, held))?;
            self.held_bytes += held.len() - before + if before == 0 { STEP_BYTES } else { 0 };
            self.rows += run.len();
            self.cells += run.iter().filter(|fact| fact.part == Part::Step).count();
            self.is_timed |= run.iter().any(|fact| fact.part == Part::Step && fact.start.is_some());
        }
        Ok(())
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.held_bytes
    }

    pub(super) fn is_timed(&self) -> bool {
        self.is_timed
    }

    pub(super) fn move_to_disk(&mut self, spill: &mut Spill) -> Result<()> {
        self.steps_on_disk.add(self.held.keys().copied());
        let mut steps = std::mem::take(&mut self.held).into_iter();
        while let Some((first, mut bytes)) = steps.next() {
            let mut last = first;
            while bytes.len() < BLOCK_BYTES
                && let Some((number, more)) = steps.next()
            {
                last = number;
                bytes.extend(more);
            }
            self.blocks.push((first..=last, spill.put(&bytes)?));
        }
        self.held_bytes = 0;
        Ok(())
    }

    pub(crate) fn steps(&self) -> StepList {
        let mut steps = self.steps_on_disk.clone();
        steps.add(self.held.keys().copied());
        steps
    }

    pub(crate) fn row_count(&self) -> usize {
        self.rows
    }

    pub(crate) fn cell_count(&self) -> usize {
        self.cells
    }

    /// About how many rows this many of its steps have.
    pub(super) fn rows_in(&self, steps: usize) -> usize {
        self.rows.min(self.rows / (self.steps_on_disk.len() + self.held.len()).max(1) * steps)
    }

    /// Whether a step has the same number on all ranks. Inferred steps get that only once they are all loaded.
    pub(crate) fn has_recorded_steps(&self, names: &Names) -> bool {
        let ranks = self.general.iter().filter_map(|(_, fact)| fact.filter(|fact| fact.part == Part::Rank));
        let markings = Vec::from_iter(ranks.filter_map(|fact| StepSource::parse(names.text(fact.detail?))));
        markings.contains(&StepSource::Recorded) && !markings.contains(&StepSource::Repeats)
    }

    /// The rows of these steps. The ranges are in order.
    pub(super) fn rows(&self, ranges: &[RangeInclusive<i64>], names: &Names, spill: &mut Spill) -> Result<JobRows> {
        let mut rows = JobRows::new();
        for (rank, fact) in &self.general {
            let rank = rows.entry(*rank).or_default();
            fact.iter().for_each(|fact| rank.add(fact, names));
        }
        let mut add = |fact: Fact| {
            if ranges.iter().any(|range| fact.step.is_some_and(|step| range.contains(&step))) {
                rows.entry(fact.rank).or_default().add(&fact, names);
            }
        };
        let is_wanted =
            |own: &RangeInclusive<i64>| ranges.iter().any(|it| it.start() <= own.end() && own.start() <= it.end());
        for (_, place) in self.blocks.iter().filter(|(steps, _)| is_wanted(steps)) {
            spill::decode(&spill.get(place)?, &mut add)?;
        }
        for (_, held) in ranges.iter().flat_map(|range| self.held.range(range.clone())) {
            spill::decode(held, &mut add)?;
        }
        Ok(rows)
    }
}
