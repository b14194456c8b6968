use crate::command::Folder;

const PIPELINE: &str = r#"
[sources.traces]
type = "files"
paths = ["traces/"]

[operators.clusters]
type = "kde"
inputs = ["traces"]
group_by = ["rank", "name"]

[sinks.out]
type = "json"
inputs = ["clusters"]
path = "clusters.jsonl"
"#;

fn folder_with(pipeline: &str) -> Folder {
    let folder = Folder::with_traces();
    folder.write("pipeline.toml", pipeline);
    folder
}

#[test]
fn every_node_can_be_queried_at_the_end() {
    let folder = folder_with(PIPELINE);
    let query = "SELECT (SELECT count(start_ns) FROM traces) AS read, (SELECT sum(count) FROM clusters) AS clustered,
        (SELECT type FROM nodes JOIN edges ON name = target WHERE source = 'clusters') AS sink";
    let outcome = folder.run(&["run", "pipeline.toml", "--sql", query, "--format", "csv"]);
    assert_eq!(outcome.stderr, "");
    assert_eq!(outcome.success(), "read,clustered,sink\n6,6,json\n");
}

#[test]
fn nothing_runs_if_the_file_or_the_query_is_wrong() {
    let cases = [
        (PIPELINE.replace("group_by", "groupby"), "SELECT 1", "line 6: node `clusters`: unknown option `groupby`"),
        (PIPELINE.replace("\"rank\"", "\"rnak\""), "SELECT 1", "unknown column `rnak`"),
        (PIPELINE.into(), "SELECT p51 FROM clusters", "unknown column `p51`"),
    ];
    for (pipeline, query, message) in cases {
        let folder = folder_with(&pipeline);
        folder.run(&["run", "pipeline.toml", "--sql", query]).assert_refused(&[message]);
        assert!(!folder.path("clusters.jsonl").exists());
    }
    Folder::new().run(&["run", "missing.toml"]).assert_refused(&["missing.toml: No such file"]);
}

#[test]
fn no_sink_replaces_an_input_or_another_output() {
    let second =
        |kind, path| format!("{PIPELINE}[sinks.second]\ntype = '{kind}'\ninputs = ['traces']\npath = '{path}'");
    for (pipeline, message) in [
        (second("csv", "./traces/a.json"), "a.json is both an input and an output"),
        (second("parquet", "traces/../traces/a.json"), "a.json is both an input and an output"),
        (second("json", "./clusters.jsonl"), "clusters.jsonl is the output of two sinks"),
    ] {
        let folder = folder_with(&pipeline);
        folder.run(&["run", "pipeline.toml"]).assert_refused(&[message]);
        assert_eq!(folder.rows("SELECT count(*) AS n FROM events", &["traces"]), serde_json::json!([{"n": 6}]));
    }
}

#[test]
fn warns_if_a_queried_node_has_forgotten_rows() {
    let folder = folder_with(PIPELINE);
    folder.write("traces/c.json", crate::command::trace(2, &[("gemm", 1); 500]));
    let stderr = |query| {
        let outcome =
            folder.run(&["run", "pipeline.toml", "--sql", query, "--memory-limit", "200KB", "--batch-rows", "9"]);
        assert_eq!(outcome.status, Some(0), "{outcome:?}");
        outcome.stderr
    };
    assert!(stderr("SELECT count(*) FROM traces").contains("`traces` holds only the latest output"));
    assert_eq!(stderr("SELECT count(*) FROM nodes"), "");
}

#[cfg(unix)]
#[test]
fn the_example_pipeline_clusters_each_rank() {
    let folder = Folder::new();
    std::os::unix::fs::symlink(lagline_testing::repository("examples"), folder.path("examples")).unwrap();
    assert_eq!(folder.run(&["run", "examples/pipeline.toml"]).success(), "");
    let query = "SELECT count(DISTINCT rank) AS ranks, bool_and(p50 <= p99) AS ordered FROM clusters";
    let rows = folder.rows(query, &["--table", "clusters=clusters.jsonl"]);
    assert_eq!(rows, serde_json::json!([{"ranks": 4, "ordered": true}]));
}
