//! `change_point` and `jitter`.

use lagline_core::Watermark;
use lagline_operators::{ChangePoint, Jitter};

use crate::support::*;

fn levels(seed: u64, share: f64, levels: &[(f64, usize)]) -> Vec<f64> {
    let mut noise = Noise::new(seed);
    levels.iter().flat_map(|&(mean, count)| noise.around(mean, share, count)).collect()
}

fn onsets(values: &[f64]) -> Vec<i64> {
    whole(&Driven::new(ChangePoint::default(), &series(values)).finish(), "onset")
}

#[test]
fn several_shifts_are_found_exactly() {
    for seed in 0..10 {
        let values = levels(seed, 0.04, &[(34.0, 629), (62.0, 627), (88.0, 663)]);
        let shifts = run(ChangePoint::default(), &series(&values));
        assert_eq!(whole(&shifts, "onset"), [629, 1256], "seed {seed}");
        assert_near(&numbers(&shifts, "ratio"), &[62.0 / 34.0, 88.0 / 62.0], 0.025);
        assert_eq!(whole(&run(ChangePoint::default().ratio(1.5), &series(&values)), "onset"), [629]);
    }
}

#[test]
fn a_level_that_is_far_noisier_than_the_one_before_is_still_a_level() {
    for seed in 0..20 {
        let values = [levels(seed, 0.0005, &[(10.0, 20)]), levels(seed, 0.03, &[(20.0, 12)])].concat();
        let shifts = run(ChangePoint::default().ratio(1.04), &series(&values));
        assert_eq!(whole(&shifts, "onset").first(), Some(&20), "seed {seed}");
    }
}

#[test]
fn a_slow_period_of_five_points_or_more_is_a_rise_and_a_fall() {
    for (start, length) in (5..300).step_by(13).flat_map(|start| [5, 12, 70].map(|length| (start, length))) {
        let values = levels(start as u64, 0.02, &[(10.0, start), (20.0, length), (10.0, 60)]);
        let shifts = Driven::new(ChangePoint::default(), &series(&values)).finish();
        assert_eq!(whole(&shifts, "onset"), [start as i64, (start + length) as i64]);
        assert_near(&numbers(&shifts, "ratio"), &[2.0, 0.5], 0.05);
    }
}

#[test]
fn noise_spikes_and_short_bursts_are_no_shift() {
    for seed in 0..10 {
        assert_eq!(onsets(&levels(seed, 0.12, &[(10.0, 500)])), [0; 0], "seed {seed}");
    }
    for (height, length) in
        [0.0, 1.0, 14.0, 20.0, 900.0].into_iter().flat_map(|height| [1, 2, 4].map(|length| (height, length)))
    {
        let values = levels(0, 0.02, &[(height, length), (10.0, 30), (height, length), (10.0, 30), (height, length)]);
        assert_eq!(onsets(&values), [0; 0], "{length} of {height}");
    }
}

#[test]
fn spikes_move_neither_the_onset_nor_the_means() {
    let mut values = levels(0, 0.02, &[(10.0, 100), (15.0, 100)]);
    values.iter_mut().step_by(7).for_each(|value| *value *= 30.0);
    let shifts = run(ChangePoint::default(), &series(&values));
    assert_eq!(whole(&shifts, "onset"), [100]);
    assert_near(&numbers(&shifts, "ratio"), &[1.5], 0.01);
}

fn ramp(seed: u64, share: f64, count: usize, value: impl Fn(f64) -> f64) -> Vec<f64> {
    let noise = Noise::new(seed).around(1.0, share, count);
    noise.iter().enumerate().map(|(step, noise)| noise * value(step as f64 / count as f64)).collect()
}

#[test]
fn a_ramp_is_no_shift() {
    let shapes: [fn(f64) -> f64; 4] = [|t| 1.0 + t, |t| 5.0 - 4.0 * t, |t| (2.0 * t).exp(), |t| (t + 0.6).max(1.0)];
    for (seed, shape) in (0..).zip(shapes) {
        for (count, share) in [30, 100, 600].into_iter().flat_map(|count| [0.0, 0.01, 0.04].map(|share| (count, share)))
        {
            assert_eq!(onsets(&ramp(seed, share, count, shape)), [0; 0], "shape {seed}, {count} points, noise {share}");
        }
    }
}

#[test]
fn a_ramp_between_two_levels_is_one_shift_and_so_is_a_step_on_a_ramp() {
    for seed in 0..5 {
        let shifts = run(ChangePoint::default(), &series(&ramp(seed, 0.01, 120, |t| (6.0 * t - 1.5).clamp(1.0, 3.0))));
        assert_near(&numbers(&shifts, "ratio"), &[3.0], 0.03);
        assert!((50..90).contains(&whole(&shifts, "onset")[0]));

        let stepped = ramp(seed, 0.01, 120, |t| (1.0 + t) * if t < 0.5 { 1.0 } else { 1.5 });
        let shifts = run(ChangePoint::default(), &series(&stepped));
        assert_eq!(whole(&shifts, "onset"), [60]);
        assert_near(&numbers(&shifts, "ratio"), &[1.5], 0.03);
    }
}

#[test]
fn the_rows_of_one_step_count_as_their_mean() {
    let ranks = [levels(0, 0.0, &[(10.0, 20)]), levels(0, 0.0, &[(30.0, 10), (90.0, 10)])];
    let shifts = run(ChangePoint::default(), &by_rank(&ranks));
    assert_eq!((whole(&shifts, "onset"), numbers(&shifts, "ratio")), (vec![10], vec![2.5]));
    assert_eq!(whole(&run(Jitter::default().width(2), &by_rank(&ranks)), "window_start"), [9]);
}

#[test]
fn a_shift_comes_out_while_the_stream_runs_on_in_bounded_state() {
    let all = series(&levels(0, 0.02, &[(10.0, 500), (20.0, 2_500)]));
    let mut operator = Driven::new(ChangePoint::default(), &all.slice(0, 0));
    let mut found = Vec::new();
    for step in 0..all.num_rows() {
        operator.push(&all.slice(step, 1));
        let shifts = operator.advance(Watermark::before("step", step as i64 + 1));
        found.extend(whole(&shifts, "onset").into_iter().map(|onset| (onset, step <= 500 + 64)));
        assert!(operator.operator.state_bytes() < 10_000);
    }
    assert_eq!(found, [(500, true)]);
    assert_eq!(operator.finish().num_rows(), 0);
}

#[test]
fn a_series_can_be_ordered_by_a_float_column() {
    let times = (0..20).rev().map(|index| f64::from(index) / 4.0 - 2.0);
    let input = table([("time", floats(times)), ("duration_ns", floats(levels(0, 0.0, &[(3.0, 6), (1.0, 14)])))]);
    assert_eq!(numbers(&run(ChangePoint::default().order_by("time"), &input), "onset"), [1.5]);
}

#[test]
fn jitter_stays_inside_each_period_and_passes_over_zeros() {
    let runs = run(Jitter::default().width(2).window(4), &series(&[1.0, 2.0, 0.0, 1.0, 9.0, 9.0, 3.0]));
    assert_eq!(
        [whole(&runs, "period_start"), whole(&runs, "window_start"), whole(&runs, "window_end")],
        [[0, 4], [0, 5], [1, 6]]
    );
    assert_eq!(numbers(&runs, "ratio"), [2.0, 3.0]);
}
