//! A drift is one finding: in a whole job, in one that is judged in chunks, and live.

use lagline_core::events;
use lagline_core::events::{Event, EventBuilder, Kind};
use lagline_diagnosis::{Finding, Pattern};
use lagline_simulator::simulate::Simulate;
use serde_json::json;

use super::*;

/// The findings of the whole job, those of its chunks, and the last word of each alert.
async fn three_views(messages: &[Message], stretch_rows: usize) -> [Vec<Finding>; 3] {
    let mut pipeline = Pipeline::new();
    let source = BatchSource::new(events::schema(), batches(messages));
    let events = pipeline.source_instance("events", source).unwrap();
    let long = Diagnose::default().stretch_rows(stretch_rows).report(pipeline, events).await.unwrap();
    let closed = watch(messages).into_iter().filter(|alert| alert.change == Change::Closed);
    [diagnose(&batches(messages)).await.findings, long.findings, closed.map(|alert| alert.finding).collect()]
}

/// Asserts these causes, ranks, patterns and first steps in each view, and returns the views.
async fn assert_finds(options: Value, expected: &[(Cause, &[i64], Pattern, i64)]) -> [Vec<Finding>; 3] {
    let messages = simulated(&[json!({"depth": "phases", "steps": 100}), options]).await;
    let views = three_views(&messages, 500).await;
    for findings in &views {
        assert_eq!(findings.len(), expected.len(), "{views:#?}");
        for &(cause, ranks, pattern, first) in expected {
            let is_it = |it: &Finding| (it.cause, &it.ranks[..], it.pattern) == (cause, ranks, pattern);
            assert!(findings.iter().any(|it| is_it(it) && it.first_step.unwrap().abs_diff(first) <= 3), "{views:#?}");
        }
    }
    views
}

/// A log's step times, in seconds, with 2% of noise.
fn log(steps: i64, seconds: impl Fn(f64) -> f64) -> Vec<Message> {
    let (mut rows, mut state) = (EventBuilder::new(), 1_u64);
    for step in 0..steps {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        let noise = 0.04 * ((state >> 40) as f64 / f64::from(1 << 24) - 0.5);
        let mut event = Event::new(Kind::Step, "step");
        (event.step, event.duration_ns) = (Some(step), Some((1e9 * seconds(step as f64) * (1.0 + noise)) as i64));
        rows.push(&event).unwrap();
    }
    vec![Message::Batch(rows.finish().unwrap())]
}

fn patterns(findings: &[Finding]) -> Vec<&'static str> {
    let mut patterns = Vec::from_iter(findings.iter().map(|finding| finding.pattern.as_str()));
    patterns.sort_unstable();
    patterns
}

#[tokio::test]
async fn a_drift_has_its_rate_over_30_steps_or_30_000() {
    for steps in [30, 30_000] {
        let rate = 0.4 / steps as f64;
        let report = diagnose(&batches(&log(steps, |step| 1.0 + rate * step))).await;
        assert_eq!(patterns(&report.findings), ["drift"], "{report}");
        let drift = &report.findings[0];
        assert!((drift.rate_ms_per_step.unwrap() / (1e3 * rate) - 1.0).abs() < 0.05, "{report}");
        assert!((drift.cost - 0.2 / 1.2).abs() < 0.02 && drift.summary.contains("s a step, to 1."), "{report}");
    }
}

#[tokio::test]
async fn step_times_alone_tell_drifts_from_steps() {
    type Shape = fn(f64) -> f64;
    let shapes: [(Shape, &[&str]); 7] = [
        (|step| 1.0 + step / 2000.0, &["drift"]),
        (|step| 1.0 + (step / 50.0 - 1.0).clamp(0.0, 0.6), &["drift"]),
        (|step| 1.0 + (step / 170.0).fract() / 2.0, &["drift"]),
        (|step| 1.0 + (step / 60.0).floor() / 10.0, &["drift"]),
        (|step| 1.0 + step / 1000.0 + if step < 250.0 { 0.0 } else { 0.4 }, &["drift", "onset"]),
        (|step| if step < 250.0 { 1.0 } else { 1.3 }, &["onset"]),
        (|step| 1.4 - step / 1000.0, &[]),
    ];
    for (index, (shape, expected)) in shapes.into_iter().enumerate() {
        let views = three_views(&log(400, shape), 100).await;
        // Stairs are onsets until there are enough of them, and an alert cannot be taken back.
        for findings in &views[..if index == 3 { 2 } else { 3 }] {
            assert_eq!(patterns(findings), expected, "shape {index}: {views:#?}");
        }
    }
}

#[tokio::test]
async fn the_part_that_grows_gives_the_cause_the_ranks_and_the_cost() {
    for (fault, depth, cause, ranks, first) in [
        ("compute:ranks=2,factor=1.5,ramp=100", "phases", Cause::Compute, &[2][..], 0),
        ("compute:ranks=2,factor=1.5,ramp=100", "collectives", Cause::Slowdown, &[2], 0),
        ("compute:ranks=0-3,factor=1.5,ramp=40,reset=40", "phases", Cause::Compute, &[], 0),
        ("loader:ranks=1,ms=40,from=30,ramp=40", "phases", Cause::Host, &[1], 30),
    ] {
        let options = json!({"depth": depth, "steps": 100, "faults": [fault]});
        let job: Simulate = serde_json::from_value(crate::support::job(std::slice::from_ref(&options)).into()).unwrap();
        let [whole, long, _] = assert_finds(options, &[(cause, ranks, Pattern::Drift, first)]).await;
        let cost = job.truth().unwrap().faults[0].cost;
        assert!(
            (whole[0].cost - cost).abs() < 0.03 && (long[0].cost - cost).abs() < 0.03,
            "{cost} {whole:#?} {long:#?}"
        );
    }
}

#[tokio::test]
async fn a_link_that_degrades_is_one_drift() {
    let faults = ["link:ranks=1,factor=12,ramp=40"];
    let job = json!({"depth": "collectives", "steps": 40, "tensor": 2, "overlap": false, "faults": faults});
    assert_finds(job, &[(Cause::Communication, &[1], Pattern::Drift, 0)]).await;
}

#[tokio::test]
async fn a_step_on_top_of_a_drift_is_a_second_finding() {
    for rank in [0, 2] {
        let step = format!("compute:ranks={rank},factor=1.6,from=55");
        let expected = [(Cause::Compute, &[2][..], Pattern::Drift, 0), (Cause::Compute, &[rank], Pattern::Onset, 55)];
        assert_finds(json!({"faults": ["compute:ranks=2,factor=1.5,ramp=100", step]}), &expected).await;
    }
}

#[tokio::test]
async fn so_are_stalls() {
    let faults = ["compute:ranks=0-3,factor=1.5,ramp=50", "gc:ranks=1,ms=900,steps=10+24+41"];
    let report =
        diagnose(&batches(&simulated(&[json!({"steps": 50, "depth": "phases", "faults": faults})]).await)).await;
    assert_eq!(patterns(&report.findings), ["drift", "intermittent"], "{report}");
    assert!(report.findings.iter().any(|finding| finding.steps == [10, 24, 41]), "{report}");
}
