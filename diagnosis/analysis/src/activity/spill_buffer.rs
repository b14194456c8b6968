//! A rank's events on disk, while they wait for the rank to be whole.

use std::collections::BTreeSet;
use std::mem::take;
use std::ops::{Range, RangeInclusive};

use lagline_core::Result;
use lagline_core::events::{Clock, Kind};
use serde::{Deserialize, Serialize};

use super::span::{Exchange, NONE, Overlap, RankEvents, Span, present};
use super::tallies;
use crate::names::Name;
use crate::spill::{self, Spill};

const CLOCKS: [Option<Clock>; 3] = [None, Some(Clock::Host), Some(Clock::Device)];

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

#[derive(Serialize, Deserialize)]
struct Packed {
    /// Start, launch and step.
    moments: [Option<i64>; 3],
    duration: i64,
    stream: i32,
    microbatch: i32,
    name: Name,
    kind: usize,
    clock: usize,
    /// The communicator; and the sequence number, the peer and the bytes.
    exchange: Option<(Option<Name>, [Option<i64>; 3])>,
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
        let span = |span: Span| (span.step, Packed::new(span));
        let exchange = |Exchange { span, comm, seq, peer, bytes, .. }| {
            (span.step, Packed { exchange: Some((comm, [seq, peer, bytes])), ..Packed::new(span) })
        };
        let tally = |(step, key, count)| (step, (step, tallies::KEYS.iter().position(|known| *known == key), count));
        self.put(List::Steps, take(&mut events.steps).into_iter().map(span), block_len, spill)?;
        self.put(List::Spans, take(&mut events.spans).into_iter().map(span), block_len, spill)?;
        self.put(List::Exchanges, take(&mut events.exchanges).into_iter().map(exchange), block_len, spill)?;
        self.put(List::Tallies, take(&mut events.tallies).into_iter().map(tally), block_len, spill)
    }

    fn put(
        &mut self,
        list: List,
        mut items: impl ExactSizeIterator<Item = (i64, impl Serialize)>,
        block_len: usize,
        spill: &mut Spill,
    ) -> Result<()> {
        while items.len() > 0 {
            let (mut bytes, mut low, mut high) = (Vec::new(), i64::MAX, i64::MIN);
            for (step, item) in items.by_ref().take(block_len) {
                (low, high) = (low.min(step), high.max(step));
                spill::encode(&item, &mut bytes)?;
            }
            self.blocks.push(Block { list, steps: low..=high, place: spill.put(&bytes)? });
        }
        Ok(())
    }

    /// Puts them back, before those that have come since.
    pub(super) fn restore(&mut self, events: &mut RankEvents, spill: &mut Spill) -> Result<()> {
        if self.blocks.is_empty() {
            return Ok(());
        }
        let RankEvents { mut steps, mut tallies, mut spans, mut exchanges, .. } =
            take(self).read(&(NONE..=i64::MAX), spill)?;
        steps.append(&mut events.steps);
        tallies.append(&mut events.tallies);
        spans.append(&mut events.spans);
        exchanges.append(&mut events.exchanges);
        (events.steps, events.tallies, events.spans, events.exchanges) = (steps, tallies, spans, exchanges);
        Ok(())
    }

    /// A copy of the events of these steps.
    pub(super) fn read(&self, steps: &RangeInclusive<i64>, spill: &mut Spill) -> Result<RankEvents> {
        let mut events = RankEvents::default();
        for block in self.blocks.iter().filter(|it| it.steps.start() <= steps.end() && steps.start() <= it.steps.end())
        {
            let bytes = spill.get(&block.place)?;
            if block.list == List::Tallies {
                spill::decode(&bytes, |(step, key, count): (i64, Option<usize>, i64)| {
                    events
                        .tallies
                        .extend(key.filter(|_| steps.contains(&step)).map(|key| (step, tallies::KEYS[key], count)));
                })?;
                continue;
            }
            spill::decode(&bytes, |packed: Packed| match (packed.span(), packed.exchange) {
                (span, _) if !steps.contains(&span.step) => {}
                (span, Some((comm, [seq, peer, bytes]))) => {
                    events.exchanges.push(Exchange { span, comm, seq, peer, bytes, overlap: Overlap::Blocks });
                }
                (span, None) if block.list == List::Steps => events.steps.push(span),
                (span, None) => events.spans.push(span),
            })?;
        }
        Ok(events)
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

impl Packed {
    fn new(span: Span) -> Self {
        let Span { start, duration, launch, step, stream, microbatch, name, kind, clock } = span;
        let kind = Kind::ALL.iter().position(|known| *known == kind).unwrap_or(0);
        let clock = CLOCKS.iter().position(|known| *known == clock).unwrap_or(0);
        Self {
            moments: [start, launch, step].map(present),
            duration,
            stream,
            microbatch,
            name,
            kind,
            clock,
            exchange: None,
        }
    }

    fn span(&self) -> Span {
        let Self { moments, duration, stream, microbatch, name, kind, clock, .. } = *self;
        let [start, launch, step] = moments.map(|moment| moment.unwrap_or(NONE));
        Span { start, duration, launch, step, stream, microbatch, name, kind: Kind::ALL[kind], clock: CLOCKS[clock] }
    }
}
