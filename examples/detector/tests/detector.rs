//! The detector's finding appears, with its cost, wherever a diagnosis does.
#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]

use std::process::Command;

use lagline::serde_json::{self, Value, json};

/// Runs the example's command, and returns what it prints.
fn run(arguments: &[&str]) -> String {
    let output = Command::new(env!("CARGO_BIN_EXE_example-detector")).args(arguments).output().unwrap();
    assert!(matches!(output.status.code(), Some(0 | 1)), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn query(query: &str, input: &str) -> Value {
    serde_json::from_str(&run(&["sql", query, input, "--format", "json"])).unwrap()
}

/// What the checkpoints in `phases.csv` took beyond the first one, as a share of rank 0's time.
fn true_cost() -> f64 {
    let rows = include_str!("../phases.csv").lines().filter(|row| row.starts_with("phase,0,"));
    let ms = |row: &str| row.rsplit(',').next().unwrap().parse::<f64>().unwrap();
    let saves = Vec::from_iter(rows.clone().filter(|row| row.contains("checkpoint")).map(ms));
    saves.iter().map(|save| save - saves[0]).sum::<f64>() / rows.map(ms).sum::<f64>()
}

#[test]
fn the_report_has_the_finding_in_text_json_and_html() {
    let report: Value = serde_json::from_str(&run(&["diagnose", "phases.csv", "--format", "json"])).unwrap();
    let [finding] = &report["findings"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!((&finding["cause"], &finding["ranks"]), (&json!("growing_checkpoint"), &json!([0])));
    assert_eq!(finding["names"], json!(["save_checkpoint"]));
    assert!((finding["cost"].as_f64().unwrap() - true_cost()).abs() < 0.005, "{finding}");

    let (folder, cost) = (tempfile::tempdir().unwrap(), format!("{:.0}%", 100.0 * true_cost()));
    let page = folder.path().join("report.html");
    let text = run(&["diagnose", "phases.csv", "--html", page.to_str().unwrap()]);
    assert!(text.contains(&format!("{cost} of the job's time (cause: growing_checkpoint)")), "{text}");
    let page = std::fs::read_to_string(page).unwrap();
    for words in [&cost, "rank 0: each checkpoint takes longer", "at first, and", "Look for state that is saved"] {
        assert!(text.contains(words) && page.contains(words), "{words}: {text}");
    }
}

#[test]
fn the_tables_and_the_export_have_it() {
    let causes = query("SELECT cause FROM findings UNION ALL SELECT cause FROM signals", "phases.csv");
    assert_eq!(causes, json!([{"cause": "growing_checkpoint"}, {"cause": "growing_checkpoint"}]));

    let folder = tempfile::tempdir().unwrap();
    let (timed, timeline) = (folder.path().join("timed.csv"), folder.path().join("timeline.json"));
    let starts = "SELECT kind, rank, step, name, duration_ns, step * 3000000000 + (name LIKE 'save%')::INT * 510000000 AS start_ns";
    std::fs::write(&timed, run(&["sql", &format!("{starts} FROM events"), "phases.csv", "--format", "csv"])).unwrap();
    run(&["export", timed.to_str().unwrap(), "--perfetto", timeline.to_str().unwrap()]);
    assert!(std::fs::read_to_string(timeline).unwrap().contains("growing_checkpoint"));
}

#[test]
fn compaction_keeps_the_events_around_it() {
    let folder = tempfile::tempdir().unwrap();
    let store = folder.path().to_str().unwrap();
    run(&["ingest", "phases.csv", "--store", store]);
    run(&["compact", store, "--keep-steps", "1"]);
    let kept = query("SELECT count(*) AS saves FROM events WHERE name = 'save_checkpoint' AND step < 30", store);
    assert!(kept[0]["saves"].as_i64() > Some(0), "{kept}");
}

#[test]
fn the_watch_tells_of_it_before_the_job_ends() {
    let alerts = query("SELECT change, cause, at_step, cost FROM alerts", "phases.csv");
    let [opened, closed] = &alerts.as_array().unwrap()[..] else { panic!("{alerts}") };
    assert_eq!((&opened["change"], &opened["cause"]), (&json!("opened"), &json!("growing_checkpoint")));
    assert!(opened["at_step"].as_i64() < Some(40), "{alerts}");
    assert!((closed["cost"].as_f64().unwrap() - true_cost()).abs() < 0.05, "{alerts}");
}

#[test]
fn the_watch_finds_it_though_checkpoints_are_rare_and_not_if_they_are_steady() {
    for (growth_ms, expected) in [(3000, json!([{"cause": "growing_checkpoint"}])), (0, json!([]))] {
        let mut rows = String::from("kind,rank,step,name,duration_ms\n");
        for step in 0..1600 {
            rows += &format!("phase,0,{step},forward,500\nphase,1,{step},forward,500\n");
            if step % 220 == 20 {
                rows += &format!("phase,0,{step},save_checkpoint,{}\n", 3000 + growth_ms * (step / 220) + step % 7);
            }
        }
        let file = tempfile::NamedTempFile::with_suffix(".csv").unwrap();
        std::fs::write(&file, rows).unwrap();
        let opened = "SELECT cause FROM alerts WHERE change = 'opened' AND at_step < 1500";
        assert_eq!(query(opened, file.path().to_str().unwrap()), expected);
    }
}
