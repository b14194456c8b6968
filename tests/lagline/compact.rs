//! `lagline compact`: fewer files, and raw events only where they matter.

use serde_json::json;

use crate::command::{Folder, Outcome};
use crate::diagnose::diagnose;

const INGEST: [&str; 4] = ["ingest", "ranks", "--store", "store"];
const THIN: [&str; 4] = ["compact", "store", "--keep-steps", "5"];
const FINDINGS: &str = "SELECT cause, ranks, first_step, cost FROM findings";
const ALL_ROWS: &str = "SELECT job, rank, step, duration_ns FROM events";

fn write_rank(folder: &Folder, rank: usize, steps: usize) {
    let rows = String::from_iter((0..steps).map(|step| format!("run,{rank},{step},{}\n", 100 + rank + step % 3)));
    folder.write(&format!("ranks/{rank}.csv"), format!("job,rank,step,duration_ms\n{rows}"));
}

fn with_small_files() -> Folder {
    let folder = Folder::new();
    (0..12).for_each(|rank| write_rank(&folder, rank, 20));
    folder.run(&INGEST).success();
    folder
}

/// Rank 2 slows down in step 30 of 80.
fn with_fault() -> Folder {
    let folder = Folder::new();
    let fault = "compute:ranks=2,factor=1.5,from=30";
    folder.run(&["simulate", "--data", "4", "--steps", "80", "--fault", fault, "--output", "job.parquet"]).success();
    folder.run(&["ingest", "job.parquet", "--store", "store"]).success();
    folder
}

fn stored_steps(folder: &Folder) -> Vec<i64> {
    let rows = folder.rows("SELECT DISTINCT step FROM events WHERE step IS NOT NULL ORDER BY step", &["store"]);
    rows.as_array().unwrap().iter().map(|row| row["step"].as_i64().unwrap()).collect()
}

#[test]
fn merging_deletes_nothing_and_keeps_the_order_of_rows() {
    let folder = with_small_files();
    let before = folder.rows(ALL_ROWS, &["store"]);
    let printed = folder.run(&["compact", "store", "--dry-run"]).success();
    assert_eq!(
        (printed.as_str(), folder.entries("store/events")),
        ("store has 12 files, and merging would leave 1.\n", 12)
    );

    assert_eq!(folder.run(&["compact", "store"]).success(), "store had 12 files, and has 1.\n");
    assert_eq!((folder.rows(ALL_ROWS, &["store"]), folder.entries("store/events")), (before, 1));
    assert_eq!(folder.rows("SELECT count(*) AS n FROM events WHERE rank = 7", &["store"]), json!([{"n": 20}]));
}

#[test]
fn inputs_are_still_known_afterwards_and_can_still_grow() {
    let folder = with_small_files();
    folder.run(&["compact", "store"]).success();
    assert!(folder.run(&INGEST).success().contains("12 inputs were there already"));

    write_rank(&folder, 5, 25);
    folder.run(&INGEST).success();
    let query = format!("{ALL_ROWS} ORDER BY rank, step");
    let expected = folder.rows(&query, &["ranks"]);
    assert_eq!(expected.as_array().unwrap().len(), 245);
    assert_eq!(folder.rows(&query, &["store"]), expected);
    assert_eq!(folder.rows(&query, &["store", "ranks"]), expected);

    folder.run(&["compact", "store"]).success();
    folder.run(&["ingest", "store", "--store", "copy"]).success();
    assert_eq!(folder.rows(&query, &["copy"]), expected);
}

#[test]
fn retention_keeps_the_last_steps_and_those_around_a_finding() {
    let folder = with_fault();
    let sums = "SELECT sum(count) AS n, sum(sum_ns) AS ns FROM summaries";
    let (report, summed) = (diagnose(&folder, &["store"]), folder.rows(sums, &["store"]));
    assert_eq!(report["findings"][0]["first_step"], 30);

    let printed = folder.run(&["compact", "store", "--keep-steps", "5", "--dry-run"]).success();
    assert!(printed.starts_with("Would delete") && printed.contains("keeping steps 20-40, 75-79."), "{printed}");
    assert_eq!(stored_steps(&folder).len(), 80);

    folder.run(&THIN).success();
    assert_eq!(stored_steps(&folder), Vec::from_iter((20..=40).chain(75..80)));
    assert_eq!((diagnose(&folder, &["store"]), folder.rows(sums, &["store"])), (report.clone(), summed));

    assert!(folder.run(&THIN).success().starts_with("No events to delete."));
    assert!(folder.run(&["ingest", "job.parquet", "--store", "store"]).success().contains("there already"));
    assert_eq!(diagnose(&folder, &["store", "job.parquet"]), report);
    folder.run(&["ingest", "store", "--store", "copy"]).success();
    assert_eq!(diagnose(&folder, &["copy"]), report);
}

