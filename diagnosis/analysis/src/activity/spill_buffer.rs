//! A rank's events on disk, while they wait for the rank to be whole.

use std::collections::BTreeSet;
use std::mem::take;
use std::ops::{Range, RangeInclusive};

use lagline_core::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::span::{NONE, RankEvents};
use crate::spill::{self, Spill};

/// A chunk has about this many blocks.
const CHUNK_BLOCKS: usize = 4;

#[derive(Default)]
pub(super) struct SpillBuffer {
    blocks: Vec<Block>,
    /// How many events there are, and how many of those besides the steps have a start.
    len: usize,
    timed: usize,
}

struct Block {
    list: List,
    /// The lowest and the highest step number in it.
    steps: RangeInclusive<i64>,
    place: Range<u64>,
}

#[derive(Clone, Copy, PartialEq)]
enum List {
    Steps,
    Spans,
    Exchanges,
    Tallies,
}

impl SpillBuffer {
    /// How many events it has, together with those that are not spilled.
    pub(super) fn len_with(&self, events: &RankEvents) -> usize {
        self.len + events.len()
    }

    /// Whether most of those are steps or have no start, as in a log.
    pub(super) fn may_be_untimed(&self, events: &RankEvents) -> bool {
        2 * (self.timed + count_timed(events)) < self.len_with(events)
    }

    /// Moves the events to disk, in blocks of `block_len`.
    pub(super) fn add(&mut self, events: &mut RankEvents, block_len: usize, spill: &mut Spill) -> Result<()> {
        // The fewer steps a block spans, the fewer chunks have to read it. The order within a step stays.
        if self.may_be_untimed(events) {
            [&mut events.steps, &mut events.spans].into_iter().for_each(|spans| spans.sort_by_key(|span| span.step));
            events.exchanges.sort_by_key(|exchange| exchange.span.step);
            events.tallies.sort_by_key(|(step, ..)| *step);
        }
        (self.len, self.timed) = (self.len + events.len(), self.timed + count_timed(events));
        self.put(List::Steps, take(&mut events.steps), |span| span.step, block_len, spill)?;
        self.put(List::Spans, take(&mut events.spans), |span| span.step, block_len, spill)?;
        self.put(List::Exchanges, take(&mut events.exchanges), |it| it.span.step, block_len, spill)?;
        self.put(List::Tallies, take(&mut events.tallies), |tally| tally.0, block_len, spill)
    }

    fn put<T: Serialize>(
        &mut self,
        list: List,
        items: Vec<T>,
        step: fn(&T) -> i64,
        block_len: usize,
        spill: &mut Spill,
    ) -> Result<()> {
        for block in items.chunks(block_len) {
            let (mut bytes, mut low, mut high) = (Vec::new(), i64::MAX, i64::MIN);
            for item in block {
                (low, high) = (low.min(step(item)), high.max(step(item)));
                spill::encode(item, &mut bytes)?;
            }
            self.blocks.push(Block { list, steps: low..=high, place: spill.put(&bytes)? });
        }
        Ok(())
    }

    /// Copies the events of these steps into `events`, before those that it has.
    pub(super) fn read(&self, steps: &RangeInclusive<i64>, events: &mut RankEvents, spill: &mut Spill) -> Result<()> {
        self.get(List::Steps, &mut events.steps, |span| span.step, steps, spill)?;
        self.get(List::Spans, &mut events.spans, |span| span.step, steps, spill)?;
        self.get(List::Exchanges, &mut events.exchanges, |it| it.span.step, steps, spill)?;
        self.get(List::Tallies, &mut events.tallies, |tally| tally.0, steps, spill)
    }

    fn get<T: DeserializeOwned>(
        &self,
        list: List,
        items: &mut Vec<T>,
        step: fn(&T) -> i64,
        steps: &RangeInclusive<i64>,
        spill: &mut Spill,
    ) -> Result<()> {
        let later = items.len();
        let is_wanted =
            |it: &&Block| it.list == list && it.steps.start() <= steps.end() && steps.start() <= it.steps.end();
        for block in self.blocks.iter().filter(is_wanted) {
            spill::decode(&spill.get(&block.place)?, |item: T| {
                items.extend(steps.contains(&step(&item)).then_some(item))
            })?;
        }
        items.rotate_left(later);
        Ok(())
    }

    /// Whether some steps have numbers, or else, if there are no steps, some other events.
    pub(super) fn numbers_steps(&self) -> bool {
        self.marks().any(|block| *block.steps.end() != NONE)
    }

    /// Ranges of step numbers, in order, that cover all events. Each has a step, as a block's first one is known.
    pub(super) fn chunks(&self) -> Vec<RangeInclusive<i64>> {
        let first = |block: &Block| *block.steps.start();
        let marked = BTreeSet::from_iter(self.marks().map(first).filter(|step| *step != NONE));
        let next_marked = |step: &i64| marked.range(step..).find(|next| Some(*next) != marked.first()).copied();
        let (mut all, mut starts) = (Vec::from_iter(self.blocks.iter().map(first)), vec![NONE]);
        all.sort_unstable();
        starts.extend(all.iter().step_by(CHUNK_BLOCKS).skip(1).filter_map(next_marked));
        starts.dedup();
        let ends = starts.iter().skip(1).map(|next| next - 1).chain([i64::MAX]);
        std::iter::zip(&starts, ends).map(|(start, end)| *start..=end).collect()
    }

    /// The blocks that say which steps there are.
    fn marks(&self) -> impl Iterator<Item = &Block> {
        let has_steps = self.blocks.iter().any(|block| block.list == List::Steps);
        self.blocks.iter().filter(move |block| block.list == List::Steps || !has_steps)
    }
}

fn count_timed(events: &RankEvents) -> usize {
    events.contents().filter(|span| span.start != NONE).count()
}
