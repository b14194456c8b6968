//! Each fault raises one alert, soon, and nothing else does.

use lagline_core::arrow::array::BooleanArray;
use lagline_core::arrow::compute::filter_record_batch;
use lagline_core::{Message, Pipeline, Result, Watermark, columns};
use lagline_diagnosis::{Candidate, Cause, Change, Detector, JobView, Pattern, Watch};
use lagline_sources::Files;
use lagline_testing::repository;
use serde_json::json;

use super::timers::Timers;
use super::{assert_one_fault, simulated, watch, watch_with};
use crate::support::faults;

#[test]
fn a_rank_that_slows_down_is_named_by_its_third_slow_step() {
    for (seed, factor) in (0..6).zip([1.35, 1.6, 3.0].into_iter().cycle()) {
        let mut job = Timers::new(seed);
        job.has_device = seed >= 3;
        assert_one_fault(&watch(&job.healthy(14).slow(6, factor).take()), Cause::Compute, &[2], 14, 16);
    }
}

#[test]
fn a_loader_that_slows_down_is_named_too() {
    for has_device in [false, true] {
        let mut job = Timers::new(7);
        job.has_device = has_device;
        job.healthy(14).run(6, |rank, phase| if (rank, phase) == (1, "data loading") { 120.0 } else { 0.0 });
        let alerts = watch(&job.take());
        assert_one_fault(&alerts, Cause::Host, &[1], 14, 16);
        assert_eq!(alerts[0].finding.names, ["data loading"]);
    }
}

#[test]
fn a_long_fault_keeps_its_onset_and_its_cost_and_closes_when_it_is_over() {
    let alerts = watch(&Timers::new(8).healthy(40).slow(80, 1.6).healthy(30).take());
    assert_one_fault(&alerts, Cause::Compute, &[2], 40, 42);
    let closed = &alerts[1];
    assert_eq!((closed.at_step, closed.finding.last_step), (Some(127), Some(119)), "{closed}");
    // 108 ms in a step of about 305.
    assert!((0.3..0.4).contains(&closed.finding.cost), "{closed:?}");
}

#[test]
fn a_short_calm_does_not_close_a_fault_and_a_long_one_does() {
    let alerts =
        watch(&Timers::new(9).healthy(14).slow(8, 1.6).healthy(4).slow(8, 1.6).healthy(20).slow(4, 1.6).take());
    assert_one_fault(&alerts[..2], Cause::Compute, &[2], 14, 16);
    assert_one_fault(&alerts[2..], Cause::Compute, &[2], 54, 56);
    assert_ne!(alerts[0].id, alerts[2].id);
}

#[test]
fn a_healthy_job_with_hiccups_and_routines_gives_no_alert() {
    let mut job = Timers::new(10);
    for _ in 0..4 {
        job.healthy(25).run(1, |rank, phase| if (rank, phase) == (3, "backward") { 900.0 } else { 0.0 });
        job.healthy(12).run(1, |_, phase| if phase == "evaluation" { 2000.0 } else { 0.0 });
        job.run(1, |rank, phase| if (rank, phase) == (0, "checkpoint") { 5000.0 } else { 0.0 });
    }
    assert_eq!(watch(&job.take()), []);
}

#[test]
fn steps_that_lost_events_raise_no_alarm() {
    let mut job = Timers::new(11);
    job.healthy(14);
    (0..6).for_each(|_| _ = job.lose_events(0).slow(1, 1.6));
    assert_eq!(watch(&job.healthy(10).take()), []);
}

#[tokio::test]
async fn simulated_faults_are_told_once_in_every_layout() {
    for layout in
        [json!({}), json!({"sharding": "fsdp"}), json!({"pipeline": 2, "data": 2}), json!({"backend": "gloo"})]
    {
        let job = [
            layout,
            json!({"warmup": 2, "eval_every": 7, "layer_ms": 40}),
            faults(&["compute:ranks=1,factor=1.6,from=10"]),
        ];
        assert_one_fault(&watch(&simulated(&job).await), Cause::Compute, &[1], 10, 12);
    }
}

#[tokio::test]
async fn a_fault_of_all_ranks_stays_open_when_its_onset_is_long_past() {
    let job = [json!({"steps": 70, "depth": "steps"}), faults(&["compute:ranks=0-3,factor=1.5,from=12"])];
    let alerts = watch(&simulated(&job).await);
    assert_one_fault(&alerts, Cause::Slowdown, &[], 12, 15);
    assert_eq!((alerts[1].at_step, alerts[1].finding.last_step), (Some(69), Some(69)));
}

