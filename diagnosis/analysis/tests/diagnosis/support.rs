//! Simulates a job, diagnoses it, and holds the findings against the truth.

use lagline_core::{Options, Pipeline, Registry, Scan, Settings};
use lagline_diagnosis::Report;
use lagline_reports::Diagnose;
use lagline_simulator::simulate::Simulate;
use serde_json::{Value, json};

/// A short job with these options, and these in place of any that it has too.
pub(crate) fn job(options: &[Value]) -> Options {
    let base = json!({"seed": 1, "steps": 16, "layers": 2, "data": 4});
    [&base].into_iter().chain(options).flat_map(|options| options.as_object().unwrap().clone()).collect()
}

pub(crate) async fn diagnose_with(job: &Options, settings: Settings) -> Report {
    let mut registry = Registry::new();
    lagline_reports::register(&mut registry).unwrap();
    lagline_simulator::register(&mut registry).unwrap();
    let mut pipeline = Pipeline::with_settings(settings);
    let events = pipeline.registered_source("events", &registry, "simulate", job, &Scan::default()).unwrap();
    Diagnose::default().report(pipeline, events).await.unwrap()
}

/// Asserts one finding for each fault, with its cause, ranks, onset and cost, and no other.
pub(crate) async fn assert_finds_the_truth(options: &[Value]) -> Report {
    let job = job(options);
    let truth = serde_json::from_value::<Simulate>(job.clone().into()).unwrap().truth().unwrap();
    let report = diagnose_with(&job, Settings::default()).await;
    let context = format!("{}\n{report}", Value::from(job));
    assert_eq!(report.findings.len(), truth.faults.len(), "{context}");
    for fault in &truth.faults {
        let alike = report.findings.iter().filter(|finding| finding.cause == fault.cause);
        let finding = alike.min_by_key(|it| it.first_step.unwrap().abs_diff(fault.first_step as i64)).expect(&context);
        assert_eq!(finding.ranks, fault.ranks.iter().map(|&rank| rank as i64).collect::<Vec<_>>(), "{context}");
        assert!(finding.first_step.unwrap().abs_diff(fault.first_step as i64) <= 1, "{context}");
        assert!((finding.cost - fault.cost).abs() <= 0.05, "true cost {}: {context}", fault.cost);
    }
    report
}

pub(crate) fn faults(faults: &[&str]) -> Value {
    json!({ "faults": faults })
}
