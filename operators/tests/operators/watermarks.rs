//! When groups close, and what is left of them.

use lagline_core::Watermark;
use lagline_operators::{Jitter, Kde, W1, Zscore};

use crate::support::*;

fn step(before: i64) -> Watermark {
    Watermark::before("step", before)
}

#[test]
fn a_window_closes_when_the_watermark_reaches_its_end() {
    let input = by_rank(&[[1.0; 30]]);
    let mut kde = Driven::new(Kde::default().window(10), &input);
    assert_eq!(kde.advance(step(9)).num_rows(), 0);
    assert_eq!(kde.advance(Watermark::before("start_ns", 99)).num_rows(), 0);
    assert_eq!(whole(&kde.advance(step(25)), "window_start"), [0, 10]);
    assert_eq!(kde.watermarks, [0, 20].map(|start| Watermark::before("window_start", start)));

    kde.push(&input.slice(17, 5));
    assert_eq!(kde.notices(), ["late: rows that came after a watermark had passed them (3 times)"]);
    assert_eq!(whole(&kde.finish(), "count"), [12]);
}

#[test]
fn a_scoped_watermark_closes_only_its_own_groups() {
    let input = by_rank(&[[1.0; 20]; 3]);
    let mut kde = Driven::new(Kde::default().group_by(["rank"]).window(10), &input);
    assert_eq!(whole(&kde.advance(step(10).within("rank", 1)), "rank"), [1]);
    assert_eq!(whole(&kde.advance(Watermark::complete().within("rank", 1)), "window_start"), [10]);
    assert_eq!(kde.advance(Watermark::complete().within("rank", 2).within("job", "a")).num_rows(), 0);
    assert_eq!(whole(&kde.advance(Watermark::before("rank", 1)), "rank"), [0, 0]);
    let promised = [
        Watermark::before("window_start", 10).within("rank", 1),
        Watermark::complete().within("rank", 1),
        Watermark::before("rank", 1),
    ];
    assert_eq!(kde.watermarks, promised);

    kde.push(&input);
    assert_eq!(kde.notices(), ["late: rows that came after a watermark had passed them (40 times)"]);
    assert_eq!(whole(&kde.advance(Watermark::complete()), "count"), [20, 20]);
}

#[test]
fn a_comparison_waits_for_all_members() {
    let mut zscore = Driven::new(Zscore::default().window(1), &by_rank(&[[1.0]; 2]));
    assert_eq!(zscore.advance(Watermark::complete().within("rank", 0)).num_rows(), 0);
    assert_eq!(zscore.advance(step(1)).num_rows(), 2);
}

#[test]
fn the_watermarks_of_kde_close_the_windows_of_w1() {
    let mut kde = Driven::new(Kde::default().group_by(["rank"]).window(10), &by_rank(&[[1.0; 20], [2.0; 20]]));
    let mut w1 = Driven::new(W1::default(), &kde.advance(step(12)));
    assert_eq!(flagged(&w1.advance(kde.watermarks[0].clone())), [1]);
}

#[test]
fn a_row_behind_its_series_is_late() {
    let input = series(&[1.0, 1.0, 5.0, 5.0]);
    let mut jitter = Driven::new(Jitter::default().width(2), &input);
    assert_eq!(whole(&jitter.advance(step(3)), "window_end"), [2]);
    jitter.push(&input);
    assert_eq!(jitter.notices(), ["late: rows that came after a watermark had passed them (3 times)"]);
}

#[test]
fn state_stays_bounded_while_keys_come_and_go() {
    let rows =
        |at: i64| table([("rank", integers([at / 4])), ("step", integers([at])), ("duration_ns", integers([1]))]);
    let mut kde = Driven::new(Kde::default().group_by(["rank"]).window(10), &rows(0));
    for at in 1..1_000 {
        kde.push(&rows(at));
        assert!((1..2_000).contains(&kde.operator.state_bytes()));
        kde.advance(step(at));
    }
}

#[test]
fn a_series_that_stays_idle_is_evicted() {
    let mut jitter = Driven::new(Jitter::default().group_by(["rank"]), &by_rank(&[[1.0; 3]; 4]));
    for before in 1..=10_000 {
        jitter.advance(step(before));
    }
    let held = jitter.operator.state_bytes();
    jitter.advance(step(10_001));
    assert_eq!(jitter.notices(), ["skipped: idle series, ended to free their state (4 times)"]);
    assert!(jitter.operator.state_bytes() < held / 4);
}
