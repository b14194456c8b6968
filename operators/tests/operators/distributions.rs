//! `kde`, `histogram` and `w1`, against closed forms.

use lagline_operators::{ExactSum, Histogram, Kde, LogHistogram, W1, W1Matrix};

use crate::support::*;

fn uniform(low: f64, high: f64, count: usize) -> Vec<f64> {
    (0..count).map(|index| low + (high - low) * (index as f64 + 0.5) / count as f64).collect()
}

#[test]
fn w1_matches_closed_forms() {
    for (a, b, expected, tolerance) in [
        (vec![3.0], vec![7.5], 4.5, 0.0),
        (vec![0.0, 10.0], vec![5.0; 3], 5.0, 1e-12),
        (vec![-1.0, 0.0, 4.0], vec![0.0, 4.0], 1.0, 1e-12),
        (vec![1e15, 1e15 + 2.0], vec![1e15 + 1.0], 1.0, 1e-12),
        (uniform(0.0, 1.0, 1_000), uniform(2.0, 3.0, 777), 2.0, 1e-12),
        // The means agree, and the CDFs cross.
        (uniform(9.0, 11.0, 4_096), uniform(7.0, 13.0, 4_096), 1.0, 1e-12),
        (uniform(100.0, 200.0, 20_000), uniform(100.0, 400.0, 30_000), 100.0, 0.01),
    ] {
        let input = by_rank(&[a, b]);
        assert_near(&numbers(&run(W1::default(), &input), "score"), &[expected; 2], tolerance);
        assert_near(
            &numbers(&run(W1Matrix::default(), &input), "distance"),
            &[0.0, expected, expected, 0.0],
            tolerance,
        );
    }
}

#[test]
fn a_score_is_the_mean_of_a_row_of_the_matrix() {
    let mut noise = Noise::new(3);
    let rounded = |values: Vec<f64>| values.into_iter().map(f64::round).collect::<Vec<_>>();
    let input = by_rank(&Vec::from_iter((0..30).map(|rank| rounded(noise.around(50.0, 0.6, 1 + rank * 7 % 40)))));
    let distances = numbers(&run(W1Matrix::default(), &input), "distance");
    let means: Vec<f64> = distances.chunks(30).map(|row| row.iter().sum::<f64>() / 29.0).collect();
    assert_near(&numbers(&run(W1::default(), &input), "score"), &means, 1e-11);
}

#[test]
fn clusters_are_rebuilt_as_weighted_log_normals() {
    let sigma = 0.5f64;
    let p50 = [10.0, 20.0, 60.0];
    let clusters = table([
        ("rank", integers([0, 1, 1])),
        ("count", integers([5, 30, 10])),
        ("p50", floats(p50)),
        ("p99", floats(p50.map(|p50| p50 * (2.326 * sigma).exp()))),
    ]);
    // Where one distribution lies wholly above the other, W1 is the difference of their means.
    let expected = (0.75 * 20.0 + 0.25 * 60.0 - 10.0) * (sigma * sigma / 2.0).exp();
    assert_near(&numbers(&run(W1::default(), &clusters), "score"), &[expected; 2], 1e-9);
    assert_near(&numbers(&run(W1::default().value("p50"), &clusters), "score"), &[30.0; 2], 1e-12);
}

#[test]
fn w1_keeps_the_windows_of_kde_apart() {
    let clusters = run(Kde::default().group_by(["rank"]).window(2), &by_rank(&[[1.0; 4], [1.0, 1.0, 9.0, 9.0]]));
    let scores = run(W1::default(), &clusters);
    assert_eq!(whole(&scores, "window_end"), [2, 2, 4, 4]);
    assert_eq!(numbers(&scores, "score"), [0.0, 0.0, 8.0, 8.0]);
    assert_eq!(numbers(&run(W1::default().window(4), &clusters), "score"), [4.0, 4.0]);
}

