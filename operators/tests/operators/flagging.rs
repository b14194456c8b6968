//! Who is called slow, and who is not.

use lagline_operators::{Kde, W1, Zscore};

use crate::support::{Driven, Noise, by_rank, flagged, run};

/// The ranks that `zscore` flags. `w1` has to agree.
fn slow(ranks: &[Vec<f64>]) -> Vec<i64> {
    let input = by_rank(ranks);
    let by_mean = flagged(&Driven::new(Zscore::default(), &input).finish());
    assert_eq!(by_mean, flagged(&Driven::new(W1::default(), &input).finish()));
    by_mean
}

fn noisy(seed: u64, means: impl IntoIterator<Item = f64>, share: f64, samples: usize) -> Vec<Vec<f64>> {
    let mut noise = Noise::new(seed);
    means.into_iter().map(|mean| noise.around(mean, share, samples)).collect()
}

#[test]
fn equal_ranks_with_noise_flag_nobody() {
    for (ranks, seeds) in [(2, 200), (4, 200), (8, 100), (1_000, 4)] {
        for (samples, seed) in [1, 2, 20].into_iter().flat_map(|samples| (0..seeds).map(move |seed| (samples, seed))) {
            assert_eq!(
                slow(&noisy(seed, vec![100.0; ranks], 0.02, samples)),
                [0; 0],
                "{ranks} × {samples}, seed {seed}"
            );
        }
    }
}

#[test]
fn equal_ranks_flag_nobody_through_kde() {
    for (ranks, samples) in [2, 4, 8, 200].into_iter().flat_map(|ranks| [(ranks, 1), (ranks, 50)]) {
        let clusters = run(Kde::default().group_by(["rank"]), &by_rank(&noisy(1, vec![100.0; ranks], 0.02, samples)));
        assert_eq!(flagged(&run(W1::default(), &clusters)), [0; 0]);
    }
}

#[test]
fn wide_noise_is_measured_and_allowed_for() {
    for seed in 0..20 {
        assert_eq!(slow(&noisy(seed, [100.0; 4], 0.25, 20)), [0; 0], "seed {seed}");
        assert_eq!(slow(&noisy(seed, [100.0; 200], 0.1, 1)), [0; 0], "seed {seed}");
    }
}

#[test]
fn one_slow_rank_or_half_of_them_are_flagged() {
    for (ranks, first_slow) in [(2, 1), (3, 2), (4, 3), (4, 2), (8, 7), (8, 4), (1_000, 999), (1_000, 500)] {
        for (samples, ratio) in [(1, 1.5), (20, 1.15)] {
            for seed in 0..(400 / ranks).clamp(1, 40) {
                let means = (0..ranks).map(|rank| if rank < first_slow { 100.0 } else { 100.0 * ratio });
                let expected = Vec::from_iter(first_slow..ranks);
                assert_eq!(slow(&noisy(seed as u64, means, 0.02, samples)), expected, "{samples} samples, seed {seed}");
            }
        }
    }
}

#[test]
fn a_fast_rank_flags_neither_itself_nor_the_others() {
    for ranks in [3, 4, 8] {
        let means = (0..ranks).map(|rank| if rank == 0 { 30.0 } else { 100.0 });
        assert_eq!(slow(&noisy(0, means, 0.02, 20)), [0; 0]);
    }
}

#[test]
fn a_difference_has_to_matter() {
    let ranks = noisy(0, [100.0, 100.0, 104.0, 100.0], 0.01, 500);
    assert_eq!(slow(&ranks), [0; 0]);
    assert_eq!(flagged(&run(Zscore::default().ratio(1.03), &by_rank(&ranks))), [2]);
}

#[test]
fn one_spike_does_not_make_a_rank_slow_but_a_slow_period_does() {
    let mut ranks = noisy(0, [100.0; 4], 0.02, 40);
    ranks[1][7] = 5_000.0;
    ranks[3][30..].fill(300.0);
    assert_eq!(slow(&ranks), [3]);
}

#[test]
fn a_lone_member_has_no_score() {
    let input = by_rank(&[[1.0, 2.0]]);
    assert!(run(Zscore::default(), &input)["z"].is_null(0));
    assert!(run(W1::default(), &input)["score"].is_null(0));
    assert_eq!(slow(&[vec![1.0, 2.0]]), [0; 0]);
}
