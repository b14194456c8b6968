//! Thresholds and the table of names, as users set them.

use lagline_core::events::{self, Clock, Event, EventBuilder, Kind};
use lagline_core::{BatchSource, Pipeline, Result};
use lagline_diagnosis::{Cause, Pattern, Report, Role, Thresholds, Vocabulary};
use lagline_reports::Diagnose;
use lagline_simulator::simulate::Simulate;
use serde_json::{Value, from_value, json};

use crate::support::{faults, job};

/// Four ranks. In every tenth step, rank 2 spends five steps' time in a phase of this name.
async fn with_long_phase(name: &str, vocabulary: Vocabulary) -> Report {
    let mut rows = EventBuilder::new();
    for (rank, step) in (0..4).flat_map(|rank| (0..40).map(move |step| (rank, step))) {
        let long = if step % 10 == 5 { 500 } else { 0 };
        let spans = [(Kind::Step, "step", 100 + long), (Kind::Phase, "forward", 100), (Kind::Phase, name, long)];
        for (kind, name, ms) in spans.into_iter().take(if rank == 2 && long > 0 { 3 } else { 2 }) {
            let mut event = Event::new(kind, name);
            (event.rank, event.step, event.clock) = (Some(rank), Some(step), Some(Clock::Host));
            event.duration_ns = Some(ms * 1_000_000);
            rows.push(&event).unwrap();
        }
    }
    let mut pipeline = Pipeline::new();
    let events = pipeline.source_instance("events", BatchSource::new(events::schema(), [rows.finish().unwrap()]));
    Diagnose::default().vocabulary(vocabulary).report(pipeline, events.unwrap()).await.unwrap()
}

async fn simulated(options: &[Value], thresholds: Thresholds) -> Result<Report> {
    let mut pipeline = Pipeline::new();
    let events = pipeline.source("events", from_value::<Simulate>(job(options).into()).unwrap())?;
    Diagnose::default().thresholds(thresholds).report(pipeline, events).await
}

#[tokio::test]
async fn a_word_inside_another_says_nothing() {
    assert_eq!(with_long_phase("validation", Vocabulary::default()).await.findings, []);
    let report = with_long_phase("cache_invalidation", Vocabulary::default()).await;
    assert_eq!(Vec::from_iter(report.findings.iter().map(|it| &it.ranks[..])), [[2]], "{report}");
}

#[tokio::test]
async fn an_added_name_changes_the_diagnosis() {
    let mut vocabulary = Vocabulary::default();
    vocabulary.add(Role::Evaluation, "held out").unwrap();
    vocabulary.add(Role::Loading, "next_shard").unwrap();
    assert_eq!(with_long_phase("score_heldOut", Vocabulary::default()).await.findings.len(), 1);
    assert_eq!(with_long_phase("score_heldOut", vocabulary.clone()).await.findings, []);
    assert_ne!(with_long_phase("Reader.nextShard", Vocabulary::default()).await.findings[0].cause, Cause::Host);
    assert_eq!(with_long_phase("Reader.nextShard", vocabulary).await.findings[0].cause, Cause::Host);
}

#[tokio::test]
async fn a_threshold_changes_the_diagnosis() {
    let creep = [json!({"steps": 60}), faults(&["compute:ranks=2,factor=1.5,from=10,ramp=50"])];
    let is_drift = |report: Report| report.findings.iter().any(|finding| finding.pattern == Pattern::Drift);
    let mut thresholds = Thresholds::default();
    assert!(is_drift(simulated(&creep, thresholds.clone()).await.unwrap()));
    thresholds.trend.min_steps = 100;
    assert!(!is_drift(simulated(&creep, thresholds.clone()).await.unwrap()));
    thresholds.trend.min_rise = f64::NAN;
    let error = simulated(&creep, thresholds).await.unwrap_err().to_string();
    assert!(error.contains("`trend.min_rise` is a share from 0 to 1"), "{error}");
}

#[tokio::test]
async fn thresholds_at_the_ends_of_their_ranges_still_give_a_report() {
    let listing = Thresholds::default().to_string();
    let names =
        Vec::from_iter(listing.lines().filter(|line| !line.starts_with('#')).filter_map(|it| it.split(' ').next()));
    // Each threshold ends up with the last value that it accepts.
    for values in [["1", "1", "0"], ["1", "1e6", "1e15"]] {
        let mut thresholds = Thresholds::default();
        for name in &names {
            assert!(values.iter().filter(|value| thresholds.set(&format!("{name}={value}")).is_ok()).count() > 0);
        }
        let options = [json!({"pipeline": 2}), faults(&["compute:ranks=2,factor=1.5,from=8"])];
        assert_eq!(simulated(&options, thresholds).await.unwrap().jobs[0].steps, 16);
    }
}

#[test]
fn an_option_is_a_text_a_list_or_a_table() {
    let mut expected = Thresholds::default();
    (expected.trend.min_steps, expected.clocks.slack_ns) = (20, 1e6);
    let forms = [
        json!("trend.min_steps=20, clocks.slack_ns = 1e6"),
        json!(["trend.min_steps=20", "clocks.slack_ns=1e6"]),
        json!({"trend": {"min_steps": 20}, "clocks.slack_ns": 1e6}),
    ];
    forms.into_iter().for_each(|form| assert_eq!(from_value::<Thresholds>(form).unwrap(), expected));
    let [table, text] =
        [json!({"loading": ["a", "b c"]}), json!("loading=a,loading=b_c")].map(from_value::<Vocabulary>);
    assert_eq!(table.unwrap(), text.unwrap());
}

#[test]
fn a_wrong_setting_says_what_is_wrong() {
    let refusals = [
        (Thresholds::default().set("trend.min_stpes=3"), "did you mean `trend.min_steps`?"),
        (Thresholds::default().set("trnd.min_steps=3"), "did you mean `trend`?"),
        (Thresholds::default().set("trend.min_steps=2.5"), "a whole number from 1 to 1e6, not `2.5`"),
        (Thresholds::default().set("trend.min_rise=5%"), "a share from 0 to 1, not `5%`"),
        (Thresholds::default().set("trend.min_rise"), "write NAME=VALUE"),
        (Vocabulary::default().set("loadng=x"), "did you mean `loading`?"),
        (Vocabulary::default().set("loading=--"), "needs a word"),
    ];
    for (outcome, expected) in refusals {
        let error = outcome.unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}
