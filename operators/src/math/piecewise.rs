//! Divides a whole series into flat and sloped segments, which tells ramps from steps at any scale.

use std::collections::VecDeque;
use std::ops::Range;

use super::line::{Line, Sums};
use super::shifts::{CUT_SIGMAS, SLOPE_SIGMAS};
use super::{MAD_PER_SIGMA, noise, upper_median};

const MIN_POINTS: usize = 3;
/// It bounds the time that a series without any structure takes.
const MAX_SEGMENTS: usize = 128;
/// A spike is this many standard deviations from the median of the points within this reach of it.
const SPIKE_SIGMAS: f64 = 4.0;
const SPIKE_REACH: usize = 4;
/// Slow noise is measured on at least this many batches, of at most this many points.
const MIN_BATCHES: usize = 40;
const MAX_BATCH_POINTS: usize = 32;
const MAX_REFITS: usize = 3;
/// Residuals that are more alike than this are a bend that the lines have missed, and not noise.
const MAX_AUTOCORRELATION: f64 = 0.8;
/// Two segments fail to meet if they are this many standard errors apart.
const JUMP_SIGMAS: f64 = 3.0;

/// A part of a series that lies along one straight line.
///
/// ```
/// use lagline_operators::Segment;
///
/// // A level of 100, then a ramp that starts from 150.
/// let value = |step: f64| if step < 50.0 { 100.0 } else { 100.0 + step };
/// let points = Vec::from_iter((0..90).map(f64::from).map(|step| (step, value(step))));
/// let [level, ramp] = &Segment::fit(&points, 0.02)[..] else { panic!() };
/// assert_eq!((level.end, ramp.points.start, ramp.jump.round(), ramp.end.round()), (100.0, 50, 50.0, 189.0));
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Segment {
    /// The places of its points in the series.
    pub points: Range<usize>,
    /// The line's value at its first point.
    pub start: f64,
    /// Its value at the last. It equals `start` unless the slope is beyond noise.
    pub end: f64,
    /// By how much it starts above the line of the segment before; 0 if noise can explain that.
    pub jump: f64,
}

impl Segment {
    /// Takes pairs of position and positive value, by rising position. Spikes of up to 4 points are passed over.
    ///
    /// A cut has to be beyond noise, and to move the lines by the share `tolerance` of their value.
    pub fn fit(points: &[(f64, f64)], tolerance: f64) -> Vec<Self> {
        let places = without_spikes(points, tolerance);
        if places.is_empty() {
            return Vec::new();
        }
        let calm = Vec::from_iter(places.iter().map(|&place| points[place]));
        // The floor keeps a series without noise from being cut at every wiggle.
        let floor = 0.05 * tolerance * upper_median(&mut Vec::from_iter(calm.iter().map(|point| point.1)));
        let batch = (calm.len() / MIN_BATCHES).clamp(1, MAX_BATCH_POINTS);
        let noise = long_run_noise(&calm, 1).max(long_run_noise(&calm, batch)).max(floor);
        let mut fitting = Fitting { points: &calm, noise, tolerance };
        let mut bounds = fitting.bounds();
        // Noise that fades more slowly than a batch shows in what the lines leave. The fewer they are, the more it shows.
        for _ in 0..MAX_REFITS {
            let noise = fitting.residual_noise(&bounds);
            if bounds.len() == 2 || noise < 1.1 * fitting.noise {
                break;
            }
            fitting.noise = noise;
            bounds = fitting.bounds();
        }

        let noise = fitting.noise;
        let place = |bound: usize| if bound == 0 { 0 } else { places.get(bound).copied().unwrap_or(points.len()) };
        let mut before: Option<(Line, f64)> = None;
        let segment = |pair: &[usize]| {
            let line = fitting.line(&Sums::of(calm[pair[0]..pair[1]].iter().copied()));
            let range = place(pair[0])..place(pair[1]);
            let (first, last) = (points[range.start].0, points[range.end - 1].0);
            // The end of a sloped line is half as sure as a mean.
            let variance = if line.slope == 0.0 { 1.0 } else { 4.0 } * noise * noise / (pair[1] - pair[0]) as f64;
            let jump = before.replace((line, variance)).map_or(0.0, |(earlier, its_variance)| {
                let jump = line.at(first) - earlier.at(first);
                if jump.abs() >= JUMP_SIGMAS * (variance + its_variance).sqrt() { jump } else { 0.0 }
            });
            Self { points: range, start: line.at(first), end: line.at(last), jump }
        };
        bounds.windows(2).map(segment).collect()
    }
}

/// The places of the points that are near the median of those around them.
fn without_spikes(points: &[(f64, f64)], tolerance: f64) -> Vec<usize> {
    let values = Vec::from_iter(points.iter().map(|point| point.1));
    let (limit, mut around) = (SPIKE_SIGMAS * noise(&values), Vec::new());
    let is_calm = |&place: &usize| {
        around.clear();
        around.extend(&values[place.saturating_sub(SPIKE_REACH)..values.len().min(place + SPIKE_REACH + 1)]);
        let usual = upper_median(&mut around);
        (values[place] - usual).abs() <= limit.max(tolerance * usual)
    };
    (0..points.len()).filter(is_calm).collect()
}

