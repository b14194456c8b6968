//! Digests a long rank without a timeline, such as a log's, a few thousand steps at a time.
//!
//! Its steps do not bear on each other, but for the pause between two, so the rows are those of the whole rank.

use std::ops::RangeInclusive;

use lagline_core::Result;

use super::digest::digest;
use super::parked::Parked;
use super::prepare;
use super::row::{ActivityRow, Depth};
use super::span::{NONE, RankEvents};
use crate::names::Names;
use crate::spill::Spill;

pub(super) struct Parts {
    identity: ActivityRow,
    /// What is known of the rank besides its spans.
    rank: RankEvents,
    parked: Parked,
    depth: Depth,
    /// The steps of the parts that are left, the next one last.
    left: Vec<RangeInclusive<i64>>,
}

impl Parts {
    /// Takes a rank whose spans are all parked, unless it has to be digested whole.
    pub(super) fn of(
        rank: &mut RankEvents,
        parked: &mut Parked,
        identity: ActivityRow,
        names: &Names,
        spill: &mut Spill,
    ) -> Result<Option<Self>> {
        let left = parked.parts();
        // Steps without numbers are counted from the first.
        if !parked.numbers_steps() {
            return Ok(None);
        }
        let (mut depth, mut contents, mut timed) = (Depth::Steps, 0, 0);
        for steps in &left {
            let mut part = parked.read(steps, spill)?;
            depth = prepare::settle_depth(&mut part, names, depth);
            contents += part.contents().count();
            timed += part.contents().filter(|span| span.start != NONE).count();
        }
        let is_timed = depth != Depth::Steps && prepare::is_timed(timed, contents);
        Ok((!is_timed).then(|| {
            let (rank, parked) = (std::mem::take(rank), std::mem::take(parked));
            Self { identity, rank, parked, depth, left: left.into_iter().rev().collect() }
        }))
    }

    /// Appends the rows of the next part. Returns whether that was the last.
    pub(super) fn write(&mut self, names: &Names, spill: &mut Spill, rows: &mut Vec<ActivityRow>) -> Result<bool> {
        if let Some(own) = self.left.pop() {
            let RankEvents { steps, tallies, spans, exchanges, .. } =
                self.parked.read(&(own.start().saturating_sub(1)..=*own.end()), spill)?;
            (self.rank.steps, self.rank.tallies, self.rank.spans, self.rank.exchanges) =
                (steps, tallies, spans, exchanges);
            self.rank.contents_mut().for_each(|span| (span.start, span.launch) = (NONE, NONE));
            let mut written = Vec::new();
            let mut unwritten = digest(&mut self.rank, None, self.depth, &self.identity, names, &mut written).unwritten;
            unwritten.write(usize::MAX, names, &mut written);
            let is_own = |row: &ActivityRow| row.step.map_or(*own.start() == NONE, |step| own.contains(&step));
            rows.extend(written.into_iter().filter(is_own));
        }
        if self.left.is_empty() {
            self.rank.progress.write(&self.identity, names, rows);
        }
        Ok(self.left.is_empty())
    }
}
