//! `trend`, and the lines and segments behind it.

use arrow::array::{Array, AsArray};
use lagline_operators::{Segment, Slope, Trend};

use crate::support::*;

/// Noise in which each point keeps the share `carry` of the one before, and adds unit noise of its own.
fn autocorrelated(seed: u64, count: usize, carry: f64) -> Vec<f64> {
    let (warm_up, mut level) = (50, 0.0);
    let noise = Noise::new(seed).around(1.0, 1.0, count + warm_up).into_iter().map(|noise| {
        level = carry * level + noise - 1.0;
        level
    });
    noise.skip(warm_up).collect()
}

fn points(values: impl IntoIterator<Item = f64>) -> Vec<(f64, f64)> {
    (0..).map(f64::from).zip(values).collect()
}

fn noisy(seed: u64, count: usize, value: impl Fn(f64) -> f64) -> Vec<(f64, f64)> {
    points(points(autocorrelated(seed, count, 0.0)).into_iter().map(|(x, noise)| value(x) + noise))
}

fn is_flagged(points: &[(f64, f64)]) -> bool {
    Slope::of(points).unwrap().p_value < 0.001
}

/// How many of so many series of noise alone are flagged.
fn false_alarms(trials: u64, count: usize, carry: f64) -> usize {
    (0..trials).filter(|&seed| is_flagged(&points(autocorrelated(seed, count, carry)))).count()
}

#[test]
fn the_slope_is_found_through_spikes() {
    let mut values = Vec::from_iter(noisy(0, 200, |x| 100.0 - 0.25 * x).into_iter().map(|point| point.1));
    values.iter_mut().skip(120).step_by(5).for_each(|value| *value *= 50.0);
    let trend = run(Trend::default(), &series(&values));
    assert_eq!((whole(&trend, "count"), trend["flagged"].as_boolean().value(0)), (vec![200], true));
    assert_near(&[numbers(&trend, "start_value"), numbers(&trend, "end_value")].concat(), &[100.0, 50.25], 0.03);
    assert!((numbers(&trend, "slope")[0] + 0.25).abs() < 0.01);
}

#[test]
fn the_slope_is_for_each_unit_of_the_order_however_large_that_is() {
    let times = (0..20).map(|index| 1_800_000_000_000_000_000 + 10 * index * index);
    let input =
        table([("at", integers(times)), ("duration_ns", floats((0..20).map(|index| f64::from(index * index))))]);
    assert_near(&numbers(&run(Trend::default().order_by("at"), &input), "slope"), &[0.1], 1e-9);
}

#[test]
fn a_short_or_constant_series_has_no_trend() {
    let short = run(Trend::default(), &series(&[1.0, 2.0, 3.0, 4.0]));
    assert!(short["slope"].is_null(0) && !short["flagged"].as_boolean().value(0));
    for (value, count) in [(0.0, 5), (0.1, 77), (-3e99, 1000)] {
        let constant = run(Trend::default(), &series(&vec![value; count]));
        assert_eq!((numbers(&constant, "slope"), numbers(&constant, "p_value")), (vec![0.0], vec![1.0]));
    }
}

#[test]
fn a_bent_rise_is_a_trend_and_one_step_is_none() {
    for (seed, count) in (0..).zip([30, 100, 3000]) {
        let of_share = |shape: fn(f64) -> f64| is_flagged(&noisy(seed, count, |x| 100.0 * shape(x / count as f64)));
        assert!(of_share(|t| t) && of_share(|t| (2.0 * t).exp()) && of_share(|t| 3.0 * t.min(0.6)), "{count}");
        assert!(
            !of_share(f64::round) && !of_share(|t| (t + 0.3).round()) && !of_share(|t| (3.0 * t).fract()),
            "{count}"
        );
    }
}

#[test]
fn noise_is_seldom_a_trend() {
    for (count, carry, most) in [(30, 0.0, 1), (300, 0.0, 1), (100, 0.5, 1), (300, 0.9, 3), (100, 1.0, 25)] {
        assert!(false_alarms(400, count, carry) <= most, "{count} points, {carry}");
    }
}

#[test]
fn segments_tell_ramps_from_steps_at_any_scale() {
    for (seed, count) in (0..).zip([60, 600, 6000]) {
        let shape = |x: f64| match x / count as f64 {
            ..0.25 => 100.0,
            ..0.5 => 130.0,
            t => 50.0 + 100.0 * t,
        };
        let mut series = noisy(seed, count, shape);
        series.iter_mut().skip(3).step_by(17).for_each(|point| point.1 *= 9.0);
        let segments = Segment::fit(&series, 0.02);
        let found = Vec::from_iter(segments.iter().map(|it| (it.end > it.start, (it.jump / 10.0).round())));
        assert_eq!(found, [(false, 0.0), (false, 3.0), (true, -3.0)], "{segments:?}");
        let mut starts = std::iter::zip(&segments, [0, count / 4, count / 2]);
        assert!(starts.all(|(segment, start)| segment.points.start.abs_diff(start) <= 1), "{segments:?}");
    }
    assert_eq!(Segment::fit(&[], 0.02), []);
}
