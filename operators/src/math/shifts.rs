//! Finds the lasting shifts in the level of a series, one point at a time.

use std::ops::Range;

use super::line::Sums;
use super::noise;
use super::sum::Moments;

/// A level has at least this many points, and at most this standard deviation relative to its mean.
const MIN_POINTS: usize = 5;
const MAX_VARIATION: f64 = 0.35;
/// A point this many times above or below all levels around it is a spike.
const SPIKE_RATIO: f64 = 1.5;
/// A cut has to be worth this many standard deviations of the noise.
pub(super) const CUT_SIGMAS: f64 = 5.0;
/// A slope has to be worth a little less, so that a ramp is one sloped segment rather than two flat ones.
pub(super) const SLOPE_SIGMAS: f64 = 4.5;
/// A segment this many times as steep as both its neighbours is the way from one to the other.
const TRANSITION_STEEPNESS: f64 = 4.0;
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
            shifts.push(Shift {
                onset: self.positions[onset].clone(),
                mean_before: pair[0].end,
                mean_after: pair[1].start,
            });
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

/// Points that lie along one line, which is flat unless the series is on a ramp.
struct Level {
    indices: Vec<usize>,
    /// The line at the first point and at the last; both are the mean if it is flat.
    start: f64,
    end: f64,
    /// The standard deviation about the line, relative to it.
    variation: f64,
}

impl Level {
    fn flat(values: &[f64], indices: Vec<usize>) -> Self {
        let moments = Moments::of(indices.iter().map(|&index| (values[index], 1.0)));
        Self { indices, start: moments.mean, end: moments.mean, variation: moments.deviation() / moments.mean }
    }

    fn sloped(values: &[f64], indices: Vec<usize>) -> Self {
        let sums = Sums::of(indices.iter().map(|&index| (index as f64, values[index].ln())));
        let [start, end] = [indices[0], indices[indices.len() - 1]].map(|index| sums.line().at(index as f64).exp());
        Self { start, end, variation: (sums.line_error() / indices.len() as f64).sqrt(), indices }
    }

    fn is_steady(&self) -> bool {
        self.indices.len() >= MIN_POINTS && self.variation <= MAX_VARIATION
    }

    fn slope(&self) -> f64 {
        (self.end / self.start).ln() / self.indices.len() as f64
    }

    /// The ratio of the higher side to the lower, where `next` takes over.
    fn jump_to(&self, next: &Self) -> f64 {
        (self.end / next.start).max(next.start / self.end)
    }

    fn joined(&self, next: &Self, values: &[f64]) -> Self {
        let flat = Self::flat(values, [&self.indices[..], &next.indices].concat());
        if self.start == self.end && next.start == next.end {
            flat
        } else {
            Self { start: self.start, end: next.end, ..flat }
        }
    }
}

/// The steady levels, each a jump of at least `ratio` from the next. Spikes and short bursts belong to none.
fn levels(values: &[f64], ratio: f64) -> Vec<Level> {
    let (min, max) = extremes(values.iter().copied());
    if values.len() < 2 * MIN_POINTS || max < min * ratio {
        return Vec::new();
    }
    let calm: Vec<usize> = (0..values.len()).filter(|&index| !is_spike(values, index)).collect();
    let logs: Vec<f64> = calm.iter().map(|&index| values[index].ln()).collect();
    // The floor keeps a series without noise from being cut at every wiggle.
    let noise = noise(&logs).max(ratio.ln() / 10.0);
    let pieces = segments(&logs, noise);
    // A level that is noisier than the rest of the series is cut into scraps, which together may be steady.
    let level = |run: &[Segment]| {
        let indices = calm[run[0].range.start..run[run.len() - 1].range.end].to_vec();
        if run[0].is_sloped { Level::sloped(values, indices) } else { Level::flat(values, indices) }
    };
    let runs = pieces.chunk_by(|a, b| a.range.len().max(b.range.len()) < MIN_POINTS);
    let mut levels = Vec::from_iter(runs.map(level).filter(Level::is_steady));
    // A ramp that bends takes several lines.
    levels.dedup_by(|next, ramp| {
        let are_alike = (1.0 / TRANSITION_STEEPNESS..TRANSITION_STEEPNESS).contains(&(next.slope() / ramp.slope()));
        let goes_on = are_alike && ramp.jump_to(next) < ratio;
        if goes_on {
            *ramp = ramp.joined(next, values);
        }
        goes_on
    });
    let mut levels = without_transitions(levels);

    let gap = |levels: &[Level], next: usize| levels[next - 1].jump_to(&levels[next]);
    while let Some(next) = (1..levels.len()).min_by(|&a, &b| gap(&levels, a).total_cmp(&gap(&levels, b)))
        && gap(&levels, next) < ratio
    {
        let later = levels.remove(next);
        levels[next - 1] = levels[next - 1].joined(&later, values);
    }
    levels
}

