//! The slope of a series, and a test of whether noise could have made it.

use statrs::distribution::{ContinuousCDF, StudentsT};

use super::line::{Line, Sums};
use super::upper_median;

const MIN_POINTS: usize = 5;
/// The series is cut into at most this many batches. Noise that fades within a batch leaves their means independent.
const MAX_BATCHES: usize = 32;
/// A point counts as no further from the line than this many median deviations: 3 standard deviations of normal noise.
const CLIP_DEVIATIONS: f64 = 4.5;
/// The batches' autocorrelation is taken to be this many standard errors above its estimate.
const AUTOCORRELATION_MARGIN: f64 = 1.5;

/// A straight line through a series, fitted so that neither spikes nor autocorrelated noise pass for a trend.
///
/// It is what [`Trend`](crate::Trend) computes.
///
/// ```
/// let mut points = Vec::from_iter((0..100).map(|step| (f64::from(step), 50.0 + 0.2 * f64::from(step))));
/// points[7].1 = 9000.0;
/// let line = lagline_operators::Slope::of(&points).unwrap();
/// assert!((line.slope - 0.2).abs() < 1e-6 && line.p_value < 1e-6);
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Slope {
    /// The change in value for each unit of position.
    pub slope: f64,
    /// The line's value at the first position.
    pub start: f64,
    /// Its value at the last.
    pub end: f64,
    /// The chance that noise alone gives so clear a slope, up or down.
    pub p_value: f64,
}

impl Slope {
    /// Takes finite pairs of position and value, by rising position. `None` with fewer than 5. It takes linear time.
    pub fn of(points: &[(f64, f64)]) -> Option<Self> {
        if points.len() < MIN_POINTS {
            return None;
        }
        let count = points.len().min(MAX_BATCHES);
        let batches = (0..count).map(|batch| &points[batch * points.len() / count..(batch + 1) * points.len() / count]);
        let pilot = theil_sen(&Vec::from_iter(batches.clone().map(median_point)))?;
        let residual = |&(x, y): &(f64, f64)| y - pilot.at(x);
        let limit =
            CLIP_DEVIATIONS * upper_median(&mut Vec::from_iter(points.iter().map(|point| residual(point).abs())));
        let clipped = |point: &(f64, f64)| (point.0, pilot.at(point.0) + residual(point).min(limit).max(-limit));
        let means = batches.map(|batch| Sums::of(batch.iter().map(clipped)).line());
        let means = Vec::from_iter(means.map(|mean| (mean.x, mean.y)));

        let line = Sums::of(means.iter().copied()).line();
        let (start, end) = (line.at(points[0].0), line.at(points[points.len() - 1].0));
        Some(Self { slope: line.slope, start, end, p_value: p_value(&means, line) })
    }
}

fn median_point(batch: &[(f64, f64)]) -> (f64, f64) {
    (batch[batch.len() / 2].0, upper_median(&mut Vec::from_iter(batch.iter().map(|point| point.1))))
}

/// The line with the median slope of all pairs of points; `None` if no two differ in position.
fn theil_sen(points: &[(f64, f64)]) -> Option<Line> {
    let pairs = points.iter().enumerate().flat_map(|(index, a)| points[..index].iter().map(move |b| (a, b)));
    let mut slopes = Vec::from_iter(pairs.map(|(a, b)| (a.1 - b.1) / (a.0 - b.0)).filter(|slope| slope.is_finite()));
    let slope = (!slopes.is_empty()).then(|| upper_median(&mut slopes))?;
    let x = points[0].0;
    Some(Line {
        x,
        y: upper_median(&mut Vec::from_iter(points.iter().map(|point| point.1 - slope * (point.0 - x)))),
        slope,
    })
}

/// A high estimate of how much of each residual carries over to the next, from 0 to 1.
fn autocorrelation(points: &[(f64, f64)], line: Line) -> f64 {
    let residuals = Vec::from_iter(points.iter().map(|&(x, y)| y - line.at(x)));
    let lagged: f64 = residuals.windows(2).map(|pair| pair[0] * pair[1]).sum();
    let estimate = lagged / residuals.iter().map(|residual| residual * residual).sum::<f64>().max(f64::MIN_POSITIVE);
    let count = points.len() as f64;
    // The fitted line takes up some of the noise, so the plain estimate is too low.
    let bias = (2.0 + 4.0 * estimate.max(0.0)) / count;
    (estimate + bias + AUTOCORRELATION_MARGIN / count.sqrt()).clamp(0.0, 1.0)
}

/// Student's t-test of the slope after the Prais-Winsten transform, which takes the autocorrelation out.
///
/// At an autocorrelation of 1 it tests the mean of the differences, which neither a random walk nor one step passes.
fn p_value(points: &[(f64, f64)], line: Line) -> f64 {
    let carry = autocorrelation(points, line);
    let transformed = |column: &dyn Fn(&(f64, f64)) -> f64| {
        let later = points.windows(2).map(|pair| column(&pair[1]) - carry * column(&pair[0]));
        Vec::from_iter([(1.0 - carry * carry).sqrt() * column(&points[0])].into_iter().chain(later))
    };
    let dot = |a: &[f64], b: &[f64]| std::iter::zip(a, b).map(|(a, b)| a * b).sum::<f64>();
    let without = |column: Vec<f64>, other: &[f64]| {
        let share = dot(&column, other) / dot(other, other).max(f64::MIN_POSITIVE);
        Vec::from_iter(std::iter::zip(column, other).map(|(own, other)| own - share * other))
    };
    let constant = transformed(&|_| 1.0);
    let x = without(transformed(&|point| point.0 - line.x), &constant);
    let y = without(transformed(&|point| point.1 - line.y), &constant);
    let explained = dot(&x, &y) / dot(&x, &x).sqrt();
    let (errors, freedom) = (without(y, &x), points.len() as f64 - 2.0);
    // Rounding is noise too, and the only noise of an exact line.
    let t = explained.abs() / (dot(&errors, &errors) / freedom).sqrt().max(f64::EPSILON * line.y.abs());
    match StudentsT::new(0.0, 1.0, freedom) {
        Ok(student) if t > 0.0 => 2.0 * student.sf(t.min(1e100)),
        _ => 1.0,
    }
}
