//! Reduces a long rank without a timeline, such as a log's, a few thousand steps at a time.
//!
//! Its steps do not bear on each other, but for the pause between two, so the rows are those of the whole rank.

use std::ops::RangeInclusive;

use lagline_core::Result;

use super::pending::PendingRows;
use super::reduce::{Reducing, reduce};
use super::row::{ActivityRow, Depth};
use super::span::{NONE, RankEvents};
use super::spill_buffer::SpillBuffer;
use super::{BATCH_ROWS, prepare};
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
    /// What is left of the current one.
    pending: Option<PendingRows>,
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
            Self { identity, rank, spilled, depth, left: left.into_iter().rev().collect(), pending: None }
        }))
    }

    /// Appends the next rows. Returns whether they were the last.
    pub(super) fn write(
        &mut self,
        names: &Names,
        limits: &Reduction,
        spill: &mut Spill,
        rows: &mut Vec<ActivityRow>,
    ) -> Result<bool> {
        if let Some(own) = self.left.pop_if(|_| self.pending.is_none()) {
            (self.rank.steps, self.rank.tallies, self.rank.spans, self.rank.exchanges) = Default::default();
            self.spilled.read(&(own.start().saturating_sub(1)..=*own.end()), &mut self.rank, spill)?;
            self.rank.contents_mut().for_each(|span| (span.start, span.launch) = (NONE, NONE));
            let (events, identity, first_row) = (&mut self.rank, &self.identity, rows.len());
            let mut pending = reduce(&mut Reducing { events, identity, names, limits, rows }, None, self.depth).pending;
            pending.retain(&own);
            // The rows without a step come with the first chunk.
            if *own.start() != NONE {
                rows.truncate(first_row);
                pending.last_rows.clear();
            }
            self.pending = Some(pending);
        }
        self.pending.take_if(|pending| pending.write(BATCH_ROWS, names, rows));
        let is_done = self.left.is_empty() && self.pending.is_none();
        if is_done {
            self.rank.progress.write(&self.identity, names, rows);
        }
        Ok(is_done)
    }
}
