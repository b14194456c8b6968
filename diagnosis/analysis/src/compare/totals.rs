//! The sum of a section whose rows add up.

use super::key::Section;
use super::noise::{Estimate, Sample, Threshold};
use super::series::Pair;
use super::side::Side;
use super::{Group, Total, pace};

#[derive(Default)]
pub(super) struct Sum {
    pub(super) times: [f64; 2],
    by_block: [Vec<f64>; 2],
    parts: [Vec<Estimate>; 2],
}

impl Sum {
    pub(super) fn add(&mut self, pair: &Pair) {
        for (side, time) in pair.times().into_iter().enumerate() {
            self.times[side] += time;
            self.parts[side].push(pair.samples[side].mean);
            let (sums, times) = (&mut self.by_block[side], pair.series[side].times());
            sums.resize(times.len(), 0.0);
            sums.iter_mut().zip(times).filter(|(_, time)| time.is_finite()).for_each(|(sum, time)| *sum += time);
        }
    }

    /// `None` unless both sides have some.
    pub(super) fn total(&self, (group, clock): Section, sides: &[Side<'_>; 2], step_ns: f64) -> Option<Total> {
        let [before_ns, after_ns] = self.times;
        if before_ns == 0.0 || after_ns == 0.0 {
            return None;
        }
        let scale = if group == Group::Work { before_ns } else { before_ns.max(step_ns) };
        let bar = Threshold { chance: pace::CHANCE, least_ns: pace::MIN_CHANGE * scale };
        let (found, blocks) = if sides.iter().all(|side| side.is_stepped) {
            let samples = self.by_block.each_ref().map(|sums| Sample::new(sums.iter().map(|&sum| (sum, 1.0))));
            (bar.change(&samples), samples[0].blocks.min(samples[1].blocks))
        } else {
            let estimates = self.parts.each_ref().map(|parts| Estimate::of_sum(parts));
            (bar.difference(estimates), estimates[0].count.min(estimates[1].count) as usize)
        };
        let change_ns = after_ns - before_ns;
        let verdict = bar.verdict(found.filter(|change| change * change_ns > 0.0), change_ns, blocks);
        Some(Total { group, clock: clock.0.as_str(), before_ns, after_ns, change_ns, verdict })
    }
}
