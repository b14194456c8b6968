//! However the rows come, they say the same, and little of them is held.

use lagline_core::arrow::array::{BooleanArray, RecordBatch};
use lagline_core::arrow::compute::filter_record_batch;
use lagline_core::{Message, Operator, OperatorFactory, Output, Watermark, columns, events};
use lagline_diagnosis::{Alert, Cause, Change, Watch};
use serde_json::json;

use super::timers::Timers;
use super::{activity, assert_one_fault, batches, diagnose, drive, feed, new_activity, new_watch, simulated, watch};
use crate::support::faults;

fn rows_where(batch: &RecordBatch, column: &str, is_kept: impl Fn(Option<i64>) -> bool) -> RecordBatch {
    let mask =
        BooleanArray::from_iter(columns::integers(batch, column).unwrap().iter().map(|value| Some(is_kept(value))));
    filter_record_batch(batch, &mask).unwrap()
}

fn cut(batches: &[RecordBatch], rows: usize) -> Vec<RecordBatch> {
    let pieces = |batch: &RecordBatch| {
        Vec::from_iter((0..batch.num_rows()).step_by(rows).map(|at| batch.slice(at, rows.min(batch.num_rows() - at))))
    };
    batches.iter().flat_map(pieces).collect()
}

#[tokio::test]
async fn stored_activity_is_diagnosed_as_the_events_are() {
    let mut inputs = Vec::new();
    for has_device in [false, true] {
        let mut job = Timers::new(1);
        job.has_device = has_device;
        inputs.push(job.healthy(10).lose_events(1).slow(8, 1.5).end().take());
    }
    for layout in [
        json!({"backend": "gloo"}),
        json!({"depth": "collectives"}),
        json!({"depth": "phases", "omit": ["starts"]}),
        json!({"depth": "steps"}),
    ] {
        inputs.push(simulated(&[layout, faults(&["compute:ranks=1,factor=1.6,from=8"])]).await);
    }
    for messages in inputs {
        let (expected, rows) = (diagnose(&batches(&messages)).await, cut(&activity(&messages), 7));
        assert_eq!(expected.findings.len(), 1, "{expected}");
        assert_eq!(diagnose(&rows).await, expected);
        let shuffled = rows.iter().rev().step_by(3).chain(rows.iter().rev()).chain(&rows[5..20]).cloned();
        assert_eq!(diagnose(&shuffled.collect::<Vec<_>>()).await, expected);
    }
}

/// A host that runs ahead has begun its next step, whose calls are not known yet at the watermark.
#[tokio::test]
async fn streamed_kernels_give_the_same_findings() {
    for layout in [json!({}), json!({"pipeline": 2, "data": 2}), json!({"sharding": "fsdp"})] {
        let messages =
            simulated(&[layout, faults(&["compute:ranks=1,factor=1.6,from=8", "loader:ranks=2,ms=90"])]).await;
        let (whole, streamed) = (diagnose(&batches(&messages)).await, diagnose(&activity(&messages)).await);
        assert_eq!(whole.findings.len(), streamed.findings.len(), "{whole}{streamed}");
        for (a, b) in std::iter::zip(&whole.findings, &streamed.findings) {
            assert_eq!((&a.summary, &a.names), (&b.summary, &b.names));
            assert!((a.cost - b.cost).abs() < 0.002, "{whole}{streamed}");
        }
    }
}

#[test]
fn alerts_do_not_depend_on_batches_repeats_or_the_order_of_ranks() {
    let rows = activity(&Timers::new(2).healthy(14).slow(6, 1.6).healthy(10).end().take());
    let expected = feed(&mut *new_watch(), &rows);
    assert_one_fault(&expected, Cause::Compute, &[2], 14, 16);
    assert_eq!(feed(&mut *new_watch(), &cut(&rows, 3)), expected);
    assert_eq!(feed(&mut *new_watch(), &[&rows[..62], &rows[30..], &rows[..]].concat()), expected);
    let of_rank = |steps: &[RecordBatch], rank| {
        Vec::from_iter(steps.iter().map(|batch| rows_where(batch, "rank", |own| own == Some(rank))))
    };
    let by_rank = rows.chunks(20).flat_map(|steps| (0..4).rev().flat_map(move |rank| of_rank(steps, rank)));
    assert_eq!(feed(&mut *new_watch(), &by_rank.collect::<Vec<_>>()), expected);
}

#[test]
fn a_silent_rank_does_not_hold_the_others_back() {
    let rows = activity(&Timers::new(3).healthy(20).slow(3, 1.6).take());
    for silent_from in [0, 20] {
        let without = rows[silent_from..].iter().map(|batch| rows_where(batch, "rank", |rank| rank != Some(0)));
        let alerts = feed(&mut *new_watch(), &Vec::from_iter(rows[..silent_from].iter().cloned().chain(without)));
        assert!(matches!(&alerts[..], [alert] if alert.finding.ranks == [2]), "{alerts:?}");
    }
}

