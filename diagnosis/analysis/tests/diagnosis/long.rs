//! Jobs that are judged in chunks, from disk, get the answers that they would get whole.

use lagline_core::arrow::array::RecordBatch;
use lagline_core::arrow::util::pretty::pretty_format_batches;
use lagline_core::{Options, Pipeline, Registry, Scan, Settings, columns};
use lagline_diagnosis::{Report, Verdict};
use lagline_reports::Diagnose;
use serde_json::{Value, json};

use crate::support::{diagnose_with, faults, job};

/// Few enough that 130 steps make four chunks, and that events and rows both go to disk.
const STRETCH_ROWS: usize = 1000;

fn long_job(options: &[Value]) -> Options {
    job(&[&[json!({"steps": 130})], options].concat())
}

fn simulated(job: &Options) -> (Pipeline, lagline_core::Node, Registry) {
    let (mut registry, mut pipeline) = (Registry::new(), Pipeline::new());
    lagline_reports::register(&mut registry).unwrap();
    lagline_simulator::register(&mut registry).unwrap();
    let events = pipeline.registered_source("events", &registry, "simulate", job, &Scan::default()).unwrap();
    (pipeline, events, registry)
}

async fn assert_same_as_whole(options: &[Value]) -> Report {
    let job = long_job(options);
    let whole = diagnose_with(&job, Settings::default()).await;
    let (pipeline, events, _) = simulated(&job);
    let long = Diagnose::default().stretch_rows(STRETCH_ROWS).report(pipeline, events).await.unwrap();
    let context = format!("{options:?}\n{whole}\n{long}");
    assert_eq!(long.jobs[0].trust[0], "130 steps, judged in 4 chunks", "{context}");
    assert_eq!((long.verdict, long.findings.len()), (whole.verdict, whole.findings.len()), "{context}");
    for expected in &whole.findings {
        let is_it =
            |found: &&lagline_diagnosis::Finding| (found.cause, &found.ranks) == (expected.cause, &expected.ranks);
        let found = long.findings.iter().find(is_it).expect(&context);
        assert_eq!(
            (found.pattern, found.first_step, found.last_step, &found.steps),
            (expected.pattern, expected.first_step, expected.last_step, &expected.steps),
            "{context}"
        );
        assert!((found.cost - expected.cost).abs() < 0.02, "{context}");
        assert!((found.active_cost - expected.active_cost).abs() < 0.03, "{context}");
    }
    let [whole_job, long_job] = [&whole, &long].map(|report| &report.jobs[0]);
    assert!((long_job.slowdown.unwrap_or(0.0) - whole_job.slowdown.unwrap_or(0.0)).abs() < 0.03, "{context}");
    assert_eq!(long_job.split.map(|split| split.busy as f32), whole_job.split.map(|split| split.busy as f32));
    long
}

#[tokio::test]
async fn a_healthy_job_keeps_all_the_steps_of_its_notes() {
    let report = assert_same_as_whole(&[json!({"warmup": 2, "checkpoint_every": 25})]).await;
    assert_eq!(report.verdict, Verdict::Healthy);
    let steps = |kind| &report.notes.iter().find(|note| note.kind == kind).unwrap().steps[..];
    assert_eq!((steps("warm_up"), steps("checkpoint")), (&[0, 1][..], &[24, 49, 74, 99, 124][..]));
}

#[tokio::test]
async fn a_fault_has_one_finding_wherever_it_begins_and_ends() {
    // The chunks begin at steps 32, 65 and 97.
    for (steps, words) in [
        ("from=0", "in every step"),
        ("from=64", "in every step from step 64 on"),
        ("from=65", "in every step from step 65 on"),
        ("from=126", "in every step from step 126 on"),
    ] {
        let report = assert_same_as_whole(&[faults(&[&format!("compute:ranks=2,factor=1.5,{steps}")])]).await;
        assert!(report.findings[0].summary.ends_with(words), "{report}");
    }
}

#[tokio::test]
async fn a_slowdown_of_all_ranks_is_not_taken_for_normal_in_later_chunks() {
    for depth in ["kernels", "phases"] {
        let report =
            assert_same_as_whole(&[json!({"depth": depth}), faults(&["compute:ranks=0-3,factor=1.4,from=45"])]).await;
        assert_eq!((report.findings[0].first_step, report.findings[0].last_step), (Some(45), Some(129)));
    }
}

#[tokio::test]
async fn ranks_that_slow_down_one_after_another_keep_their_own_onsets() {
    let two = faults(&["compute:ranks=1,factor=1.5,from=20", "compute:ranks=6,factor=1.5,from=50"]);
    let job = long_job(&[json!({"data": 8}), two]);
    let (pipeline, events, _) = simulated(&job);
    let report = Diagnose::default().stretch_rows(STRETCH_ROWS).report(pipeline, events).await.unwrap();
    let found =
        Vec::from_iter(report.findings.iter().map(|found| (&found.ranks[..], found.first_step, found.last_step)));
    assert_eq!(found, [(&[1][..], Some(20), Some(129)), (&[6][..], Some(50), Some(129))], "{report}");
}

#[tokio::test]
async fn rare_stalls_and_slow_links_are_joined_too() {
    let stalls = assert_same_as_whole(&[faults(&["gc:ranks=3,ms=900,steps=10+31+32+64+66+120"])]).await;
    assert!(stalls.findings[0].steps.len() >= 6, "{stalls}");
    assert_same_as_whole(&[json!({"tensor": 2, "overlap": false}), faults(&["link:ranks=5,factor=8,from=40"])]).await;
}

#[tokio::test]
async fn the_tables_have_each_row_once() {
    let job = long_job(&[]);
    let rows = async |table: &str, names: &[&str], stretch_rows: usize| {
        let (mut pipeline, events, registry) = simulated(&job);
        let options = json!({"table": table, "stretch_rows": stretch_rows}).as_object().unwrap().clone();
        let node = pipeline.registered_operator(table, &[events], &registry, "diagnose", &options).unwrap();
        let pick = |batch: RecordBatch| {
            RecordBatch::try_from_iter(names.iter().map(|name| (name, columns::array(&batch, name).unwrap().clone())))
        };
        let batches = pipeline.collect(node).await.unwrap().into_iter().map(|batch| pick(batch).unwrap());
        let text = pretty_format_batches(&Vec::from_iter(batches)).unwrap().to_string();
        let mut lines = Vec::from_iter(text.lines().map(String::from));
        lines.sort();
        lines
    };
    for (table, names) in [
        ("step_profiles", &["rank", "step", "step_ns", "busy_ns", "idle_ns"][..]),
        ("collectives", &["rank", "step", "seq", "members", "transfer_ns"]),
        ("ranks", &["rank", "host", "steps"]),
    ] {
        let whole = rows(table, names, usize::MAX).await;
        assert!(whole.len() >= 8 && whole == rows(table, names, STRETCH_ROWS).await, "{table}");
    }
}
