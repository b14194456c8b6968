//! Logs, from the command line and from a pipeline file.

use lagline_testing::{needs_shared, shared};
use serde_json::json;

use crate::command::Folder;

const LOG: &str = "starting\nworker 0: batch 1 in 12.5\nworker 1: batch 1 in 20\nworker 0: batch 2 in 13.5\n";
const PATTERN: &str = r"worker (?<rank>\d+): batch (?<step>\d+) in (?<duration>[\d.]+)";
const QUERY: &str = "SELECT rank, sum(duration_ns) AS ns FROM events GROUP BY rank ORDER BY rank";

#[test]
fn a_pattern_comes_from_flags_or_a_pipeline_file() {
    let folder = Folder::new();
    folder.write("logs/own.log", LOG);
    folder.write("logs/README", "What these are.\n");
    let expected = json!([{"rank": 0, "ns": 26_000_000}, {"rank": 1, "ns": 20_000_000}]);
    assert_eq!(folder.rows(QUERY, &["logs", "--pattern", PATTERN, "--unit", "ms"]), expected);

    let piped =
        folder.run_with_input(&["sql", QUERY, "-", "--pattern", PATTERN, "--unit", "ms", "--format", "csv"], LOG);
    folder.write(
        "own.toml",
        format!("[sources.events]\ntype = 'files'\npaths = 'logs'\npattern = '{PATTERN}'\nunit = 'ms'"),
    );
    for outcome in [piped, folder.run(&["run", "own.toml", "--sql", QUERY, "--format", "csv"])] {
        assert_eq!(outcome.stderr, "");
        assert_eq!(outcome.success(), "rank,ns\n0,26000000\n1,20000000\n");
    }
}

#[test]
fn an_unknown_log_points_to_the_pattern_and_a_pattern_to_its_unit() {
    let folder = Folder::new();
    folder.write("own.log", LOG);
    folder.run(&["diagnose", "own.log"]).assert_refused(&["own.log: holds no timings", "--pattern"]);
    folder.run(&["diagnose", "own.log", "--pattern", PATTERN]).assert_refused(&["states no unit", "--unit ms"]);
}

needs_shared! {
    #[test]
    fn a_query_counts_a_logs_steps() {
        let query = "SELECT count(*) AS steps, median(duration_ns) = 32064000000 AS is_right FROM events WHERE kind = 'step'";
        let path = shared("data/logs/megatron-lines-twice.log");
        assert_eq!(Folder::new().rows(query, &[path.to_str().unwrap()]), json!([{"steps": 20, "is_right": true}]));
    }
}
