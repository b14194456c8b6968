//! A cluster answers as one machine does.

use std::path::Path;

use lagline_testing::{needs_s3, s3};
use serde_json::json;

use crate::processes::{Cluster, Process, lagline_cluster, plugin};
use crate::stores::{self, difference, on_one_machine};

fn assert_same_rows(store: &Path, queries: impl IntoIterator<Item = String>) {
    let cluster = Cluster::start(2);
    let compare = |query: String| {
        let client = cluster.ask(&query, store);
        let expected = on_one_machine(&query, store);
        assert!(!expected.is_empty(), "{query} has no rows to compare");
        difference(&query, &expected, client.rows())
    };
    let differences: Vec<String> = queries.into_iter().filter_map(compare).collect();
    assert!(differences.is_empty(), "{}", differences.join("\n"));
    let [first, second] = [0, 1].map(|index| cluster.executors[index].tasks("ended").len());
    assert!(first.min(second) * 5 > first + second, "the executors ran {first} and {second} tasks");
}

fn every_table() -> Vec<String> {
    let registry = lagline::registry();
    let mut queries = Vec::from_iter(registry.tables().iter().map(|table| format!("SELECT * FROM {}", table.name)));
    queries.push("SELECT job, rank, count(*) AS n, sum(duration_ns) AS total FROM events GROUP BY 1, 2".into());
    queries.push("SELECT DISTINCT short_name(name) AS name FROM events".into());
    queries
}

#[test]
fn queries_give_the_same_rows() {
    let queries = include_str!("queries.sql").lines().filter(|line| !line.is_empty() && !line.starts_with("--"));
    assert_same_rows(stores::of_several_jobs().path(), queries.map(String::from));
}

#[test]
fn tables_are_the_same_where_each_rank_has_its_files() {
    assert_same_rows(stores::of_several_jobs().path(), every_table());
}

#[test]
fn tables_are_the_same_where_one_file_mixes_the_ranks() {
    let store = stores::of_one_file();
    let rows = on_one_machine("SELECT count(*) AS n FROM events", store.path());
    assert!(rows[0]["n"].as_u64().unwrap() > 128 << 10, "{rows:?}");
    let queries = ["count(*) AS n, sum(duration_ns) AS total FROM events", "* FROM summaries", "* FROM findings"];
    assert_same_rows(store.path(), queries.map(|rest| format!("SELECT {rest}")));
}

#[test]
fn tables_are_the_same_where_some_are_stored() {
    assert_same_rows(stores::of_summaries_and_events().path(), every_table());
}

#[test]
fn only_the_last_step_of_the_diagnosis_is_one_task() {
    let (store, cluster) = (stores::of_one_job(6, 12), Cluster::start(2));
    let plan = |query: &str| {
        let rows = cluster.ask(&format!("EXPLAIN {query}"), store.path()).rows().unwrap();
        rows[1]["plan"].as_str().unwrap().to_owned()
    };
    let assert_has = |plan: String, parts: &[&str]| assert!(parts.iter().all(|part| plan.contains(part)), "{plan}");
    assert_has(
        plan("SELECT * FROM findings"),
        &["operator diagnose, keys=[]", "read events by ranks, operator activity", "partitions=6"],
    );
    assert_has(plan("SELECT * FROM diagnose(events)"), &["operator activity, keys=[job, rank]"]);
    assert_has(
        plan("SELECT * FROM kde((SELECT * FROM events WHERE rank < 2), group_by => ['name'])"),
        &["keys=[name]", "Hash([name@0], 6)", "columns=[rank, name, duration_ns], filters=[rank <= 1]", "partitions=4"],
    );
}

#[test]
fn rows_are_printed_as_a_table_or_as_csv() {
    let (store, cluster) = (stores::of_one_job(4, 20), Cluster::start(1));
    let printed = |options: &[&str]| {
        let mut client =
            cluster.client(lagline_cluster(), "SELECT cause, ranks[1] AS rank FROM findings", store.path());
        Process::start(client.args(options).args(["--wait", "120"])).output().unwrap()
    };
    assert_eq!(printed(&[]), "cause    rank\n-------  ----\ncompute     2\n");
    assert_eq!(printed(&["--format", "csv"]), "cause,rank\ncompute,2\n");
}

#[test]
fn a_plugin_runs_on_executors_under_a_plain_scheduler() {
    let (store, mut cluster) = (stores::of_one_job(4, 6), Cluster::start(0));
    (0..2).for_each(|_| cluster.add_executor(&mut plugin()));
    let query = "SELECT rank, longest_ns::BIGINT AS ns FROM longest(events, group_by => ['rank'])";
    let mut client = cluster.client(plugin(), query, store.path());
    let found = Process::start(client.args(["--format", "json", "--wait", "120"])).rows();
    let expected = on_one_machine("SELECT rank, max(duration_ns) AS ns FROM events GROUP BY rank", store.path());
    assert_eq!(difference(query, &expected, found), None);
}

#[test]
fn a_plugins_function_runs_where_the_scheduler_has_it_too() {
    let (store, mut cluster) = (stores::of_one_job(4, 6), Cluster::with_scheduler(plugin(), 0, ""));
    cluster.add_executor(&mut plugin());
    let query = "SELECT rank, max(ms(duration_ns)) AS ms FROM events GROUP BY rank";
    let mut client = cluster.client(plugin(), query, store.path());
    let found = Process::start(client.args(["--format", "json", "--wait", "120"])).rows();
    let expected = on_one_machine("SELECT rank, max(duration_ns / 1e6) AS ms FROM events GROUP BY rank", store.path());
    assert_eq!(difference(query, &expected, found), None);
}

#[test]
fn an_empty_store_has_no_rows() {
    let (store, cluster) = (tempfile::tempdir().unwrap(), Cluster::start(1));
    std::fs::create_dir(store.path().join("_commits")).unwrap();
    assert_eq!(cluster.ask("SELECT count(*) AS n FROM events", store.path()).rows(), Ok(vec![json!({"n": 0})]));
    assert_eq!(cluster.ask("SELECT * FROM findings", store.path()).rows(), Ok(Vec::new()));
}

needs_s3! {
    #[test]
    fn a_store_in_a_bucket_gives_the_same_rows() {
        let (store, server, mut cluster) = (stores::of_one_job(4, 20), s3::Server::start(), Cluster::start(0));
        server.upload(store.path(), "store");
        (0..2).for_each(|_| cluster.add_executor(server.serve(&mut lagline_cluster())));
        let query = "SELECT * FROM findings";
        let mut client = cluster.client(lagline_cluster(), query, Path::new("s3://bucket/store"));
        let found = Process::start(server.serve(&mut client).args(["--format", "json", "--wait", "120"])).rows();
        let expected = on_one_machine(query, store.path());
        assert_eq!((expected.len(), difference(query, &expected, found)), (1, None));
    }
}
