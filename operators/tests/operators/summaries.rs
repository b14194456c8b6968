use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::Int64Type;
use lagline_core::events::{Clock, Event, EventBuilder, Kind};
use lagline_core::{Message, OperatorFactory, Watermark, columns, events};
use lagline_operators::{Kde, LogHistogram, Summarize};

use crate::support::{Driven, Noise, assert_near, numbers, run, run_on, whole};

/// Each a rank, a step, a name and a duration.
fn kernels<'a>(rows: impl IntoIterator<Item = (i64, Option<i64>, &'a str, f64)>) -> RecordBatch {
    let mut batch = EventBuilder::new();
    for (rank, step, name, duration) in rows {
        let mut event = Event::new(Kind::Kernel, name);
        (event.job, event.rank, event.step, event.duration_ns) = (Some("run"), Some(rank), step, Some(duration as i64));
        batch.push(&event).unwrap();
    }
    batch.finish().unwrap()
}

#[test]
fn clusters_are_those_of_kde_with_exact_sums_and_their_histograms() {
    let mut noise = Noise::new(1);
    let modes = [noise.around(2e4, 0.03, 900), noise.around(7e5, 0.03, 300)];
    let input = kernels(modes.concat().into_iter().map(|duration| (0, Some(0), "gemm", duration)));
    let (summaries, exact) = (run(Summarize::default(), &input), run(Kde::default(), &input));
    assert_eq!(whole(&summaries, "count"), [900, 300]);
    assert_eq!(whole(&summaries, "sum_ns"), modes.each_ref().map(|mode| mode.iter().map(|ns| *ns as i64).sum::<i64>()));
    for column in ["p50", "p99"] {
        assert_near(&numbers(&summaries, column), &numbers(&exact, column), 0.01);
    }

    let histogram: LogHistogram = modes.concat().into_iter().map(f64::trunc).collect();
    let expected = histogram.buckets().into_iter().map(|bucket| (i64::from(bucket.index), bucket.count as i64));
    let lists = summaries["counts"]
        .as_list::<i32>()
        .iter()
        .map(|list| list.unwrap().as_primitive::<Int64Type>().values().to_vec());
    let stored =
        whole(&summaries, "first_bucket").into_iter().zip(lists).flat_map(|(first, counts)| (first..).zip(counts));
    assert_eq!(Vec::from_iter(stored.filter(|(_, count)| *count > 0)), Vec::from_iter(expected));
}

#[test]
fn the_two_clocks_of_a_range_stay_apart_and_odd_durations_are_counted() {
    let mut rows = EventBuilder::new();
    for (clock, duration) in [(Clock::Host, 0), (Clock::Host, i64::MAX), (Clock::Device, 900), (Clock::Device, -1)] {
        let mut event = Event::new(Kind::Phase, "forward");
        (event.clock, event.duration_ns) = (Some(clock), Some(duration));
        rows.push(&event).unwrap();
    }
    let mut driven = Driven::new(Summarize::default(), &rows.finish().unwrap());
    let summaries = driven.finish();
    let clocks = columns::texts(&summaries, "clock").unwrap();
    assert_eq!([0, 1, 2].map(|row| clocks.get(row).unwrap()), ["device", "host", "host"]);
    assert_eq!(whole(&summaries, "sum_ns"), [900, 0, i64::MAX]);
    assert!(driven.notices()[0].contains("null or negative"));
}

#[test]
fn a_window_comes_at_its_ranks_watermark_and_late_rows_add_to_it() {
    let steps = |rank| (0..25).map(move |step| (rank, Some(step), "gemm", 1000.0));
    let mut driven = Driven::new(Summarize::default().window(10), &kernels(steps(0).chain(steps(1))));
    let before = |step| Watermark::before("step", step).within("job", "run").within("rank", 1);
    assert_eq!(driven.advance(before(9)).num_rows(), 0);
    let closed = driven.advance(before(22));
    assert_eq!(
        ["rank", "window_start", "window_end", "count"].map(|it| whole(&closed, it)),
        [[1, 1], [0, 10], [10, 20], [10, 10]]
    );

    driven.push(&kernels([(1, Some(3), "gemm", 1000.0)]));
    assert_eq!(whole(&driven.advance(before(23)), "count"), [1]);
    let rest = driven.advance(Watermark::complete().within("job", "run"));
    assert_eq!((whole(&rest, "count"), driven.operator.state_bytes()), (vec![10, 10, 5, 5], 0));
}

#[test]
fn a_job_without_steps_is_summed_up_as_time_passes() {
    let mut driven = Driven::new(Summarize::default().window(10), &kernels([(0, None, "gemm", 1000.0)]));
    let rows =
        [1, 59, 61].map(|second| driven.advance(Watermark::before("start_ns", second * 1_000_000_000)).num_rows());
    assert_eq!(rows, [0, 0, 1]);
}

#[test]
fn batches_and_threads_leave_no_trace() {
    let durations = Noise::new(2).around(5e4, 0.3, 3000).into_iter();
    let input = kernels(
        (0..).zip(durations).map(|(row, ns)| (row % 5, Some(row / 100), ["a", "b", "c"][row as usize % 3], ns)),
    );
    let text = |rows: usize, threads| {
        let batches = (0..3000).step_by(rows).rev().map(|at| Message::Batch(input.slice(at, rows))).collect();
        let output = run_on(Summarize::default().window(10), &input, batches, threads);
        arrow::util::pretty::pretty_format_batches(&[output]).unwrap().to_string()
    };
    assert_eq!(text(3000, 1), text(30, 3));
}

#[test]
fn an_empty_window_is_refused() {
    let error = Summarize::default().window(0).plan(&events::schema()).unwrap_err();
    assert!(error.to_string().contains("option `window` must be at least 1 step"));
}

#[test]
fn parts_count_each_event_once_and_come_less_often_for_more_names() {
    let names = Vec::from_iter((0..250).map(|name| format!("kernel{name}")));
    let step = |step| {
        let of_rank = |(rank, count)| names[..count].iter().map(move |name: &String| (rank, Some(step), &**name, 1e3));
        kernels([(0, 5), (1, 250)].into_iter().flat_map(of_rank))
    };
    let mut driven = Driven::new(Summarize::default().window(100).in_parts(), &step(0));
    let mut parts = Vec::new();
    for number in 1..=10 {
        parts.push(driven.tick());
        driven.push(&step(number));
    }
    assert_eq!(Vec::from_iter(parts.iter().map(RecordBatch::num_rows)), [255, 5, 5, 5, 5, 255, 5, 5, 5, 5]);
    parts.extend([driven.advance(Watermark::before("step", 100)), driven.tick(), driven.finish()]);
    assert_eq!(parts.iter().flat_map(|part| whole(part, "count")).sum::<i64>(), 11 * 255);
}