#[test]
fn a_run_that_was_ingested_beside_a_recording_keeps_its_activity() {
    let folder = Folder::new();
    folder.copy_store("recorded-v1");
    let job = folder.rows("SELECT job FROM jobs", &["store"])[0]["job"].as_str().unwrap().to_owned();
    write_rank(&folder, 9, 20);
    folder.run(&[&INGEST[..], &["--job", &job]].concat()).success();
    let query = "SELECT job_run, count(*) AS n, sum(busy_ns) AS ns FROM activity GROUP BY job_run ORDER BY job_run";
    let before = folder.rows(query, &["store"]);
    assert_eq!(before[1]["job_run"], 2);
    folder.run(&["compact", "store", "--keep-steps", "1"]).success();
    assert_eq!(folder.rows(query, &["store"]), before);
}

#[cfg(unix)]
#[test]
fn a_kill_in_a_write_leaves_the_same_diagnosis() {
    let folder = with_fault();
    let expected = folder.rows(FINDINGS, &["store"]);
    folder.kill_in_writes(&THIN, || assert_eq!(folder.rows(FINDINGS, &["store"]), expected));
    assert_eq!(stored_steps(&folder).len(), 26);
}

#[test]
fn a_kill_after_each_commit_leaves_the_same_diagnosis() {
    let folder = with_fault();
    let expected = folder.rows(FINDINGS, &["store"]);
    for _ in 0..6 {
        let commits = folder.entries("store/_commits");
        folder.kill_when(&THIN, || folder.entries("store/_commits") > commits);
        assert_eq!(folder.rows(FINDINGS, &["store"]), expected);
    }
    folder.run(&THIN).success();
    assert_eq!(stored_steps(&folder).len(), 26);
}

#[test]
fn two_compactions_and_a_writer_do_not_collide() {
    let folder = with_small_files();
    (12..24).for_each(|rank| write_rank(&folder, rank, 20));
    let commands = [&["compact", "store"][..], &INGEST, &["compact", "store"]];
    for child in commands.map(|arguments| folder.command(arguments).spawn().unwrap()) {
        Outcome::of(child).success();
    }
    assert_eq!(folder.rows(ALL_ROWS, &["store"]), folder.rows(&format!("{ALL_ROWS} ORDER BY rank, step"), &["ranks"]));
}

#[test]
fn a_folder_that_is_no_store_is_refused_and_none_is_made() {
    let folder = Folder::with_traces();
    folder.run(&["compact", "traces"]).assert_refused(&["traces"]);
    folder.run(&["compact", "nowhere"]).assert_refused(&["nowhere"]);
    assert!(!folder.path("nowhere").exists());
}

/// Written by `ingest`, `compact`, `compact --keep-steps 2` and `ingest --summaries-only`. Never rewrite it.
#[test]
fn a_compacted_store_of_version_1_stays_readable() {
    let folder = Folder::new();
    folder.copy_store("compacted-v1");
    let kept = [(0, 6, 100), (0, 7, 101), (1, 6, 101), (1, 7, 102)]
        .map(|(rank, step, ms)| json!({"job": "thinned", "rank": rank, "step": step, "duration_ns": ms * 1_000_000}));
    assert_eq!(folder.rows(ALL_ROWS, &["store"]), json!(kept));
    let query = "SELECT job, steps, sum(sum_ns) AS ns FROM jobs JOIN summaries USING (job) GROUP BY 1, 2 ORDER BY 1";
    assert_eq!(
        folder.rows(query, &["store"]),
        json!([{"job": "summed", "steps": 4, "ns": 1_612_000_000}, {"job": "thinned", "steps": 8, "ns": 1_622_000_000}])
    );
}
