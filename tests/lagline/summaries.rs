//! `lagline ingest --summaries-only`, and what can be done with such a store.

use lagline_testing::{needs_shared, repository, shared};
use serde_json::{Value, json};

use crate::command::Folder;
use crate::diagnose::diagnose;

const SUM_UP: [&str; 4] = ["ingest", "--summaries-only", "--store", "store"];

fn sum_up(folder: &Folder, path: &str) -> String {
    folder.run(&[&SUM_UP[..], &[path]].concat()).success()
}

/// The whole report has to be the same, and each finding's query has to work on the store too.
#[track_caller]
fn assert_same_diagnosis(path: &str) -> Value {
    let folder = Folder::new();
    sum_up(&folder, path);
    assert_eq!(folder.rows("SELECT count(*) AS n FROM events", &["store"]), json!([{"n": 0}]));
    let report = diagnose(&folder, &["store"]);
    assert_eq!(report, diagnose(&folder, &[path]), "{path}");
    report
}

#[test]
fn the_diagnosis_is_that_of_the_inputs() {
    let report = assert_same_diagnosis(repository("examples/gloo-job/traces").to_str().unwrap());
    assert_eq!(report["findings"][0]["ranks"], json!([2]));

    let folder = Folder::new();
    for seed in 0..4 {
        folder.run(&["simulate", "--random", "--seed", &seed.to_string(), "--output", "job.parquet"]).success();
        assert_same_diagnosis(folder.path("job.parquet").to_str().unwrap());
    }
}

#[test]
fn each_input_is_stored_once_and_a_grown_one_replaces_its_rows() {
    let folder = Folder::new();
    let log = |steps| (0..steps).fold("job,rank,step,duration_ms\n".to_owned(), |log, n| log + &format!("a,0,{n},2\n"));
    let total = || folder.rows("SELECT sum(count) AS n, sum(sum_ns) / 1000000 AS ms FROM summaries", &["store"]);
    folder.write("steps.csv", log(5));
    assert_eq!(
        sum_up(&folder, "steps.csv"),
        "Added the summaries of 5 events to store.\nIt holds only the summaries of 1 input.\n"
    );
    assert!(sum_up(&folder, "steps.csv").contains("0 events to store; 1 input was there already"));
    assert_eq!(total(), json!([{"n": 5, "ms": 10}]));

    folder.write("steps.csv", log(8));
    sum_up(&folder, "steps.csv");
    assert_eq!(total(), json!([{"n": 8, "ms": 16}]));
    assert_eq!(folder.rows("SELECT steps FROM jobs", &["store", "steps.csv"]), json!([{"steps": 8}]));
}

#[test]
fn a_job_is_never_kept_half_one_way_and_half_the_other() {
    let folder = Folder::with_traces();
    let whole = |path, store| folder.run(&["ingest", path, "--job", "run", "--store", store]);
    let summed = |path, store| folder.run(&["ingest", path, "--job", "run", "--store", store, "--summaries-only"]);
    whole("traces/a.json", "whole").success();
    summed("traces/b.json", "whole").assert_refused(&["b.json", "leave out --summaries-only"]);
    summed("traces/a.json", "summed").success();
    whole("traces/b.json", "summed").assert_refused(&["b.json", "add --summaries-only"]);

    whole("traces/b.json", "other").success();
    folder.run(&["diagnose", "summed", "other"]).assert_refused(&["other", "keep it one way in both"]);
    folder.run(&["diagnose", "summed", "whole", "other"]).success();
}

#[test]
fn percentiles_merge_across_windows_and_nodes_within_one_percent() {
    let folder = Folder::new();
    for rank in 0..3 {
        let rows =
            (0..2500).map(|n| format!("run,{rank},{},kernel,gemm,{}\n", n / 10, 900 + (n * 7919) % 5000 * (rank + 1)));
        folder.write(
            &format!("ranks/{rank}.csv"),
            format!("job,rank,step,kind,name,duration_ns\n{}", String::from_iter(rows)),
        );
        sum_up(&folder, &format!("ranks/{rank}.csv"));
    }
    let windows =
        folder.rows("SELECT count(*) AS n FROM (SELECT DISTINCT rank, window_start FROM summaries)", &["store"]);
    assert_eq!(windows, json!([{"n": 9}]));

    let merged = &folder.rows("SELECT * FROM percentiles(summaries)", &["store"])[0];
    let exact =
        &folder.rows("SELECT quantile_cont(duration_ns, [0.5, 0.9, 0.99]) AS q FROM events", &["ranks"])[0]["q"];
    assert_eq!(merged["count"], 7500);
    for (place, name) in ["p50", "p90", "p99"].into_iter().enumerate() {
        let error = merged[name].as_f64().unwrap() / exact[place].as_f64().unwrap() - 1.0;
        assert!(error.abs() <= 0.01, "{name}: {merged} against {exact}");
    }
    let flagged = folder.rows("SELECT rank FROM w1(summaries) WHERE flagged ORDER BY rank", &["store"]);
    assert!(flagged.as_array().unwrap().contains(&json!({"rank": 2})), "{flagged}");
}

#[test]
fn compare_sees_a_change_between_two_such_stores() {
    let folder = Folder::new();
    for (name, faults) in [("before", &[][..]), ("after", &["--fault", "compute:ranks=0-7,factor=1.5,part=attention"])]
    {
        folder.run(&[&["simulate", "--output", "job.parquet"], faults].concat()).success();
        folder.run(&["ingest", "job.parquet", "--summaries-only", "--store", name]).success();
    }
    let printed = folder.run(&["compare", "before", "after"]).success();
    assert!(printed.starts_with("SLOWER") && printed.contains("+50%      4  2.01 ms -> 3.02 ms"), "{printed}");
}

#[test]
fn two_accounts_of_one_ranks_steps_are_refused() {
    let folder = Folder::new();
    for name in ["gemm", "relu"] {
        let rows = [0, 1, 2].map(|step| format!("0,{step},kernel,{name},170000000{step},10\n")).concat();
        folder.write(&format!("{name}.csv"), format!("rank,step,kind,name,start_s,duration_ms\n{rows}"));
    }
    let sum_up = |path| folder.run(&[&SUM_UP[..], &["--job", "run", path]].concat());
    sum_up("gemm.csv").success();
    sum_up("relu.csv").assert_refused(&["relu.csv", "in one command"]);
}

needs_shared! {
    #[test]
    fn real_traces_logs_and_dumps_keep_their_diagnosis() {
        for input in [
            "data/traces/torchrec-late-rank",
            "data/traces/torchrec-two-runs",
            "data/traces/dlrm-one-step",
            "data/traces/single/process-groups.json.gz",
            "data/logs/megatron-loader-stall.log",
            "data/logs/nanogpt-two-shifts.log",
            "data/flight-recorder",
            "reference/cases",
        ] {
            assert_same_diagnosis(shared(input).to_str().unwrap());
        }
    }
}
