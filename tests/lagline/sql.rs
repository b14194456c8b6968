use std::io::Read;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use lagline::Settings;
use lagline::sql::Session;
use serde_json::json;

use crate::command::{Folder, trace};

const BY_RANK: &str = "SELECT rank, name, sum(duration_ns) AS ns, max(bytes) AS bytes FROM events
    WHERE name = 'gemm' GROUP BY rank, name ORDER BY rank";

#[test]
fn prints_a_table_json_or_csv() {
    let folder = Folder::with_traces();
    let print = |format| folder.run(&["sql", BY_RANK, "traces", "--format", format]).success();
    let table = [
        "rank  name     ns  bytes",
        "----  ----  -----  -----",
        "   0  gemm  40000   NULL",
        "   1  gemm  80000   NULL",
    ];
    assert_eq!(Vec::from_iter(print("table").lines()), table);
    assert_eq!(print("csv"), "rank,name,ns,bytes\n0,gemm,40000,\n1,gemm,80000,\n");
    assert_eq!(folder.rows(BY_RANK, &["traces"])[1], json!({"rank": 1, "name": "gemm", "ns": 80000, "bytes": null}));
}

#[test]
fn an_empty_result_is_still_well_formed() {
    let folder = Folder::with_traces();
    let query = "SELECT rank FROM events WHERE rank = 9";
    for (format, output) in [("table", "rank\n----\n"), ("csv", "rank\n"), ("json", "[]\n")] {
        assert_eq!(folder.run(&["sql", query, "traces", "--format", format]).success(), output);
    }
}

#[test]
fn a_long_table_has_one_header_and_every_row() {
    let output = Folder::new().run(&["sql", "SELECT * FROM range(20001)"]).success();
    assert_eq!((output.lines().count(), output.lines().last()), (20_003, Some("20000")));
}

#[test]
fn joins_events_to_a_table_that_is_loaded_as_it_is() {
    let folder = Folder::with_traces();
    folder.write("racks.csv", "rank,rack\n0,north\n1,south\n");
    let query = "CREATE VIEW slowest AS SELECT * FROM events ORDER BY duration_ns DESC LIMIT 1;
        SELECT rack FROM slowest JOIN racks USING (rank);";
    assert_eq!(folder.rows(query, &["traces", "--table", "racks=racks.csv"]), json!([{"rack": "south"}]));
}

#[test]
fn operators_nest_and_derived_tables_are_there() {
    let folder = Folder::with_traces();
    let query = "SELECT (SELECT sum(count) FROM summaries) AS kernels, count(*) AS scores
        FROM w1((SELECT * FROM kde(events, group_by => ['rank', 'name'])), group_by => ['name'])";
    assert_eq!(folder.rows(query, &["traces"]), json!([{"kernels": 6, "scores": 4}]));
}

#[test]
fn input_options_reach_the_reader() {
    let query = "SELECT DISTINCT job, kind FROM events WHERE name = 'relu'";
    let rows = Folder::with_traces().rows(query, &["traces", "--job", "mine", "--comm-kernel", "relu"]);
    assert_eq!(rows, json!([{"job": "mine", "kind": "collective"}]));
}

#[test]
fn a_query_can_read_standard_input_twice() {
    let query = "SELECT count(*) AS pairs FROM events a, events b";
    let input = trace(0, &[("gemm", 1), ("gemm", 2)]);
    assert_eq!(Folder::new().run_with_input(&["sql", query, "-", "--format", "csv"], &input).success(), "pairs\n4\n");
}

#[test]
fn a_damaged_file_is_warned_of_once_and_listed_in_stats() {
    let folder = Folder::with_traces();
    folder.write("traces/cut.json", trace(2, &[("gemm", 1)]).trim_end_matches([']', '}']).to_owned() + "}},");
    let outcome = folder.run(&["sql", "SELECT count(*) FROM events UNION ALL SELECT sum(rank) FROM events", "traces"]);
    assert_eq!(outcome.stderr.lines().count(), 1, "{outcome:?}");
    assert!(outcome.stderr.starts_with("warning: traces/cut.json"), "{outcome:?}");
    let listed = folder.rows("SELECT file FROM stats WHERE metric IN ('repaired', 'dropped')", &["traces"]);
    assert_eq!(listed, json!([{"file": "traces/cut.json"}]));
}

#[test]
fn names_cannot_steer_the_terminal() {
    let folder = Folder::new();
    folder.write("a.json", trace(0, &[("\u{1b}[2J\nwiped", 1)]));
    assert!(folder.run(&["sql", "SELECT name FROM events", "a.json"]).success().ends_with("\n\\u{1b}[2J\\nwiped\n"));
    folder.run(&["sql", "SELECT 1", "\u{1b}[2J"]).assert_refused(&["\\u{1b}[2J"]);
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let folder = Folder::new();
    for format in ["table", "json", "csv"] {
        let endless = "SELECT * FROM range(1000000000000)";
        let mut child = folder.command(&["sql", endless, "--format", format]).spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
        let output = child.wait_with_output().unwrap();
        assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
    }
}

#[tokio::test]
async fn a_query_runs_the_diagnosis_once_and_the_next_query_runs_it_again() {
    let folder = Folder::new();
    // Every run of the diagnosis reads the file, and so warns of its bad row once.
    let write = |last_step: u32| {
        let rows =
            (0..=last_step).map(|step| format!("0,{step},forward,100\n1,{step},forward,150\n2,{step},forward,100\n"));
        folder.write("times.csv", format!("rank,step,name,duration_ms\n{}0,0,forward,soon\n", String::from_iter(rows)));
    };
    write(9);
    let runs = Arc::new(AtomicUsize::new(0));
    let counter = runs.clone();
    let settings = Settings::default().on_warning(move |_| _ = counter.fetch_add(1, Ordering::SeqCst));
    let session = Session::new(lagline::registry(), settings).unwrap();
    session.add_events("files", json!({"paths": [folder.path("times.csv")]})).unwrap();
    let query = "SELECT findings.last_step, jobs.steps FROM findings JOIN jobs USING (job)
        LEFT JOIN notes ON notes.job = jobs.job CROSS JOIN reports WHERE (SELECT count(*) FROM suspects) = 0";
    let answer = async || {
        let batch = session.collect(query).await.unwrap().remove(0);
        let value = |column| lagline::columns::integers(&batch, column).unwrap().value(0);
        (value("last_step"), value("steps"), runs.load(Ordering::SeqCst))
    };
    assert_eq!(answer().await, (9, 10, 1));
    write(19);
    assert_eq!(answer().await, (19, 20, 2));
}
