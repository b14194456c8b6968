//! Divides a distribution at the valleys of its kernel density estimate, on a logarithmic scale.

use super::points::{Point, total_weight};
use super::sum::Moments;

const GRID_POINTS: usize = 256;
const MIN_PAD: f64 = 0.05;
const MIN_CLUSTER_COUNT: f64 = 3.0;
const MIN_CLUSTER_WIDTH: f64 = 0.15;
/// A kernel's tail ends here, before it reaches the subnormal floats, which are slow.
const NEGLIGIBLE: f64 = 1e-280;

pub(crate) struct Cluster<'a> {
    pub(crate) points: &'a [Point],
    /// `None` for the values that have no logarithm.
    pub(crate) log_bounds: Option<(f64, f64)>,
}

/// The clusters, lowest first. `resolution` is the narrowest bandwidth that the points can bear.
pub(crate) fn clusters(points: &[Point], resolution: f64) -> Vec<Cluster<'_>> {
    let (not_positive, positive) = points.split_at(points.partition_point(|(value, _)| *value <= 0.0));
    let mut clusters = Vec::new();
    if !not_positive.is_empty() {
        clusters.push(Cluster { points: not_positive, log_bounds: None });
    }
    let logs: Vec<Point> = positive.iter().map(|&(value, count)| (value.ln(), count)).collect();
    let Some(grid) = Grid::around(&logs) else { return clusters };

    let (mut start, mut log_lo) = (0, grid.low);
    for valley in grid.valleys(&logs, resolution) {
        let end = logs.partition_point(|(log, _)| *log < valley);
        let sides = [&logs[start..end], &logs[end..]];
        if valley - log_lo >= MIN_CLUSTER_WIDTH && sides.iter().all(|side| total_weight(side) >= MIN_CLUSTER_COUNT) {
            clusters.push(Cluster { points: &positive[start..end], log_bounds: Some((log_lo, valley)) });
            (start, log_lo) = (end, valley);
        }
    }
    clusters.push(Cluster { points: &positive[start..], log_bounds: Some((log_lo, grid.high)) });
    clusters
}

struct Grid {
    low: f64,
    high: f64,
    step: f64,
}

impl Grid {
    fn around(logs: &[Point]) -> Option<Self> {
        let (min, max) = (logs.first()?.0, logs.last()?.0);
        let pad = (0.05 * (max - min)).max(MIN_PAD);
        let (low, high) = (min - pad, max + pad);
        Some(Self { low, high, step: (high - low) / (GRID_POINTS - 1) as f64 })
    }

    fn at(&self, index: usize) -> f64 {
        self.low + index as f64 * self.step
    }

    /// The local minima of the density. A flat valley counts once, in its middle.
    fn valleys(&self, logs: &[Point], resolution: f64) -> Vec<f64> {
        let moments = Moments::of(logs.iter().copied());
        let bandwidth = (1.06 * moments.deviation() * moments.count.powf(-0.2)).max(resolution);
        let is_too_narrow = logs[logs.len() - 1].0 - self.low < MIN_CLUSTER_WIDTH;
        if moments.count < 2.0 * MIN_CLUSTER_COUNT || is_too_narrow {
            return Vec::new();
        }
        let density = self.density(logs, bandwidth);
        let mut valleys = Vec::new();
        let mut floor_start = None;
        for index in 1..GRID_POINTS {
            if density[index] < density[index - 1] {
                floor_start = Some(index);
            } else if density[index] > density[index - 1] {
                valleys.extend(floor_start.take().map(|start| self.at((start + index - 1) / 2)));
            }
        }
        valleys
    }

    /// On an even grid, a Gaussian's next height is the last one times a factor that itself shrinks
    /// by a constant. So a point costs three exponentials, and not one for each place on the grid.
    fn density(&self, logs: &[Point], bandwidth: f64) -> [f64; GRID_POINTS] {
        let stride = self.step / bandwidth;
        let shrink = (-stride * stride).exp();
        let mut density = [0.0; GRID_POINTS];
        for &(log, count) in logs {
            let nearest = (((log - self.low) / self.step).round() as usize).min(GRID_POINTS - 1);
            let offset = (self.at(nearest) - log) / bandwidth;
            let peak = count * (-0.5 * offset * offset).exp();
            let factor = |direction: f64| (-stride * (0.5 * stride + direction * offset)).exp();
            density[nearest] += peak;
            add_tail(density[nearest + 1..].iter_mut(), peak, factor(1.0), shrink);
            add_tail(density[..nearest].iter_mut().rev(), peak, factor(-1.0), shrink);
        }
        density
    }
}

fn add_tail<'a>(places: impl Iterator<Item = &'a mut f64>, mut height: f64, mut factor: f64, shrink: f64) {
    for place in places {
        height *= factor;
        if height < NEGLIGIBLE {
            break;
        }
        *place += height;
        factor *= shrink;
    }
}
