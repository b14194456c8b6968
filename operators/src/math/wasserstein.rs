//! The Wasserstein-1 distance: the area between two distributions' CDFs, or between their quantile functions.

use std::sync::LazyLock;

use statrs::distribution::{ContinuousCDF, Normal};

use super::points::{Point, total_weight};

/// The 99th percentile of the standard normal distribution, as the KDE summary defines it.
const Z_99: f64 = 2.326;
/// How many points stand for one log-normal distribution.
const SLICES: usize = 128;

/// The steps of a quantile function: each value, and the share of the weight up to and including it.
fn steps(points: &[Point]) -> impl Iterator<Item = (f64, f64)> {
    let total = total_weight(points);
    points.iter().scan(0.0, move |seen, &(value, weight)| {
        *seen += weight;
        Some((value, *seen / total))
    })
}

pub(crate) fn distance(a: &[Point], b: &[Point]) -> f64 {
    let (mut a, mut b) = (steps(a).peekable(), steps(b).peekable());
    let (mut area, mut level) = (0.0, 0.0);
    while let (Some(&(value_a, end_a)), Some(&(value_b, end_b))) = (a.peek(), b.peek()) {
        let end = end_a.min(end_b);
        area += (value_a - value_b).abs() * (end - level);
        level = end;
        if end_a <= end_b {
            a.next()
        } else {
            b.next()
        };
    }
    area
}

/// For each member, the sum of its distances to all others, in n log n of the number of points.
///
/// A level sweeps from 0 to 1, and each member stands at its quantile for that level. What a member gathers
/// while it stands at one value is the growth, meanwhile, of [`Sweep::area`] at that value.
pub(crate) fn total_distances(members: &[Vec<Point>]) -> Vec<f64> {
    // Values are measured from a typical one, so that what they share does not drown their differences.
    let origin = members.first().map_or(0.0, |points| points[points.len() / 2].0);
    let mut moves = Vec::new();
    for (member, points) in members.iter().enumerate() {
        let mut level = 0.0;
        for (value, end) in steps(points) {
            moves.push(Move { level: std::mem::replace(&mut level, end), value: value - origin, member, place: 0 });
        }
    }
    moves.sort_by(|a, b| a.value.total_cmp(&b.value));
    moves.iter_mut().enumerate().for_each(|(place, step)| step.place = place);
    moves.sort_by(|a, b| a.level.total_cmp(&b.level));

    let mut sweep = Sweep { tree: vec![[0.0; 4]; moves.len() + 1], all: [0.0; 4] };
    let mut standing: Vec<Option<&Move>> = vec![None; members.len()];
    let mut totals = vec![0.0; members.len()];
    for next in &moves {
        if let Some(last) = standing[next.member].replace(next) {
            totals[next.member] += sweep.area(last, next.level);
            sweep.enter(last, next.level, -1.0);
        }
        totals[next.member] -= sweep.area(next, next.level);
        sweep.enter(next, next.level, 1.0);
    }
    let rest = standing.into_iter().map(|last| last.map_or(0.0, |last| sweep.area(last, 1.0)));
    totals.into_iter().zip(rest).map(|(total, rest)| (total + rest).max(0.0)).collect()
}

/// From `level` on, `member` stands at `value`, which has this `place` among all values.
struct Move {
    level: f64,
    value: f64,
    member: usize,
    place: usize,
}

/// A Fenwick tree over the values, of arrivals less departures: their sums of 1, level, value and level × value.
struct Sweep {
    tree: Vec<[f64; 4]>,
    all: [f64; 4],
}

fn add(sums: &mut [f64; 4], terms: &[f64; 4]) {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
}

impl Sweep {
    fn enter(&mut self, at: &Move, level: f64, sign: f64) {
        let terms = [sign, sign * level, sign * at.value, sign * level * at.value];
        add(&mut self.all, &terms);
        let mut node = at.place + 1;
        while let Some(sums) = self.tree.get_mut(node) {
            add(sums, &terms);
            node += 1 << node.trailing_zeros();
        }
    }

    /// The area between one value and all members' quantile functions, from 0 up to `level`.
    fn area(&self, at: &Move, level: f64) -> f64 {
        let (mut below, mut node) = ([0.0; 4], at.place);
        while node > 0 {
            add(&mut below, &self.tree[node]);
            node &= node - 1;
        }
        let [count, levels, values, products] = std::array::from_fn(|term| 2.0 * below[term] - self.all[term]);
        at.value * (count * level - levels) - (values * level - products)
    }
}

/// The log-normal distribution with this median and 99th percentile, as points that weigh `count` together.
///
/// Each point is the mean of an equal slice, so the long tail keeps its full effect on a distance.
pub(crate) fn log_normal(p50: f64, p99: f64, count: f64) -> Vec<Point> {
    static EDGES: LazyLock<[f64; SLICES + 1]> =
        LazyLock::new(|| std::array::from_fn(|edge| Normal::standard().inverse_cdf(edge as f64 / SLICES as f64)));
    if p50 <= 0.0 || p99 <= p50 {
        return vec![(p50, count)];
    }
    // The cap keeps the mean finite. No real cluster comes near it: p99 would be 10^10 times p50.
    let sigma = ((p99 / p50).ln() / Z_99).min(10.0);
    let mean = p50 * (0.5 * sigma * sigma).exp();
    let shares = EDGES.map(|edge| Normal::standard().cdf(edge - sigma));
    shares.windows(2).map(|ends| (mean * (ends[1] - ends[0]) * SLICES as f64, count / SLICES as f64)).collect()
}
