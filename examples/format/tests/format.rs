//! The command finds the format from the files' content, with no option.

use std::process::Command;

use lagline::serde_json::{self, Value, json};

#[test]
fn diagnose_names_the_slow_rank() {
    let mut command = Command::new(env!("CARGO_BIN_EXE_example-format"));
    let output = command.args(["diagnose", "job", "--format", "json"]).output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    let findings = report["findings"].as_array().unwrap();
    assert_eq!(Vec::from_iter(findings.iter().map(|finding| &finding["ranks"])), [&json!([2])], "{report}");
}
