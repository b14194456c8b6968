//! Reduces a long rank without a timeline, such as a log's, a few thousand steps at a time.
//!
//! Its steps do not bear on each other, but for the pause between two, so the rows are those of the whole rank.

use std::ops::RangeInclusive;

use lagline_core::Result;

use super::prepare;
use super::reduce::{Reducing, reduce};
use super::row::{ActivityRow, Depth};
use super::span::{NONE, RankEvents};
use super::spill_buffer::SpillBuffer;
use crate::names::Names;
use crate::spill::Spill;
use crate::thresholds::model::Reduction;

pub(super) struct Chunks {
    identity: ActivityRow,
    /// What is known of the rank besides its spans.
    rank: RankEvents,
    spilled: SpillBuffer,
    depth: Depth,
    /// The steps of the chunks that are left, the next one last.
    left: Vec<RangeInclusive<i64>>,
}

impl Chunks {
    /// Takes a rank whose spans are all spilled, unless it has to be reduced whole.
    pub(super) fn of(
        rank: &mut RankEvents,
        spilled: &mut SpillBuffer,
        identity: ActivityRow,
        names: &Names,
        limits: &Reduction,
        spill: &mut Spill,
    ) -> Result<Option<Self>> {
        let left = spilled.chunks();
        // Steps without numbers are counted from the first.
        if !spilled.numbers_steps() {
            return Ok(None);
        }
        let (mut depth, mut contents, mut timed) = (Depth::Steps, 0, 0);
        for steps in &left {
            let mut chunk = RankEvents::default();
            spilled.read(steps, &mut chunk, spill)?;
            depth = prepare::settle_depth(&mut chunk, names, limits, depth);
            contents += chunk.contents().count();
            timed += chunk.contents().filter(|span| span.start != NONE).count();
        }
        let is_timed = depth != Depth::Steps && prepare::is_timed(timed, contents, limits);
        Ok((!is_timed).then(|| {
            let (rank, spilled) = (std::mem::take(rank), std::mem::take(spilled));
            Self { identity, rank, spilled, depth, left: left.into_iter().rev().collect() }
        }))
    }

    /// Appends the rows of the next chunk. Returns whether that was the last.
    pub(super) fn write(
        &mut self,
        names: &Names,
        limits: &Reduction,
        spill: &mut Spill,
        rows: &mut Vec<ActivityRow>,
    ) -> Result<bool> {
        if let Some(own) = self.left.pop() {
            (self.rank.steps, self.rank.tallies, self.rank.spans, self.rank.exchanges) = Default::default();
            self.spilled.read(&(own.start().saturating_sub(1)..=*own.end()), &mut self.rank, spill)?;
            self.rank.contents_mut().for_each(|span| (span.start, span.launch) = (NONE, NONE));
            let mut written = Vec::new();
            let mut rank =
                Reducing { events: &mut self.rank, identity: &self.identity, names, limits, rows: &mut written };
            reduce(&mut rank, None, self.depth).pending.write(usize::MAX, names, &mut written);
            let is_own = |row: &ActivityRow| row.step.map_or(*own.start() == NONE, |step| own.contains(&step));
            rows.extend(written.into_iter().filter(is_own));
        }
        if self.left.is_empty() {
            self.rank.progress.write(&self.identity, names, rows);
        }
        Ok(self.left.is_empty())
    }
}
