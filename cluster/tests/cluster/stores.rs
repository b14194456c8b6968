//! Stores to ask, and what one machine answers over them.

use std::path::Path;

use lagline::arrow::array::{BooleanArray, RecordBatch};
use lagline::arrow::compute::{concat_batches, filter_record_batch};
use lagline::diagnosis::simulate::Simulate;
use lagline::sinks::{Store, TextFormat, TextWriter};
use lagline::sources::Files;
use lagline::sql::Session;
use lagline::upkeep::{Compact, ingest_summaries};
use lagline::{BatchSource, Pipeline, Result, Settings, SourceFactory, columns, events};
use serde_json::Value;
use tempfile::TempDir;

const TRACES: &str = "examples/gloo-job/traces";

fn block_on<T>(work: impl Future<Output = Result<T>>) -> T {
    tokio::runtime::Runtime::new().expect("a runtime").block_on(work).expect("it works on one machine")
}

fn folder() -> TempDir {
    TempDir::new().expect("a folder")
}

fn ingest(source: impl SourceFactory, store: &Path) {
    block_on(async {
        let mut pipeline = Pipeline::new();
        let events = pipeline.source("events", source)?;
        pipeline.sink("store", &[events], Store::new(store))?;
        pipeline.start()?.wait().await
    });
}

/// A job whose rank 2 turns slow half-way.
fn job(seed: u64, ranks: usize, steps: usize) -> Simulate {
    let fault = format!("compute:ranks=2,factor=1.5,from={}", steps / 2).parse().expect("a fault");
    Simulate::new(seed).data(ranks).steps(steps).checkpoint_every(10).fault(fault)
}

/// Adds a job in two files for each rank: its early steps, and the rest.
pub(crate) fn add_job(store: &Path, seed: u64, ranks: usize, steps: usize) {
    block_on(async {
        let mut pipeline = Pipeline::new();
        let source = pipeline.source("job", job(seed, ranks, steps))?;
        let all = concat_batches(&events::schema(), &pipeline.collect(source).await?)?;
        let (rank_of, step_of) = (columns::integers(&all, "rank")?, columns::integers(&all, "step")?);
        for part in [true, false].into_iter().flat_map(|is_early| (0..ranks as i64).map(move |rank| (rank, is_early))) {
            let is_in = |(rank, step): (Option<i64>, Option<i64>)| Some((rank?, step < Some(5)) == part);
            let rows = filter_record_batch(&all, &rank_of.iter().zip(&step_of).map(is_in).collect::<BooleanArray>())?;
            let mut pipeline = Pipeline::new();
            let source = pipeline.source_instance("rows", BatchSource::new(rows.schema(), [rows]))?;
            pipeline.sink("store", &[source], Store::new(store))?;
            pipeline.start()?.wait().await?;
        }
        Ok(())
    });
}

pub(crate) fn of_one_job(ranks: usize, steps: usize) -> TempDir {
    let store = folder();
    add_job(store.path(), 1, ranks, steps);
    store
}

/// Two simulated jobs, one too short for more than a suspect; a recorded one; and steps of which some have no rank.
pub(crate) fn of_several_jobs() -> TempDir {
    let (store, inputs) = (of_one_job(8, 24), folder());
    ingest(job(4, 4, 1), store.path());
    ingest(Files::new([lagline_testing::repository(TRACES)]), store.path());
    let row = |row: usize| format!("table,{},{},{}\n", ["0", "1", ""][row % 3], row / 3, 100 + row % 7);
    let (path, rows) = (inputs.path().join("steps.csv"), String::from_iter((0..90).map(row)));
    std::fs::write(&path, format!("job,rank,step,duration_ms\n{rows}")).expect("a file");
    ingest(Files::new([path]), store.path());
    store
}

/// All ranks mixed, in one file of more than one row group.
pub(crate) fn of_one_file() -> TempDir {
    let store = folder();
    ingest(job(2, 32, 70), store.path());
    store
}

/// A job that has lost most events, one that has only summaries, and two that have only events.
pub(crate) fn of_summaries_and_events() -> TempDir {
    let store = of_one_job(4, 60);
    let compacted = block_on(Compact::new(store.path()).keep_steps(2).run(Settings::default()));
    assert_eq!(compacted.thinned.len(), 1);
    block_on(ingest_summaries(Files::new([lagline_testing::repository(TRACES)]), store.path(), Settings::default()));
    add_job(store.path(), 3, 4, 12);
    ingest(job(4, 4, 1), store.path());
    store
}

pub(crate) fn compact(store: &Path) {
    let compacted = block_on(Compact::new(store).run(Settings::default()));
    assert!(compacted.files_after < compacted.files_before);
}

/// The rows of the last statement, as `lagline sql --format json` prints them.
pub(crate) fn on_one_machine(query: &str, store: &Path) -> Vec<Value> {
    let batches: Vec<RecordBatch> = block_on(async {
        let session = Session::new(lagline::registry(), Settings::default())?;
        session.add_events(Files::NAME, Files::new([store]))?;
        let mut batches = Vec::new();
        for statement in query.split(';') {
            batches = session.collect(statement).await?;
        }
        Ok(batches)
    });
    let mut writer = TextWriter::new(Vec::new(), TextFormat::JsonArray, &batches[0].schema());
    batches.iter().for_each(|batch| writer.write(batch).expect("JSON"));
    serde_json::from_slice(&writer.finish().expect("JSON")).expect("JSON")
}

/// How two answers differ, if they do. Their order counts if the query ends with an ORDER BY.
pub(crate) fn difference(query: &str, expected: &[Value], found: Result<Vec<Value>, String>) -> Option<String> {
    let found = match found {
        Ok(found) => found,
        Err(log) => return Some(format!("{query}\n  {log}")),
    };
    let is_ordered = query.rsplit_once("ORDER BY").is_some_and(|(_, rest)| !rest.contains(')'));
    let [expected, found] = [expected, &found].map(|rows| {
        let mut rows = Vec::from_iter(rows.iter().map(Value::to_string));
        if !is_ordered {
            rows.sort();
        }
        rows
    });
    let row = (0..expected.len().max(found.len())).find(|&row| expected.get(row) != found.get(row))?;
    let (counts, rows) = ((expected.len(), found.len()), (expected.get(row), found.get(row)));
    Some(format!("{query}\n  {counts:?} rows; row {row} is\n  {:?}\n  {:?}", rows.0, rows.1))
}
