//! The time of a step, before and after.

use super::blocks::MAX_BLOCKS;
use super::durations::Point;
use super::key::Key;
use super::noise::{Sample, Threshold};
use super::series::Series;
use super::side::Side;
use super::{StepChange, StepTimes};
use crate::stats;

pub(super) const CHANCE: f64 = 0.005;
pub(super) const MIN_CHANGE: f64 = 0.02;

pub(super) fn are_on_one_clock([before, after]: &[Side<'_>; 2]) -> bool {
    before.step_clock.zip(after.step_clock).is_none_or(|(before, after)| before == after)
}

/// `None` unless both sides can tell. Without steps, the calls of `marker` show where each repeat begins.
pub(super) fn change(sides: &[Side<'_>; 2], marker: Option<&Key>) -> Option<StepChange> {
    let times = sides.each_ref().map(|side| match marker {
        Some(marker) if side.step_times.is_empty() => between_calls(side, marker),
        _ => side.step_times.clone(),
    });
    if times.iter().any(Vec::is_empty) || !are_on_one_clock(sides) {
        return None;
    }
    let [before, after] = times.each_ref().map(|times| StepTimes {
        count: times.len(),
        median_ns: stats::median(times.iter().copied()),
        mean_ns: stats::mean(times.iter().copied()),
    });
    let bar = Threshold { chance: CHANCE / 2.0, least_ns: MIN_CHANGE * before.median_ns };
    let test = |summary: fn(&[f64]) -> f64| {
        bar.change(&times.each_ref().map(|times| {
            let blocks = times.chunks(times.len().div_ceil(MAX_BLOCKS));
            Sample::new(blocks.map(|block| (summary(block) * block.len() as f64, block.len() as f64)))
        }))
    };
    let found = test(|block| stats::median(block.to_vec())).or_else(|| test(|block| stats::mean(block.to_vec())));

    // Compare the medians, unless the steps are too uneven for that, or only some of them changed.
    let of_median = after.median_ns - before.median_ns;
    let is_uneven = |times: &Vec<f64>| {
        let quartile = |share| stats::quantile(times.iter().copied(), share);
        times.len() >= 8 && quartile(0.75) > 2.0 * quartile(0.25)
    };
    let is_missed = found.is_some_and(|change| of_median * change.signum() <= bar.least_ns);
    let is_of_means = is_missed || times.iter().any(is_uneven);
    let [from, to] = [&before, &after].map(|side| if is_of_means { side.mean_ns } else { side.median_ns });
    let found = found.filter(|change| change * (to - from) > 0.0);

    let points = times.each_ref().map(|times| times.iter().map(|&ns| (ns, 1.0)).collect::<Vec<Point>>());
    Some(StepChange {
        verdict: bar.verdict(found, to - from, before.count.min(after.count)),
        w1_ns: stats::weighted_w1(&points[0], &points[1]).unwrap_or_default(),
        change_ns: to - from,
        ratio: (from > 0.0).then(|| to / from),
        is_of_means,
        before,
        after,
    })
}

fn between_calls(side: &Side<'_>, marker: &Key) -> Vec<f64> {
    let calls = Series::new(side, marker, None).calls_per_unit();
    let stride = calls.round().max(1.0);
    // Where the marker is not called a whole number of times, a stride is not quite one unit.
    let scale = if (calls / stride - 1.0).abs() > 0.15 { calls / stride } else { 1.0 };
    let starts = side.entries.get(marker).map(|entry| entry.starts()).unwrap_or_default();
    let starts: Vec<i64> = starts.into_iter().step_by(stride as usize).collect();
    starts.windows(2).map(|pair| scale * pair[1].abs_diff(pair[0]) as f64).collect()
}
