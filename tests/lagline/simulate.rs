//! `lagline simulate`, and the same source in SQL.

use serde_json::{Value, json};

use crate::command::Folder;

const FAULT: &str = "compute:ranks=2,factor=1.5,from=6";
const JOB: [&str; 11] = ["simulate", "--seed", "1", "--data", "4", "--layers", "1", "--steps", "14", "--fault", FAULT];

fn in_sql() -> String {
    format!("simulate(seed => 1, data => 4, layers => 1, steps => 14, faults => ['{FAULT}'])")
}

#[test]
fn every_format_holds_the_events_that_sql_gives() {
    let folder = Folder::new();
    let query = |table: &str| {
        format!(
            "SELECT kind, count(*), sum(duration_ns) AS ns, max(start_ns) AS last FROM {table} t GROUP BY 1 ORDER BY 1"
        )
    };
    let expected = folder.rows(&query(&in_sql()), &[]);
    for file in ["job.parquet", "job.csv", "job.jsonl"] {
        folder.run(&[&JOB[..], &["--output", file]].concat()).success();
        assert_eq!(folder.rows(&query("events"), &[file]), expected, "{file}");
    }
}

#[test]
fn the_diagnosis_of_its_output_is_its_truth() {
    let folder = Folder::new();
    let events = folder.run(&[&JOB[..], &["--truth", "truth.json"]].concat()).success();
    let report = folder.run_with_input(&["diagnose", "-", "--format", "json"], &events).success();
    let report: Value = serde_json::from_str(&report).unwrap();
    let truth: Value = serde_json::from_slice(&std::fs::read(folder.path("truth.json")).unwrap()).unwrap();
    let in_sql = folder.rows(&format!("SELECT cause, ranks, first_step FROM diagnose({})", in_sql()), &[]);
    for answer in [&truth["faults"], &report["findings"], &in_sql] {
        assert_eq!(answer.as_array().unwrap().len(), 1);
        assert_eq!(
            json!([answer[0]["cause"], answer[0]["ranks"], answer[0]["first_step"]]),
            json!(["compute", [2], 6])
        );
    }
}

#[test]
fn bad_flags_are_refused_before_anything_is_written() {
    let folder = Folder::new();
    let refused = |flags: &[&str]| folder.run(&[&["simulate", "--truth", "truth.json"], flags].concat());
    refused(&["--output", "job.xlsx"]).assert_refused(&["job.xlsx", ".parquet"]);
    refused(&["--fault", "gpu:ranks=1"]).assert_refused(&["unknown kind `gpu`"]);
    refused(&["--noise", "nan"]).assert_refused(&["--noise"]);
    refused(&["--random", "--steps", "5"]).assert_refused(&["`random`"]);
    assert!(!folder.path("truth.json").exists());
}