#[test]
fn a_collector_can_start_in_the_middle_of_a_step() {
    let mut job = Timers::new(4);
    job.healthy(100).take();
    let mut messages = job.healthy(10).slow(4, 1.6).take();
    let Message::Batch(first) = &mut messages[0] else { panic!() };
    *first = first.slice(8, first.num_rows() - 8);
    assert_one_fault(&watch(&messages), Cause::Compute, &[2], 110, 112);
}

#[tokio::test]
async fn a_job_that_marks_no_steps_is_watched_in_windows() {
    let options =
        json!({"steps": 200, "layer_ms": 40, "layers": 4, "depth": "collectives", "omit": ["steps"], "overlap": false});
    for (fault, expected) in [(&[][..], &[][..]), (&["compute:ranks=1,factor=1.6,from=120"], &[[1]])] {
        let mut messages = Vec::new();
        let events = batches(&simulated(&[options.clone(), faults(fault)]).await);
        let first =
            events.iter().flat_map(|batch| columns::integers(batch, "start_ns").unwrap().iter().flatten().min()).min();
        for moment in (1..140).map(|second| first.unwrap() + second * 1_000_000_000) {
            let is_due =
                |start: Option<i64>| start.is_some_and(|start| (moment - 1_000_000_000..moment).contains(&start));
            messages.extend(events.iter().map(|batch| Message::Batch(rows_where(batch, "start_ns", is_due))));
            messages.push(Message::Watermark(Watermark::before("start_ns", moment)));
        }
        let alerts = feed(&mut *new_watch(), &activity(&messages));
        let opened = alerts.iter().filter(|alert| alert.change == Change::Opened);
        assert_eq!(Vec::from_iter(opened.map(|alert| &alert.finding.ranks[..])), expected, "{alerts:?}");
    }
}

#[test]
fn ranks_that_come_whole_one_after_the_other_are_replayed_at_the_end() {
    let events = batches(&Timers::new(5).healthy(14).slow(6, 1.6).take());
    let mut messages = Vec::new();
    for rank in 0..4 {
        messages.extend(events.iter().map(|batch| Message::Batch(rows_where(batch, "rank", |own| own == Some(rank)))));
        messages.push(Message::Watermark(Watermark::complete().within("job", "job-5").within("rank", rank)));
    }
    assert_one_fault(&watch(&messages), Cause::Compute, &[2], 14, 16);
}

#[test]
fn state_stays_flat_and_goes_with_its_job() {
    let (mut job, mut activity, mut watch) = (Timers::new(6), new_activity(), new_watch());
    let mut bytes_after = |job: &mut Timers| {
        feed(&mut *watch, &drive(&mut *activity, &job.take(), false));
        activity.state_bytes() + watch.state_bytes()
    };
    let early = bytes_after(job.healthy(20).slow(50, 1.6));
    assert!((1..early * 11 / 10).contains(&bytes_after(job.slow(100, 1.6))));
    assert_eq!(bytes_after(job.end()), 0);
}

#[test]
fn events_in_place_of_activity_are_refused() {
    let refusal = Watch::default().plan(&events::schema()).err().unwrap().to_string();
    assert!(refusal.contains("put the operator `activity` before it"), "{refusal}");
}

#[test]
fn each_of_300_running_jobs_opens_its_finding_once_and_only_silent_ones_are_forgotten() {
    let mut jobs = Vec::from_iter((0..300).map(|seed| (Timers::new(seed), new_activity())));
    jobs.iter_mut().for_each(|(job, _)| job.hiccups = (0.0, 0.0));
    let tick = |watch: &mut dyn Operator| {
        let mut out = Output::default();
        watch.tick(&mut out).unwrap();
        Vec::from_iter(batches(&out.take_messages()).iter().flat_map(|batch| Alert::from_batch(batch).unwrap()))
    };
    let (mut watch, mut alerts) = (new_watch(), Vec::new());
    for step in 0..16 {
        for (job, reducer) in &mut jobs {
            let messages = job.slow(1, if step < 10 { 1.0 } else { 2.0 }).take();
            alerts.extend(feed(&mut *watch, &drive(&mut **reducer, &messages, false)));
        }
        (0..60).for_each(|_| alerts.extend(tick(&mut *watch)));
    }
    assert!(alerts.iter().all(|alert| (alert.change, &alert.finding.ranks[..]) == (Change::Opened, &[2])));
    let told = std::collections::BTreeSet::from_iter(alerts.iter().map(|alert| &alert.finding.job));
    assert_eq!((alerts.len(), told.len()), (300, 300));
    assert_eq!(Vec::from_iter(tick(&mut *watch).iter().map(|alert| alert.change)), [Change::Closed; 300 - 256]);
}
