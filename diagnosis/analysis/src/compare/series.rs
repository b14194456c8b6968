//! One name on one side, block by block, and the comparison of two such series.

use std::iter::zip;

use super::blocks::Tally;
use super::durations::Point;
use super::key::Key;
use super::noise::{Estimate, Sample, Threshold};
use super::side::Side;
use super::{Group, modes};
use crate::stats;

pub(super) struct Series {
    blocks: Vec<Tally>,
    /// The units of work in each block, over all the ranks that count.
    units: Vec<f64>,
    pub(super) all: Tally,
}

impl Series {
    /// Of these ranks, or of all.
    pub(super) fn new(side: &Side<'_>, key: &Key, ranks: Option<&[i64]>) -> Self {
        let (mut blocks, mut all, mut is_ranked) = (vec![Tally::default(); side.blocks.len()], Tally::default(), false);
        for (place, cell) in side.cells(key) {
            let of_rank = |rank: &i64| cell.by_rank.get(&Some(*rank)).copied();
            match ranks {
                Some(ranks) => ranks.iter().filter_map(of_rank).for_each(|tally| blocks[place].add(tally)),
                None => blocks[place] = cell.all,
            }
            all.add(blocks[place]);
            is_ranked |= cell.by_rank.keys().any(Option::is_some);
        }
        // A log can time a phase on each rank, and another for the job as a whole.
        let is_ranked = is_ranked || (all.calls == 0.0 && side.rank_steps.keys().any(Option::is_some));
        let steps = |place: usize| match ranks {
            Some(ranks) => stats::sum(ranks.iter().filter_map(|rank| Some(side.rank_steps.get(&Some(*rank))?[place]))),
            None => side.all_steps[usize::from(is_ranked)][place],
        };
        Self { units: (0..blocks.len()).map(|place| side.repeats * steps(place)).collect(), blocks, all }
    }

    pub(super) fn calls_per_unit(&self) -> f64 {
        if self.all.calls > 0.0 { self.all.calls / self.units() } else { 0.0 }
    }

    pub(super) fn mean(&self) -> Option<f64> {
        (self.all.calls > 0.0).then(|| self.all.time / self.all.calls)
    }

    /// The time in one unit of work, block by block.
    pub(super) fn times(&self) -> Vec<f64> {
        zip(&self.blocks, &self.units).map(|(block, units)| block.time / units).collect()
    }

    fn units(&self) -> f64 {
        stats::sum(self.units.iter().copied())
    }
}

/// A name's calls and time in one unit of work on one rank, before and after.
pub(super) struct Pair {
    pub(super) series: [Series; 2],
    pub(super) calls: [f64; 2],
    /// The numbers of calls that the test uses.
    tested_calls: [f64; 2],
    pub(super) samples: [Sample; 2],
}

impl Pair {
    pub(super) fn new(sides: &[Side<'_>; 2], key: &Key, ranks: Option<&[i64]>) -> Self {
        let series = sides.each_ref().map(|side| Series::new(side, key, ranks));
        let mut calls = series.each_ref().map(Series::calls_per_unit);
        if sides.iter().all(|side| side.is_stepped) {
            let samples = series.each_ref().map(|series| {
                Sample::new(zip(&series.blocks, &series.units).map(|(block, units)| (block.time, *units)))
            });
            return Self { series, calls, tested_calls: calls, samples };
        }
        // Without steps a block has no fixed amount of work, so the samples are of the time of one call.
        let cut = stats::sum(sides.iter().filter(|side| side.repeats > 1.0).map(|side| side.repeats.recip()));
        let gap = (calls[1] - calls[0]).abs();
        if gap <= cut.min(0.25) * calls[0].min(calls[1]) {
            calls = [calls[usize::from(sides[1].is_stepped)]; 2];
        }
        let units = series[0].units().min(series[1].units());
        let is_chance = gap * units < 3.0 * (1.0 + (calls[0].min(calls[1]) * units).sqrt());
        let tested_calls = if is_chance { [calls[0].min(calls[1]); 2] } else { calls };
        let has_shapes = ranks.is_none() && key.group() == Group::Work;
        let by_shape = has_shapes.then(|| modes::samples(sides, key, tested_calls)).flatten();
        let plain = |side: usize| match series[side].mean() {
            Some(_) => Sample::new(series[side].blocks.iter().map(|it| (tested_calls[side] * it.time, it.calls))),
            None => Sample::nothing(),
        };
        let samples = by_shape.unwrap_or_else(|| [0, 1].map(plain));
        Self { series, calls, tested_calls, samples }
    }

    pub(super) fn times(&self) -> [f64; 2] {
        [0, 1].map(|side| self.calls[side] * self.series[side].mean().unwrap_or(0.0))
    }

    /// The change, if it is beyond noise in the direction in which the time went.
    pub(super) fn beyond_noise(&self, bar: Threshold) -> Option<f64> {
        let [before, after] = self.times();
        bar.change(&self.samples).filter(|change| change * (after - before) > 0.0)
    }

    /// The same, from the spread of single calls. They are not independent, so the test is stricter.
    pub(super) fn beyond_noise_of_calls(&self, points: [&[Point]; 2], bar: Threshold) -> Option<f64> {
        let estimates = [0, 1].map(|side| Estimate::of_calls(points[side], self.tested_calls[side]));
        let between_blocks = stats::sum(self.samples.iter().map(|sample| sample.mean.variance)).sqrt();
        bar.difference(estimates).filter(|change| change.abs() > 4.0 * between_blocks)
    }
}
