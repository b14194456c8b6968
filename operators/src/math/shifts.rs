//! Finds the lasting shifts in the level of a series, one point at a time.

use std::ops::Range;

use super::median;
use super::sum::Moments;

/// A level has at least this many points, and at most this standard deviation relative to its mean.
const MIN_POINTS: usize = 5;
const MAX_VARIATION: f64 = 0.35;
/// A point this many times above or below all levels around it is a spike.
const SPIKE_RATIO: f64 = 1.5;
/// A cut has to be worth this many standard deviations of the noise.
const CUT_SIGMAS: f64 = 5.0;
/// The most points that are kept, how many must follow a shift before it is reported, and how often to look.
const HISTORY: usize = 256;
const CONFIRMATION: usize = 48;
const LOOK_EVERY: usize = 16;

pub(crate) struct Shift<P> {
    pub(crate) onset: P,
    pub(crate) mean_before: f64,
    pub(crate) mean_after: f64,
}

/// The points since the last shift, each with a position of type `P`.
pub(crate) struct Shifts<P> {
    positions: Vec<P>,
    values: Vec<f64>,
    unseen: usize,
}

impl<P> Default for Shifts<P> {
    fn default() -> Self {
        Self { positions: Vec::new(), values: Vec::new(), unseen: 0 }
    }
}

impl<P: Clone> Shifts<P> {
    /// Takes the next point, and returns the shifts that are now certain.
    pub(crate) fn push(&mut self, position: P, value: f64, ratio: f64) -> Vec<Shift<P>> {
        // A ratio of levels means nothing at or below zero.
        if value > 0.0 {
            self.positions.push(position);
            self.values.push(value);
            self.unseen += 1;
        }
        if self.unseen < LOOK_EVERY {
            return Vec::new();
        }
        self.unseen = 0;
        let shifts = self.take_shifts(ratio, CONFIRMATION);
        self.forget(self.values.len().saturating_sub(HISTORY - LOOK_EVERY));
        shifts
    }

    pub(crate) fn finish(mut self, ratio: f64) -> Vec<Shift<P>> {
        self.take_shifts(ratio, 0)
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        self.values.capacity() * (size_of::<f64>() + size_of::<P>())
    }

    fn take_shifts(&mut self, ratio: f64, confirmation: usize) -> Vec<Shift<P>> {
        let (mut shifts, mut reported) = (Vec::new(), 0);
        for pair in levels(&self.values, ratio).windows(2) {
            let onset = onset(&self.values, &pair[0], &pair[1]);
            if self.values.len() - onset < confirmation {
                break;
            }
            let (mean_before, mean_after) = (pair[0].moments.mean, pair[1].moments.mean);
            shifts.push(Shift { onset: self.positions[onset].clone(), mean_before, mean_after });
            reported = onset;
        }
        self.forget(reported);
        shifts
    }

    fn forget(&mut self, count: usize) {
        self.positions.drain(..count);
        self.values.drain(..count);
    }
}

struct Level {
    indices: Vec<usize>,
    moments: Moments,
}

impl Level {
    fn new(values: &[f64], indices: Vec<usize>) -> Self {
        Self { moments: Moments::of(indices.iter().map(|&index| (values[index], 1.0))), indices }
    }

    fn is_steady(&self) -> bool {
        self.indices.len() >= MIN_POINTS && self.moments.deviation() <= MAX_VARIATION * self.moments.mean
    }

    fn ratio_to(&self, other: &Self) -> f64 {
        (self.moments.mean / other.moments.mean).max(other.moments.mean / self.moments.mean)
    }
}