/// A ramp from one level to another is one shift, and no level of its own.
fn without_transitions(levels: Vec<Level>) -> Vec<Level> {
    let steepness = Vec::from_iter(levels.iter().map(|level| level.slope().abs()));
    let is_transition = |index: usize| {
        (1..steepness.len() - 1).contains(&index)
            && steepness[index] > TRANSITION_STEEPNESS * steepness[index - 1].max(steepness[index + 1])
    };
    levels.into_iter().enumerate().filter(|(index, _)| !is_transition(*index)).map(|(_, level)| level).collect()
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

struct Segment {
    range: Range<usize>,
    is_sloped: bool,
}

/// The division into flat and sloped segments with the least squared error, where each cut and slope has a penalty.
fn segments(values: &[f64], noise: f64) -> Vec<Segment> {
    #[derive(Clone, Copy, Default)]
    struct Prefix {
        sum: f64,
        /// The sum of each value times its index.
        moment: f64,
        /// The most error that segments can explain in it, and the last of those segments.
        gain: f64,
        start: usize,
        is_sloped: bool,
    }
    let (cut_penalty, slope_penalty) = ((CUT_SIGMAS * noise).powi(2), (SLOPE_SIGMAS * noise).powi(2));
    let mut prefixes = vec![Prefix::default()];
    for (last, value) in values.iter().map(|value| value - values[0]).enumerate() {
        let (sum, moment) = (prefixes[last].sum + value, prefixes[last].moment + value * last as f64);
        let mut best = Prefix { sum, moment, gain: f64::NEG_INFINITY, ..Prefix::default() };
        for (start, before) in prefixes.iter().enumerate() {
            let (count, total) = ((last + 1 - start) as f64, sum - before.sum);
            let covariance = moment - before.moment - total * (start + last) as f64 / 2.0;
            let by_slope = match last + 1 - start {
                ..MIN_POINTS => 0.0,
                _ => (12.0 * covariance * covariance / (count * (count * count - 1.0)) - slope_penalty).max(0.0),
            };
            let gain = before.gain + total * total / count + by_slope - cut_penalty;
            if gain > best.gain {
                best = Prefix { gain, start, is_sloped: by_slope > 0.0, ..best };
            }
        }
        prefixes.push(best);
    }
    let (mut segments, mut end) = (Vec::new(), values.len());
    while end > 0 {
        let Prefix { start, is_sloped, .. } = prefixes[end];
        segments.insert(0, Segment { range: start..end, is_sloped });
        end = start;
    }
    segments
}

/// The first point of `after`, or of the stray points just before it that already lie on its side.
fn onset(values: &[f64], before: &Level, after: &Level) -> usize {
    let halfway = (before.end * after.start).sqrt();
    let strays = before.indices[before.indices.len() - 1] + 1..after.indices[0];
    let early = strays.rev().take_while(|&index| (values[index] > halfway) == (after.start > halfway));
    early.last().unwrap_or(after.indices[0])
}