#[test]
fn kde_keeps_values_at_or_below_zero_in_a_cluster_of_their_own() {
    for times in [1, 2_000] {
        let clusters = run(Kde::default(), &series(&[0.0, -0.0, -4.0, 7.0, 7.0].repeat(times)));
        assert_eq!(whole(&clusters, "count"), [3 * times as i64, 2 * times as i64]);
        assert_near(&numbers(&clusters, "p50"), &[0.0, 7.0], 0.01);
        assert!(clusters["log_lo"].is_null(0) && clusters["log_lo"].is_valid(1));
    }
}

#[test]
fn kde_cuts_a_valley_with_a_flat_floor() {
    for counts in [[50, 50], [4_000, 3]] {
        let values = [vec![1.0; counts[0]], vec![1_000.0; counts[1]]].concat();
        assert_eq!(whole(&run(Kde::default(), &series(&values)), "count"), counts.map(|count| count as i64));
    }
}

#[test]
fn kde_of_many_values_is_small_and_within_one_percent() {
    let mut noise = Noise::new(0);
    let modes = [noise.around(100.0, 0.05, 60_000), noise.around(300.0, 0.05, 40_000)];
    let mut kde = Driven::new(Kde::default(), &series(&modes.concat()));
    assert!(kde.operator.state_bytes() < 4_096);
    let clusters = kde.finish();
    assert_eq!(whole(&clusters, "count"), [60_000, 40_000]);
    assert_near(&numbers(&clusters, "p50"), &[100.0, 300.0], 0.01);
    assert_near(&numbers(&clusters, "p99"), &[111.63, 334.89], 0.011);
}

#[test]
fn kde_does_not_take_the_gaps_between_buckets_for_valleys() {
    let values: Vec<f64> =
        Noise::new(0).around(1.0, 0.05, 200_000).iter().map(|value| value.clamp(0.85, 1.15).powi(2)).collect();
    assert_eq!(run(Kde::default(), &series(&values)).num_rows(), 1);
}

#[test]
fn every_bucket_is_within_one_percent_of_its_values() {
    for value in (-4_000..4_000).map(|power| 1.173f64.powi(power)).flat_map(|value| [value, -value]) {
        let bucket = LogHistogram::from_iter([value]).buckets()[0];
        assert!((bucket.midpoint / value - 1.0).abs() < 0.01 && (bucket.low..=bucket.high).contains(&value), "{value}");
    }
}

#[test]
fn stored_histograms_merge_into_that_of_all_their_values() {
    let values = Noise::new(0).around(10.0, 0.8, 1_000);
    let rows = run(Histogram::default().window(100), &series(&values));
    let mut merged = LogHistogram::new();
    for (midpoint, count) in numbers(&rows, "midpoint").into_iter().zip(whole(&rows, "count")) {
        merged.add_times(midpoint, count as u64);
    }
    assert_eq!(merged.buckets(), LogHistogram::from_iter(values).buckets());
    assert_eq!(LogHistogram::from_iter([f64::NAN, f64::INFINITY]).quantile(0.5), None);
}

#[test]
fn an_exact_sum_is_the_rounded_true_sum_in_any_order() {
    let mut noise = Noise::new(0);
    let near_ties = [[1i128 << 100, 1 << 47, 1], [1 << 100, 1 << 47, -1], [1 << 100, 1 << 47, 0]].map(Vec::from);
    let wide =
        (0..200).map(|_| noise.around(1.0, 1.0, 12).iter().map(|x| x.powi(41).clamp(-1e30, 1e30) as i128).collect());
    for mut terms in near_ties.into_iter().chain(wide) {
        for _ in 0..terms.len() {
            terms.rotate_left(1);
            let sum: ExactSum = terms.iter().map(|&term| term as f64).collect();
            assert_eq!(sum.total(), terms.iter().sum::<i128>() as f64, "{terms:?}");
        }
    }
}
