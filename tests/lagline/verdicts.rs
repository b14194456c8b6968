//! `healthy` is earned, and a finding needs more than one odd moment.

use serde_json::{Value, json};

use crate::command::Folder;
use crate::diagnose::{diagnose, findings};

/// Ranks that compute for `work_ms` of their rank and step, on this clock, and then meet in an all-reduce.
fn job(ranks: i64, steps: std::ops::Range<i64>, clock: &str, work_ms: impl Fn(i64, i64) -> i64) -> Value {
    let mut csv = String::from("rank,world_size,step,kind,name,clock,start_us,duration_us,comm,seq\n");
    let mut now = 1_000_000;
    for step in steps {
        let work = |rank: i64| 1000 * work_ms(rank, step) + (37 * rank + 101 * step) % 500;
        let length = (0..ranks).map(work).max().unwrap() + 2000;
        for rank in 0..ranks {
            let (cell, work) = (format!("{rank},{ranks},{step}"), work(rank));
            csv += &format!("{cell},step,step,host,{now},{length},,\n{cell},phase,forward,{clock},{now},{work},,\n");
            csv += &format!("{cell},collective,all_reduce,{clock},{},{},world,{step}\n", now + work, length - work);
        }
        now += length;
    }
    let folder = Folder::new();
    folder.write("job.csv", csv);
    diagnose(&folder, &["job.csv"])
}

fn suspects(report: &Value) -> Vec<&Value> {
    report["suspects"].as_array().unwrap().iter().map(|suspect| &suspect["ranks"]).collect()
}

#[test]
fn a_slow_majority_is_not_healthy() {
    let report = |fast: i64| job(8, 10..18, "device", |rank, _| if rank < fast { 100 } else { 140 });
    assert_eq!(findings(&report(2), &["cause", "ranks"]), json!([["compute", [2, 3, 4, 5, 6, 7]]]));
    let one_fast = report(1);
    assert_eq!(one_fast["verdict"], "inconclusive");
    assert_eq!(suspects(&one_fast), [&json!([1, 2, 3, 4, 5, 6, 7])]);
}

#[test]
fn two_slow_steps_of_one_rank_on_a_cpu_make_a_suspect() {
    let report = job(4, 1..9, "host", |rank, step| if rank == 2 && [3, 6].contains(&step) { 500 } else { 300 });
    assert_eq!((&report["verdict"], suspects(&report)), (&json!("inconclusive"), vec![&json!([2])]));
}

#[test]
fn one_rank_does_not_warm_up_in_the_middle_of_a_run() {
    let from = |first: i64| {
        job(8, first..first + 8, "device", move |rank, step| if rank == 5 && step < first + 2 { 150 } else { 100 })
    };
    assert_eq!(findings(&from(10), &["ranks", "steps"]), json!([[[5], [10, 11]]]));
    assert_eq!(from(0)["verdict"], "healthy");
}

#[test]
fn a_jobs_first_step_alone_makes_no_finding() {
    let report = job(4, 0..1, "device", |rank, _| if rank == 0 { 600 } else { 300 });
    assert_eq!((&report["verdict"], suspects(&report)), (&json!("inconclusive"), vec![&json!([0])]));
}

#[test]
fn two_steps_on_a_cpu_make_no_finding() {
    let report = job(4, 5..7, "host", |rank, _| if rank == 0 { 600 } else { 300 });
    assert_eq!((&report["verdict"], suspects(&report)), (&json!("inconclusive"), vec![&json!([0])]));
}

#[test]
fn step_times_that_wander_are_noise_but_a_shift_beyond_them_is_not() {
    let report = |factor: f64| {
        let wave = |step: f64| [23.0, 41.0, 67.0].map(|period| (step / period).sin()).iter().sum::<f64>();
        let ms = |step: f64| 400.0 * (1.0 + 0.05 * wave(step)) * if step >= 2500.0 { factor } else { 1.0 };
        let rows = (0..3000).map(|step| format!("{step},step,step,{}\n", ms(step.into()) + f64::from(step * 7 % 11)));
        let folder = Folder::new();
        folder.write("steps.csv", format!("step,kind,name,duration_ms\n{}", rows.collect::<String>()));
        findings(&diagnose(&folder, &["steps.csv"]), &["first_step"])
    };
    assert_eq!((report(1.0), report(1.8)), (json!([]), json!([[2500]])));
}

#[test]
fn calls_that_are_only_counted_are_no_steps() {
    let row = |call: i64| format!("{},host,negotiate,{}\n", call % 2, if call % 6 < 2 { 2000 } else { 1 });
    let folder = Folder::new();
    folder.write("calls.csv", format!("rank,kind,name,duration_us\n{}", (0..120).map(row).collect::<String>()));
    let report = diagnose(&folder, &["calls.csv"]);
    assert_eq!((&report["verdict"], &report["jobs"][0]["step_ms"]), (&json!("inconclusive"), &Value::Null));
}

/// A folder with a table of steady steps for each of the ranks 0 to 2, and this file.
fn beside_three_ranks(name: &str, content: &[u8]) -> Folder {
    let folder = Folder::new();
    (0..3).for_each(|rank| folder.write(&format!("job/rank{rank}.csv"), steady_steps(rank, 60)));
    folder.write(&format!("job/{name}"), content);
    folder
}

fn steady_steps(rank: usize, steps: usize) -> String {
    let rows = (0..steps).map(|step| format!("{rank},{step},100.{}\n", (rank + 3 * step) % 10));
    format!("rank,step,duration_ms\n{}", String::from_iter(rows))
}

#[test]
fn a_job_that_may_have_lost_a_rank_with_a_file_is_not_healthy() {
    for (name, content, verdict) in [
        ("rank3.csv", steady_steps(3, 60).as_bytes(), "healthy"),
        ("notes.txt.xz", b"\xfd7zXZ\0\0", "healthy"),
        ("rank3.csv.xz", b"\xfd7zXZ\0\0", "inconclusive"),
        ("rank3.csv", b"", "inconclusive"),
        ("rank3.csv", steady_steps(3, 30).as_bytes(), "inconclusive"),
    ] {
        let folder = beside_three_ranks(name, content);
        folder.run(&["ingest", "job", "--store", "store"]);
        for input in ["job", "store"] {
            let report: Value =
                serde_json::from_str(&folder.run(&["diagnose", input, "--format", "json"]).stdout).unwrap();
            assert_eq!(report["verdict"], verdict, "{name} of {} bytes in {input}", content.len());
        }
    }
}
