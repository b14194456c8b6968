//! The operators as SQL functions: the published results of the ARGUS method, and real recordings.

use std::fmt::Write;

use lagline_testing::{needs_shared, repository, shared};
use serde_json::{Value, json};

use crate::command::Folder;

const STEPS: &str = "(SELECT * FROM events WHERE kind = 'step')";

fn published(file: &str, pointer: &str) -> Value {
    let all: Value = serde_json::from_slice(&std::fs::read(shared("reference").join(file)).unwrap()).unwrap();
    all.pointer(pointer).unwrap().clone()
}

/// Queries a list of numbers as the table `t`, with their positions in `i` and the numbers in `v`.
fn over_list(query: &str, list: &Value) -> Value {
    let mut csv = String::from("i,v\n");
    list.as_array().unwrap().iter().enumerate().for_each(|(i, v)| writeln!(csv, "{i},{v}").unwrap());
    let folder = Folder::new();
    folder.write("t.csv", csv);
    folder.rows(query, &["--table", "t=t.csv"])
}

fn over_case(query: &str, case: u8) -> Value {
    Folder::new().rows(query, &[shared(&format!("reference/cases/case{case}.csv")).to_str().unwrap()])
}

fn column(rows: &Value, name: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[name].clone()).collect()
}

#[track_caller]
fn assert_near(actual: Value, expected: Value, tolerance: f64) {
    let [a, b] = [&actual, &expected].map(|list| serde_json::from_value::<Vec<f64>>(list.clone()).unwrap());
    let is_near = a.len() == b.len() && a.iter().zip(b).all(|(a, b)| (a - b).abs() <= tolerance * b.abs());
    assert!(is_near, "{actual} against {expected}");
}

#[test]
fn the_example_recording_shows_its_slow_loader_and_who_waited() {
    let query = "SELECT rank FROM zscore(events, group_by => 'name') WHERE flagged AND name LIKE '%DataLoader%'";
    let traces = repository("examples/gloo-job/traces");
    let rows = |query| Folder::new().rows(query, &[traces.to_str().unwrap()]);
    assert_eq!(column(&rows(query), "rank"), json!([2]));
    let waits = rows("SELECT * FROM zscore((SELECT * FROM events WHERE kind = 'collective'))");
    assert_near(column(&waits, "z"), json!([0.5, 0.5, -1.5, 0.5]), 0.05);
}

needs_shared! {
    #[test]
    fn kde_gives_the_published_clusters() {
        let demo = published("kde-w1.json", "/kde_demo");
        let clusters = over_list("SELECT * FROM kde(t, value => 'v')", &demo["durations_ms"]);
        assert_eq!(column(&clusters, "count"), json!([114, 6]));
        for (ours, theirs) in [("p50", "p50_ms"), ("p99", "p99_ms"), ("log_lo", "log_lo"), ("log_hi", "log_hi")] {
            assert_near(column(&clusters, ours), column(&demo["clusters"], theirs), 1e-12);
        }
    }

    #[test]
    fn only_case_1_has_a_change_point() {
        let query = "SELECT * FROM change_point(t, value => 'v', order_by => 'i')";
        let from_figures = over_list(query, &published("four-cases.json", "/case1/iter_ms"));
        let from_table = |case| over_case(&format!("SELECT * FROM change_point({STEPS})"), case);
        for (shifts, tolerance) in [(from_figures, 1e-14), (from_table(1), 1e-7)] {
            assert_eq!(column(&shifts, "onset"), json!([15]));
            assert_near(column(&shifts, "ratio"), json!([15.935058563370104]), tolerance);
        }
        assert_eq!(json!([2, 3, 4].map(from_table)), json!([[], [], []]));
    }

    #[test]
    fn jitter_finds_the_stalls_of_case_4_and_none_in_case_2() {
        let query = format!("SELECT * FROM jitter({STEPS}, width => 6, ratio => 2)");
        let (runs, expected) = (over_case(&query, 4), published("four-cases.json", "/case4/l1_jitter_hits"));
        for (ours, theirs) in [("window_start", "start"), ("window_end", "end"), ("ratio", "ratio")] {
            assert_near(column(&runs, ours), column(&expected, theirs), 1e-6);
        }
        assert_eq!(over_case(&query, 2), json!([]));
    }

    #[test]
    fn zscore_gives_the_published_z_and_cv() {
        let cases = published("four-cases.json", "");
        let (first, third) = (&cases["case1"]["l2"], &cases["case3"]);
        for (means, z, cv, slow) in [
            (&first["self_attention_means_ms"], &first["self_attention_z"], &first["self_attention_cv"], 5),
            (&third["backward_compute_means_ms"], &third["semantics_bwd"]["z"], &third["semantics_bwd"]["cv"], 3),
        ] {
            let scores = over_list("SELECT * FROM zscore(t, value => 'v', across => 'i')", means);
            assert_near(column(&scores, "z"), z.clone(), 1e-9);
            assert_near(json!([scores[0]["cv"]]), json!([cv]), 1e-9);
            assert!(scores.as_array().unwrap().iter().all(|row| row["flagged"] == (row["i"] == slow)), "{scores}");
        }
    }

    #[test]
    fn the_faulty_ranks_of_cases_1_to_3_are_flagged() {
        for (case, expected) in [(1, json!([5])), (2, json!([4, 5, 6, 7])), (3, json!([3]))] {
            for function in ["zscore(events", "w1(events", "w1(summaries"] {
                let query = format!("SELECT DISTINCT rank FROM {function}, group_by => 'name') WHERE flagged ORDER BY rank");
                assert_eq!(column(&over_case(&query, case), "rank"), expected, "{query}");
            }
        }
    }

    #[test]
    fn both_shifts_of_a_real_run_are_found() {
        let log = std::fs::read_to_string(shared("data/logs/nanogpt-two-shifts.log")).unwrap();
        let lines = log.lines().filter(|line| !line.contains("val_loss"));
        let totals = lines.filter_map(|line| line.split_once("train_time:")?.1.split_once("ms")?.0.parse::<u64>().ok());
        let steps = "(SELECT i + 1 AS step, v - lag(v) OVER (ORDER BY i) AS ms FROM t)";
        let shifts = over_list(&format!("SELECT * FROM change_point({steps}, value => 'ms')"), &totals.collect());
        assert_eq!(column(&shifts, "onset"), json!([629, 1256]));
        assert_near(column(&shifts, "mean_after"), json!([62, 88]), 0.03);
    }
}
