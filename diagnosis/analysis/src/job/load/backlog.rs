//! The rows of a job that is not whole yet: packed, by step, and on disk once they are many.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};

use indexmap::IndexSet;
use lagline_core::Result;

use super::JobRows;
use crate::activity::decode::{Fact, Record};
use crate::activity::row::StepSource;
use crate::job::StepList;
use crate::spill::{self, Spill};

/// What one read of the file brings. A chunk reads a little more than its own steps at each end.
const BLOCK_BYTES: usize = 64 << 10;
/// What a step in memory takes beside its rows.
const STEP_BYTES: usize = 96;

#[derive(Default)]
pub(crate) struct Backlog {
    /// The rows without a step, each once; and for a rank with no rows at all, `None`.
    general: IndexSet<(Option<i64>, Option<Record>), foldhash::fast::RandomState>,
    /// The rows in memory, by step.
    held: BTreeMap<i64, Vec<u8>>,
    steps_on_disk: StepList,
    /// The steps in each block on disk, and where it is.
    blocks: Vec<(RangeInclusive<i64>, Range<u64>)>,
    pub(super) held_bytes: usize,
    pub(crate) rows: usize,
    /// The steps of all ranks.
    pub(crate) rank_steps: usize,
    pub(super) is_timed: bool,
}

impl Backlog {
    pub(super) fn add(&mut self, rank: Option<i64>, records: &[Record]) -> Result<()> {
        self.general.insert((rank, None));
        for run in records.chunk_by(|a, b| a.step == b.step) {
            let Some(number) = run[0].step else {
                self.general.extend(run.iter().map(|record| (rank, Some(*record))));
                continue;
            };
            let held = self.held.entry(number).or_default();
            let before = held.len();
            run.iter().try_for_each(|record| spill::encode(record, held))?;
            self.held_bytes += held.len() - before + if before == 0 { STEP_BYTES } else { 0 };
            self.rows += run.len();
            self.rank_steps += run.iter().filter(|record| matches!(record.fact, Fact::Step(_))).count();
            self.is_timed |= run.iter().any(|record| matches!(record.fact, Fact::Step(times) if times.start.is_some()));
        }
        Ok(())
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

    /// About how many rows this many of its steps have.
    pub(super) fn rows_in(&self, steps: usize) -> usize {
        self.rows.min(self.rows / (self.steps_on_disk.len() + self.held.len()).max(1) * steps)
    }

    /// Whether a step has the same number on all ranks. Inferred steps get that only once they are all loaded.
    pub(crate) fn has_recorded_steps(&self) -> bool {
        let has = |source| {
            let mut facts = self.general.iter().filter_map(|(_, record)| record.map(|record| record.fact));
            facts.any(|fact| matches!(fact, Fact::Rank(rank) if rank.step_source == Some(source)))
        };
        has(StepSource::Recorded) && !has(StepSource::Repeats)
    }

    /// The rows of these steps. The ranges are in order.
    pub(super) fn rows(&self, ranges: &[RangeInclusive<i64>], spill: &mut Spill) -> Result<JobRows> {
        let mut rows = JobRows::new();
        for (rank, record) in &self.general {
            let rank = rows.entry(*rank).or_default();
            record.iter().for_each(|record| rank.add(record));
        }
        let mut add = |record: Record| {
            if ranges.iter().any(|range| record.step.is_some_and(|step| range.contains(&step))) {
                rows.entry(record.rank).or_default().add(&record);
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