/// The steady stretches, each at least `ratio` from the next. Spikes and short bursts belong to none.
fn levels(values: &[f64], ratio: f64) -> Vec<Level> {
    let (min, max) = extremes(values.iter().copied());
    if values.len() < 2 * MIN_POINTS || max < min * ratio {
        return Vec::new();
    }
    let calm: Vec<usize> = (0..values.len()).filter(|&index| !is_spike(values, index)).collect();
    let logs: Vec<f64> = calm.iter().map(|&index| values[index].ln()).collect();
    // The floor keeps a series without noise from being cut at every wiggle.
    let noise = noise(&logs).max(ratio.ln() / 10.0);
    let stretches = segments(&logs, (CUT_SIGMAS * noise).powi(2));
    // A level that is noisier than the rest of the series is cut into scraps, which together may be steady.
    let joined =
        stretches.chunk_by(|a, b| a.len().max(b.len()) < MIN_POINTS).map(|run| run[0].start..run[run.len() - 1].end);
    let mut levels: Vec<Level> =
        joined.map(|range| Level::new(values, calm[range].to_vec())).filter(Level::is_steady).collect();

    let gap = |levels: &[Level], next: usize| levels[next - 1].ratio_to(&levels[next]);
    while let Some(next) = (1..levels.len()).min_by(|&a, &b| gap(&levels, a).total_cmp(&gap(&levels, b)))
        && gap(&levels, next) < ratio
    {
        let later = levels.remove(next);
        levels[next - 1] = Level::new(values, [&levels[next - 1].indices[..], &later.indices].concat());
    }
    levels
}

fn extremes(values: impl Iterator<Item = f64>) -> (f64, f64) {
    values.fold((f64::INFINITY, f64::NEG_INFINITY), |(min, max), value| (min.min(value), max.max(value)))
}

/// Whether a point is far from the medians before it, around it and after it. One at the edge of a level is not.
fn is_spike(values: &[f64], index: usize) -> bool {
    let span =
        |before: usize, after: usize| &values[index.saturating_sub(before)..(index + after + 1).min(values.len())];
    let reach = MIN_POINTS - 1;
    [span(reach, reach), span(reach, 0), span(0, reach)].into_iter().filter(|span| span.len() >= MIN_POINTS).all(
        |span| {
            let is_most =
                |is_far: &dyn Fn(f64) -> bool| 2 * span.iter().filter(|&&other| is_far(other)).count() > span.len();
            is_most(&|other| values[index] > other * SPIKE_RATIO)
                || is_most(&|other| values[index] * SPIKE_RATIO < other)
        },
    )
}

/// The standard deviation of the noise, from the steps between neighbours, which shifts hardly touch.
fn noise(logs: &[f64]) -> f64 {
    const MEDIAN_STEP_OF_UNIT_NOISE: f64 = 0.954;
    let mut steps: Vec<f64> = logs.windows(2).map(|pair| (pair[1] - pair[0]).abs()).collect();
    if steps.is_empty() { 0.0 } else { median(&mut steps) / MEDIAN_STEP_OF_UNIT_NOISE }
}

/// The division into flat segments with the least squared error, where each segment costs `penalty`.
fn segments(values: &[f64], penalty: f64) -> Vec<Range<usize>> {
    // For each prefix: its sum, the most error that segments can explain in it, and where its last segment starts.
    let mut prefixes = vec![(0.0, 0.0, 0)];
    for (last, value) in values.iter().enumerate() {
        let sum = prefixes[last].0 + (value - values[0]);
        let mut best = (sum, f64::NEG_INFINITY, 0);
        for (start, &(sum_before, gain_before, _)) in prefixes.iter().enumerate() {
            let gain = gain_before + (sum - sum_before).powi(2) / (last + 1 - start) as f64 - penalty;
            if gain > best.1 {
                best = (sum, gain, start);
            }
        }
        prefixes.push(best);
    }
    let (mut segments, mut end) = (Vec::new(), values.len());
    while end > 0 {
        segments.insert(0, prefixes[end].2..end);
        end = prefixes[end].2;
    }
    segments
}

/// The first point of `after`, or of the stray points just before it that already lie on its side.
fn onset(values: &[f64], before: &Level, after: &Level) -> usize {
    let halfway = (before.moments.mean * after.moments.mean).sqrt();
    let strays = before.indices[before.indices.len() - 1] + 1..after.indices[0];
    let early = strays.rev().take_while(|&index| (values[index] > halfway) == (after.moments.mean > halfway));
    early.last().unwrap_or(after.indices[0])
}
