//! A store that a collector has written gives the answers that all the events would.

use std::path::Path;

use arrow::compute::sum;
use lagline_collector::Alerts;
use lagline_collector::reduce::{self, Keep};
use lagline_core::{Node, Pipeline, Registry, SourceFactory, columns};
use lagline_diagnosis::Cause;
use lagline_reports::Diagnose;
use lagline_reports::compare::{Compare, Outcome, Profile};
use lagline_simulator::simulate::{Fault, FaultKind, Part, Simulate};
use lagline_sources::{Files, Store};

fn job(seed: u64) -> Simulate {
    Simulate::new(seed).data(4).layers(2).steps(40)
}

fn slow(rank: usize) -> Fault {
    Fault::new(FaultKind::Compute).ranks([rank]).factor(1.5)
}

fn reading(source: impl SourceFactory) -> (Pipeline, Node) {
    let mut pipeline = Pipeline::new();
    let events = pipeline.source("events", source).unwrap();
    (pipeline, events)
}

async fn record(job: Simulate, keep: Keep, root: &Path) {
    let (mut pipeline, events) = reading(job);
    let reduced = reduce::attach(&mut pipeline, events, keep, &Alerts::default()).unwrap();
    reduce::store(&mut pipeline, root, &reduced, None).unwrap();
    pipeline.run().await.unwrap();
}

async fn ingest(job: Simulate, root: &Path) {
    let (mut pipeline, events) = reading(job);
    pipeline.sink("store", &[events], lagline_store::write::Store::new(root)).unwrap();
    pipeline.run().await.unwrap();
}

/// The cause, ranks and first step of each finding.
async fn findings(source: impl SourceFactory) -> Vec<(Cause, Vec<i64>, Option<i64>)> {
    let (pipeline, events) = reading(source);
    let report = Diagnose::default().report(pipeline, events).await.unwrap();
    let mut findings = Vec::from_iter(report.findings.into_iter().map(|it| (it.cause, it.ranks, it.first_step)));
    findings.sort_by_key(|(_, ranks, _)| ranks.clone());
    findings
}

async fn total(source: impl SourceFactory, table: &str, column: &str) -> i64 {
    let mut registry = Registry::new();
    lagline_operators::register(&mut registry).unwrap();
    lagline_reports::register(&mut registry).unwrap();
    lagline_simulator::register(&mut registry).unwrap();
    let (mut pipeline, events) = reading(source);
    let node = pipeline.derived_table(table, events, &registry).unwrap();
    let batches = pipeline.collect(node).await.unwrap();
    batches.iter().filter_map(|batch| sum(&columns::integers(batch, column).unwrap())).sum()
}

#[tokio::test]
async fn a_fault_is_found_in_steps_whose_kernels_were_not_kept() {
    let (root, job) = (tempfile::tempdir().unwrap(), job(1).fault(slow(2).from_step(25)));
    record(job.clone(), Keep::Findings, root.path()).await;
    let expected = [(Cause::Compute, vec![2], Some(25))];
    assert_eq!(findings(job.clone()).await, expected);
    assert_eq!(findings(Files::new([root.path()])).await, expected);
    assert_eq!(findings(Files::new([root.path()]).job("renamed")).await, expected);
    assert_eq!(findings(Store::new(root.path())).await, expected);
    assert!(total(Store::new(root.path()), "events", "step").await < total(job, "events", "step").await / 2);
}

#[tokio::test]
async fn kept_events_are_not_counted_twice() {
    for keep in [Keep::Findings, Keep::All] {
        let root = tempfile::tempdir().unwrap();
        record(job(1), keep, root.path()).await;
        for (table, column) in [("summaries", "count"), ("summaries", "sum_ns"), ("collectives", "bytes")] {
            let stored = total(Files::new([root.path()]), table, column).await;
            assert!(stored > 0 && stored == total(job(1), table, column).await, "{table} {column} {keep:?}");
        }
    }
}

#[tokio::test]
async fn ingested_jobs_beside_recorded_ones_are_diagnosed_from_their_events() {
    let root = tempfile::tempdir().unwrap();
    record(job(1).fault(slow(1).from_step(25)), Keep::Findings, root.path()).await;
    ingest(job(2).fault(slow(3).from_step(20)), root.path()).await;
    let expected = [(Cause::Compute, vec![1], Some(25)), (Cause::Compute, vec![3], Some(20))];
    assert_eq!(findings(Files::new([root.path()])).await, expected);

    let other = tempfile::tempdir().unwrap();
    ingest(job(3), other.path()).await;
    let recorded = lagline_testing::repository("sources/tests/fixtures/recorded-v1");
    let (pipeline, events) = reading(Files::new([&recorded, other.path()]).job("both"));
    let error = Diagnose::default().report(pipeline, events).await.unwrap_err().to_string();
    assert!(error.contains("option `job` cannot join a recorded job with other inputs"), "{error}");
}

#[tokio::test]
async fn a_comparison_sees_the_kernels_of_all_steps() {
    async fn profile(source: impl SourceFactory) -> Profile {
        let (pipeline, events) = reading(source);
        Profile::read(pipeline, events).await.unwrap()
    }
    let (root, slower) = (tempfile::tempdir().unwrap(), job(2).fault(slow(2).part(Part::Attention).from_step(10)));
    record(slower.clone(), Keep::Findings, root.path()).await;
    let before = profile(job(1)).await;
    let [direct, stored] = [profile(slower).await, profile(Files::new([root.path()])).await]
        .map(|after| Compare::default().profiles(&before, &after).unwrap());
    let largest = &stored.changes[0];
    assert_eq!(
        (&largest.name, largest.verdict, &largest.ranks[..]),
        (&direct.changes[0].name, Outcome::Slower, &[2][..])
    );
    assert!(largest.name.starts_with("flash") && stored.appeared.is_empty(), "{stored}");
}
