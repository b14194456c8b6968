//! The output of real trainers with known faults, which `bench/record_trainers.py` recorded. A step sleeps for 500 ms.

use lagline_testing::repository;
use serde_json::{Value, json};

use crate::command::Folder;

/// The findings of a run, whose one job must have the right step time.
fn findings(run: &str) -> Vec<Value> {
    let path = repository(&format!("tests/lagline/real_trainers/{run}.log.gz"));
    let outcome = Folder::new().run(&["diagnose", path.to_str().unwrap(), "--format", "json"]);
    let report: Value = serde_json::from_str(&outcome.stdout).unwrap();
    let (jobs, findings) = (report["jobs"].as_array().unwrap(), report["findings"].as_array().unwrap());
    assert!(jobs.len() == 1 && (500.0..525.0).contains(&jobs[0]["step_ms"].as_f64().unwrap()), "{run}: {report}");
    assert_eq!(report["verdict"], if findings.is_empty() { "healthy" } else { "problem" }, "{run}: {report}");
    findings.clone()
}

#[test]
fn evaluations_checkpoints_and_epochs_are_healthy() {
    for run in ["hugging-face-healthy", "lightning-healthy", "keras-healthy"] {
        assert_eq!(findings(run), [] as [Value; 0], "{run}");
    }
}

#[test]
fn a_stall_is_found_at_its_step() {
    for run in ["hugging-face-stall", "lightning-stall"] {
        assert_eq!(Vec::from_iter(findings(run).iter().map(|it| it["steps"].clone())), [json!([70])], "{run}");
    }
}

#[test]
fn a_slowdown_is_found_from_its_first_step() {
    for run in ["hugging-face-slowdown", "lightning-slowdown", "keras-slowdown"] {
        let found = Vec::from_iter(findings(run).iter().map(|it| json!([it["pattern"], it["first_step"]])));
        assert_eq!(found, [json!(["onset", 91])], "{run}");
    }
}

#[test]
fn a_wait_at_the_start_of_each_epoch_is_found() {
    let findings = findings("lightning-slow-epoch-start");
    assert!(findings.len() == 1 && findings[0]["steps"].as_array().unwrap().ends_with(&[61, 91, 121].map(Value::from)));
}
