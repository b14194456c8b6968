//! Queries on a store whose rows do not fit under the memory limit.

use serde_json::json;

use crate::command::{Folder, Outcome};

const LIMIT: [&str; 3] = ["store", "--memory-limit", "8MB"];

fn with_store() -> Folder {
    let folder = Folder::new();
    folder.run(&["simulate", "--data", "32", "--steps", "60", "--output", "job.parquet"]).success();
    folder.run(&["ingest", "job.parquet", "--store", "store"]).success();
    folder
}

#[test]
fn sorts_and_groups_spill_and_give_the_same_rows() {
    let folder = with_store();
    for query in [
        "SELECT rank, step, start_ns FROM events ORDER BY duration_ns, start_ns, rank, name OFFSET 200000",
        "SELECT count(*) AS n, sum(ns) AS ns FROM (SELECT sum(duration_ns) AS ns FROM events GROUP BY rank, start_ns, name)",
        "SELECT max(n) AS n FROM (SELECT row_number() OVER (PARTITION BY name ORDER BY start_ns) AS n FROM events)",
    ] {
        let expected = folder.rows(query, &["store"]);
        assert_ne!(expected, json!([]));
        for limit in ["6MB", "8MB", "11MB"] {
            assert!(folder.rows(query, &["store", "--memory-limit", limit]) == expected, "{query} in {limit}");
        }

        // That shows that the disk was needed.
        let mut without_disk = folder.command(&[&["sql", query], &LIMIT[..]].concat());
        let outcome = Outcome::of(without_disk.env("TMPDIR", folder.path("nowhere")).spawn().unwrap());
        outcome.assert_refused(&["nowhere"]);
    }
}

#[test]
fn ranks_that_wait_to_be_whole_spill_on_any_number_of_threads() {
    let folder = with_store();
    let query = "SELECT count(*) AS n, sum(busy_ns) AS ns FROM activity";
    let expected = folder.rows(query, &["store"]);
    for threads in ["1", "16"] {
        assert_eq!(folder.rows(query, &["job.parquet", "--memory-limit", "8MB", "--threads", threads]), expected);
    }
}

#[test]
fn a_job_numbered_by_integers_is_found_by_its_text() {
    let folder = Folder::new();
    folder.write("steps.csv", "job,step,duration_ms\n4711,0,5\n4711,1,6\n");
    folder.write(
        "copy.toml",
        "[sources.rows]\ntype = \"table\"\npath = \"steps.csv\"\n\
         [sinks.out]\ntype = \"parquet\"\ninputs = [\"rows\"]\npath = \"steps.parquet\"\n",
    );
    folder.run(&["run", "copy.toml"]).success();
    assert_eq!(
        folder.rows("SELECT count(*) AS n FROM events WHERE job = '4711'", &["steps.parquet"]),
        json!([{"n": 2}])
    );
}

/// Runs a query over 600 MB of rows in a process that may map 1 GB, its own code included.
#[cfg(target_os = "linux")]
fn in_one_gigabyte(query: &str) -> Outcome {
    use std::process::{Command, Stdio};

    let query = query.replace(
        "ROWS",
        "(SELECT value * 7919 % 600000 AS n, repeat(lpad(CAST(value AS TEXT), 8), 125) AS text FROM range(600000))",
    );
    let mut command = Command::new("sh");
    command.args(["-c", r#"ulimit -v 1000000 && exec "$@""#, "sh", env!("CARGO_BIN_EXE_lagline")]);
    command.args(["sql", &query, "--threads", "2", "--format", "csv"]).env("TOKIO_WORKER_THREADS", "2");
    Outcome::of(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap())
}

#[test]
#[cfg(target_os = "linux")]
fn by_default_a_query_keeps_within_what_the_process_may_have() {
    let sorted = in_one_gigabyte("SELECT n, length(text) FROM (SELECT * FROM ROWS ORDER BY n OFFSET 599999)");
    assert_eq!(sorted.success().lines().last(), Some("599999,1000"));
    in_one_gigabyte("SELECT text, max(n) OVER () FROM ROWS").assert_refused(&["memory limit"]);
    in_one_gigabyte("CREATE TABLE kept AS SELECT * FROM ROWS").assert_refused(&["half of the free memory"]);
}