#[tokio::test]
async fn a_stall_that_keeps_coming_is_one_fault() {
    let job = [json!({"steps": 44, "data": 2}), faults(&["gc:ranks=1,ms=200,steps=9+19+29+39"])];
    let alerts = watch(&simulated(&job).await);
    assert_one_fault(&alerts, Cause::Host, &[1], 9, 31);
    assert_eq!(
        (alerts[1].finding.pattern, &alerts[1].finding.steps[..]),
        (Pattern::Intermittent, &[9, 19, 29, 39][..])
    );
    // Step 9 has left the window by then.
    assert!(alerts[1].finding.summary.ends_with("in each of steps 9, 19, 29 and 39"), "{}", alerts[1]);
}

struct HotGpu;

impl Detector for HotGpu {
    fn name(&self) -> &str {
        "hot_gpu"
    }

    fn detect(&self, job: &JobView) -> Result<Vec<Candidate>> {
        let propose = |&step: &usize| {
            let by = job.rank_step(0, step)?.busy_ns / job.rank_step(2, step)?.busy_ns;
            let candidate = Candidate::new(Cause::Custom("hot_gpu"), [2], [step]).scale_work(2, step, by);
            (by < 0.8).then(|| candidate.summary("it is hot").evidence("its fan has stopped").advice("Cool it."))
        };
        Ok(job.judged_steps().iter().filter_map(propose).collect())
    }
}

#[tokio::test]
async fn an_alert_has_the_cause_and_the_sentences_of_a_users_detector() {
    let job = [json!({"steps": 48}), faults(&["compute:ranks=2,factor=1.6,from=10"])];
    let alerts = watch_with(Watch::default().detector(HotGpu), &simulated(&job).await);
    assert_one_fault(&alerts, Cause::Custom("hot_gpu"), &[2], 10, 13);
    for finding in alerts.iter().map(|alert| &alert.finding) {
        assert!(finding.summary.ends_with(": it is hot, in every step from step 10 on"), "{finding:?}");
        assert!(
            finding.evidence.contains(&"its fan has stopped".into()) && finding.advice == "Cool it.",
            "{finding:?}"
        );
    }
}

/// A recording's steps one by one, each with its watermark.
async fn replayed(recording: &str) -> Vec<Message> {
    let mut pipeline = Pipeline::new();
    let events = pipeline.source("files", Files::new([repository("bench/recordings").join(recording)])).unwrap();
    let (events, mut messages) = (pipeline.collect(events).await.unwrap(), Vec::new());
    for step in 0..40 {
        for batch in &events {
            let steps = columns::integers(batch, "step").unwrap();
            let mask = BooleanArray::from_iter(steps.iter().map(|own| Some(own.unwrap_or(0) == step)));
            messages.push(Message::Batch(filter_record_batch(batch, &mask).unwrap()));
        }
        messages.push(Message::Watermark(Watermark::before("step", step + 1)));
    }
    messages
}

#[tokio::test]
async fn real_jobs_are_told_as_they_run() {
    for recording in ["healthy-2-ranks", "healthy-3-ranks", "healthy-4-ranks"] {
        assert_eq!(watch(&replayed(recording).await), [], "{recording}");
    }
    assert_one_fault(&watch(&replayed("compute-onset").await), Cause::Compute, &[2], 9, 11);
    assert_one_fault(&watch(&replayed("loader-onset").await), Cause::Host, &[3], 10, 12);
    for (recording, cause, ranks) in
        [("compute", Cause::Compute, &[0][..]), ("loader", Cause::Host, &[1]), ("loader-all-ranks", Cause::Host, &[])]
    {
        let alerts = watch(&replayed(recording).await);
        let told =
            Vec::from_iter(alerts.iter().map(|alert| (alert.change, alert.finding.cause, &alert.finding.ranks[..])));
        assert_eq!(told, [(Change::Opened, cause, ranks), (Change::Closed, cause, ranks)], "{recording}");
    }
}

#[tokio::test]
async fn a_costly_shift_on_a_noisy_host_is_not_called_slight() {
    let mut job = Timers::new(1);
    job.hiccups = (0.5, 60.0);
    job.healthy(30).run(30, |_, phase| if phase == "backward" { 70.0 } else { 0.0 });
    let report = super::diagnose(&super::batches(&job.end().take())).await;
    let note = report.notes.iter().find(|note| note.text.contains("from step 30 on"));
    assert!(note.is_some_and(|note| note.kind == "unclear" && !note.text.contains("slight")), "{report}");
}
