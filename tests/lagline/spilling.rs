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
        assert!(folder.rows(query, &LIMIT) == expected, "{query}");

        // That shows that the disk was needed.
        let mut without_disk = folder.command(&[&["sql", query], &LIMIT[..]].concat());
        let outcome = Outcome::of(without_disk.env("TMPDIR", folder.path("nowhere")).spawn().unwrap());
        outcome.assert_refused(&["nowhere"]);
    }
}
