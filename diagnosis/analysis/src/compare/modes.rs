//! One kernel often runs on a few sizes of input. Without steps, a block holds a chance mix of those sizes,
//! which would pass for noise. So each call is weighed against the usual time of its own size.

use std::iter::zip;

use super::durations::Point;
use super::key::Key;
use super::noise::Sample;
use super::side::Side;
use crate::stats;

/// Sorted durations that are this far apart are of two sizes.
const GAP: f64 = 1.15;
const MIN_CALLS: f64 = 3.0;

struct Mode {
    range: (f64, f64),
    calls: f64,
    time: f64,
}

/// Samples of the time of `calls` calls; `None` unless both sides have the same mix of several sizes.
pub(super) fn samples(sides: &[Side<'_>; 2], key: &Key, calls: [f64; 2]) -> Option<[Sample; 2]> {
    let blocks: [Vec<Vec<Point>>; 2] =
        sides.each_ref().map(|side| side.cells(key).map(|(_, cell)| cell.durations.points(cell.all.time)).collect());
    let modes = [modes(blocks[0].concat())?, modes(blocks[1].concat())?];
    let counts = modes.each_ref().map(|modes| stats::sum(modes.iter().map(|mode| mode.calls)));
    let are_alike = |(a, b): (&Mode, &Mode)| (a.calls / counts[0] / (b.calls / counts[1])).ln().abs() < 0.25;
    if modes[0].len() != modes[1].len() || !zip(&modes[0], &modes[1]).all(are_alike) {
        return None;
    }
    let mean = stats::sum(modes[0].iter().map(|mode| mode.time)) / counts[0];
    Some([0, 1].map(|side| {
        let weighed = |&(ns, count): &Point| {
            let place = modes[side].iter().position(|mode| (mode.range.0..=mode.range.1).contains(&ns))?;
            let usual = modes[0][place].time / modes[0][place].calls;
            Some((calls[side] * mean * ns * count, usual * count))
        };
        let sum =
            |points: &Vec<Point>| points.iter().filter_map(weighed).fold((0.0, 0.0), |a, b| (a.0 + b.0, a.1 + b.1));
        Sample::new(blocks[side].iter().map(sum))
    }))
}

/// `None` if there is only one size, or if outliers hold much of the time.
fn modes(mut points: Vec<Point>) -> Option<Vec<Mode>> {
    points.sort_by(|a, b| a.0.total_cmp(&b.0));
    let time = |points: &[Point]| stats::sum(points.iter().map(|(ns, count)| ns * count));
    let mode = |run: &[Point]| Mode {
        range: (run[0].0, run[run.len() - 1].0),
        calls: stats::sum(run.iter().map(|point| point.1)),
        time: time(run),
    };
    let runs = points.chunk_by(|a, b| b.0 <= GAP * a.0).map(mode);
    let modes: Vec<Mode> = runs.filter(|mode| mode.calls >= MIN_CALLS).collect();
    (modes.len() > 1 && stats::sum(modes.iter().map(|mode| mode.time)) >= 0.9 * time(&points)).then_some(modes)
}
