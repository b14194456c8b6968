//! A distribution as weighted values.

/// A value and its weight. A slice of them is sorted by value.
pub(crate) type Point = (f64, f64);

pub(crate) fn total_weight(points: &[Point]) -> f64 {
    points.iter().map(|(_, weight)| weight).sum()
}

/// The linearly interpolated quantile of points whose weights are counts. There must be at least one.
pub(crate) fn quantile(points: &[Point], share: f64) -> f64 {
    let value_at = |rank: f64| {
        let mut seen = 0.0;
        let reached = points.iter().find(|(_, count)| {
            seen += count;
            seen > rank
        });
        reached.unwrap_or(&points[points.len() - 1]).0
    };
    let rank = share * (total_weight(points) - 1.0);
    let (below, above) = (value_at(rank.floor()), value_at(rank.ceil()));
    below + (above - below) * rank.fract()
}