/// The standard deviation that independent noise would need to move the means of `batch` points as much as they move.
///
/// Each mean is held against the line through its neighbours, so slopes and a few jumps leave it alone.
fn long_run_noise(points: &[(f64, f64)], batch: usize) -> f64 {
    /// Of independent unit noise: √1.5 times the 70th percentile of its size.
    const BEND_OF_UNIT_NOISE: f64 = 1.27;
    let means = Vec::from_iter(points.chunks_exact(batch).map(|points| Sums::of(points.iter().copied()).line()));
    let bend = |three: &[Line]| {
        let between = Sums::of([&three[0], &three[2]].map(|mean| (mean.x, mean.y))).line();
        (three[1].y - between.at(three[1].x)).abs()
    };
    let mut bends = Vec::from_iter(means.windows(3).map(bend));
    let place = 7 * bends.len() / 10;
    let usual = if bends.is_empty() { 0.0 } else { *bends.select_nth_unstable_by(place, f64::total_cmp).1 };
    usual / BEND_OF_UNIT_NOISE * (batch as f64).sqrt()
}

struct Fitting<'a> {
    points: &'a [(f64, f64)],
    noise: f64,
    tolerance: f64,
}

impl Fitting<'_> {
    fn slope_penalty(&self) -> f64 {
        (SLOPE_SIGMAS * self.noise).powi(2)
    }

    fn line(&self, sums: &Sums) -> Line {
        if sums.slope_gain() > self.slope_penalty() { sums.line() } else { Line { slope: 0.0, ..sums.line() } }
    }

    fn cost(&self, sums: &Sums) -> f64 {
        sums.line_error() + sums.slope_gain().min(self.slope_penalty())
    }

    /// The long-run standard deviation of the residuals, taken as a first-order autoregression.
    fn residual_noise(&self, bounds: &[usize]) -> f64 {
        let residuals = Vec::from_iter(bounds.windows(2).flat_map(|pair| {
            let points = &self.points[pair[0]..pair[1]];
            let line = Sums::of(points.iter().copied()).line();
            points.iter().map(move |&(x, y)| y - line.at(x))
        }));
        let carry = Sums::of(residuals.windows(2).map(|pair| (pair[0], pair[1]))).line().slope;
        let carry = carry.clamp(0.0, MAX_AUTOCORRELATION);
        let deviation = upper_median(&mut Vec::from_iter(residuals.into_iter().map(f64::abs))) / MAD_PER_SIGMA;
        deviation * ((1.0 + carry) / (1.0 - carry)).sqrt()
    }

    /// Where the segments start, and where the last one ends, by binary segmentation.
    fn bounds(&self) -> Vec<usize> {
        let mut bounds = vec![0, self.points.len()];
        let mut uncut = VecDeque::from([(0, self.points.len())]);
        while let Some((start, end)) = uncut.pop_front().filter(|_| bounds.len() <= MAX_SEGMENTS) {
            if let Some(cut) = self.best_cut(start..end) {
                bounds.push(cut);
                uncut.extend([(start, cut), (cut, end)]);
            }
        }
        bounds.sort_unstable();
        // An early cut was placed without knowing the later ones. Between its neighbours it may move, or go.
        for _ in 0..2 {
            let mut index = 1;
            while index + 1 < bounds.len() {
                let cut = self.best_cut(bounds[index - 1]..bounds[index + 1]);
                bounds.splice(index..=index, cut);
                index += usize::from(cut.is_some());
            }
        }
        bounds
    }

    fn best_cut(&self, range: Range<usize>) -> Option<usize> {
        let points = &self.points[range.clone()];
        let (mut whole, mut tails) = (Sums::default(), Vec::with_capacity(points.len()));
        for &point in points.iter().rev() {
            whole.add(point);
            tails.push(whole);
        }
        let uncut = self.line(&whole);
        let (mut head, mut best, mut least) =
            (Sums::default(), None, self.cost(&whole) - (CUT_SIGMAS * self.noise).powi(2));
        for cut in 1..=points.len().saturating_sub(MIN_POINTS) {
            head.add(points[cut - 1]);
            let tail = &tails[points.len() - 1 - cut];
            let cost = self.cost(&head) + self.cost(tail);
            if cut < MIN_POINTS || cost >= least {
                continue;
            }
            let ends = [(&head, 0), (&head, cut - 1), (tail, cut), (tail, points.len() - 1)];
            let moves = ends.map(|(sums, place)| self.line(sums).at(points[place].0) - uncut.at(points[place].0));
            let (up, down) = (moves.into_iter().fold(0.0, f64::max), moves.into_iter().fold(0.0, f64::min));
            if up - down >= self.tolerance * uncut.y {
                (best, least) = (Some(range.start + cut), cost);
            }
        }
        best
    }
}
