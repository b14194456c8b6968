//! The commands on the store of a recorded job.

use serde_json::{Value, json};

use crate::command::Folder;

/// A simulated job of 4 ranks and 24 steps, where rank 2 slows down in step 14. It has kept the kernels of steps
/// 0 to 10. It shows that version 1 stays readable, so never rewrite it.
fn store() -> String {
    lagline_testing::repository("sources/tests/fixtures/recorded-v1").to_str().unwrap().into()
}

#[test]
fn diagnose_goes_by_the_stored_activity_and_its_query_runs() {
    let folder = Folder::new();
    let outcome = folder.run(&["diagnose", &store(), "--format", "json"]);
    assert_eq!(outcome.stderr, "");
    let report: Value = serde_json::from_str(&outcome.success()).unwrap();
    let [finding] = &report["findings"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!(json!([finding["cause"], finding["ranks"], finding["first_step"]]), json!(["compute", [2], 14]));
    assert_eq!(folder.rows(finding["sql"].as_str().unwrap(), &[&store()])[0]["rank"], 2);
}

#[test]
fn every_table_can_be_queried_also_beside_other_jobs() {
    let folder = Folder::with_traces();
    let query = "SELECT (SELECT max(step) FROM events WHERE kind = 'kernel') AS kept,
        (SELECT max(step) FROM activity WHERE part = 'work') AS worked,
        (SELECT sum(count) FROM summaries WHERE kind = 'step') AS steps,
        (SELECT array_agg(change::TEXT) FROM alerts) AS changes,
        (SELECT array_agg(ranks) FROM findings WHERE first_step = 14) AS found";
    let expected = json!([{"kept": 10, "worked": 23, "steps": 96, "changes": ["opened", "closed"], "found": [[2]]}]);
    assert_eq!(folder.rows(query, &[&store()]), expected);
    assert_eq!(folder.rows(query, &[&store(), "traces"]), expected);

    let query = "SELECT (SELECT count(*) FROM jobs) AS jobs, sum(count) AS n FROM summaries WHERE name = 'relu'";
    assert_eq!(folder.rows(query, &[&store(), "traces"]), json!([{"jobs": 2, "n": 2}]));
    let graph = folder.rows("SELECT type FROM nodes WHERE name = 'stored_activity'", &[&store()]);
    assert_eq!(graph, json!([{"type": "store"}]));
}

#[test]
fn histograms_merge_in_sql() {
    let query = "SELECT sum(n) AS n, max(bucket) - min(bucket) > 5 AS is_spread FROM (
        SELECT first_bucket + unnest(range(cardinality(counts)::BIGINT)) AS bucket, unnest(counts) AS n
        FROM summaries WHERE kind = 'step')";
    assert_eq!(Folder::new().rows(query, &[&store()]), json!([{"n": 96, "is_spread": true}]));
}
