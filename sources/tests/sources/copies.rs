//! Copies of a store that a live writer is adding to.

use std::fs;
use std::ops::Range;
use std::path::Path;

use arrow::array::{BooleanArray, RecordBatch};
use lagline_core::events::{self, Event, EventBuilder, Kind};
use lagline_core::{Context, Message, Pipeline, Settings, Sink, SinkFactory, Source, SourceFactory, columns};
use lagline_sources::{Files, Store};
use lagline_store::write::Editor;

const DERIVED: &str = "derived";
const OTHER: &str = "other";

fn context() -> Context {
    Context::new(Settings::default())
}

/// One writer for each kind of table.
struct Writers(Vec<Box<dyn Sink>>);

impl Writers {
    async fn open(root: &Path) -> Self {
        let mut sinks = Vec::new();
        for table in [events::TABLE, DERIVED, OTHER] {
            let store = lagline_sinks::Store::new(root).table(table).derived(table == DERIVED);
            let mut sink = store.build(&events::schema(), &context()).unwrap();
            sink.open().await.unwrap();
            sinks.push(sink);
        }
        Self(sinks)
    }

    /// Commits each step by itself, so that files are merged on the way.
    async fn add(&mut self, steps: Range<i64>) {
        for step in steps {
            let (mut rows, mut event) = (EventBuilder::new(), Event::new(Kind::Step, "step"));
            (event.job, event.rank, event.step) = (Some("live"), Some(0), Some(step));
            rows.push(&event).unwrap();
            let batch = rows.finish().unwrap();
            for sink in &mut self.0 {
                sink.write(batch.clone()).await.unwrap();
                sink.commit(&[]).await.unwrap();
            }
        }
    }
}

fn copy_folder(from: &Path, to: &Path) {
    for folder in from.read_dir().unwrap().map(|entry| entry.unwrap()) {
        fs::create_dir_all(to.join(folder.file_name())).unwrap();
        for file in folder.path().read_dir().unwrap().map(|entry| entry.unwrap()) {
            fs::copy(file.path(), to.join(folder.file_name()).join(file.file_name())).unwrap();
        }
    }
}

async fn ingest(from: &Path, to: &Path) {
    let mut pipeline = Pipeline::new();
    let rows = pipeline.source("files", Files::new([from])).unwrap();
    pipeline.sink("store", &[rows], lagline_sinks::Store::new(to)).unwrap();
    pipeline.run().await.unwrap();
}

fn steps_of(batch: &RecordBatch) -> Vec<i64> {
    columns::integers(batch, "step").unwrap().values().to_vec()
}

async fn steps(mut source: Box<dyn Source>) -> Vec<i64> {
    let mut steps = Vec::new();
    while let Some(message) = source.next().await.unwrap() {
        if let Message::Batch(batch) = message {
            steps.extend(steps_of(&batch));
        }
    }
    steps
}

async fn sorted_events(stores: &[&Path]) -> Vec<i64> {
    let mut steps = steps(Files::new(stores).build(&context()).unwrap()).await;
    steps.sort_unstable();
    steps
}

/// The derived rows have to come in their order, too.
async fn assert_holds(stores: &[&Path], all: Range<i64>) {
    let all = Vec::from_iter(all);
    assert_eq!(sorted_events(stores).await, all, "{stores:?}");
    let derived = Files::new(stores).build(&context()).unwrap().stored_table(DERIVED, &events::schema());
    assert_eq!(steps(derived.unwrap().unwrap().rows).await, all, "{stores:?}");
}

/// Writes all files of events again as one, with the steps that stay.
fn thin(root: &Path, stays: impl Fn(i64) -> bool) {
    let mut editor = Editor::open(root, &context()).unwrap();
    let files = Vec::from_iter(editor.snapshot().files(events::TABLE).into_iter().cloned());
    let filter =
        |batch: &RecordBatch| Ok(BooleanArray::from_iter(steps_of(batch).into_iter().map(|it| Some(stays(it)))));
    assert!(editor.rewrite(events::TABLE, &files, Some(&filter)).unwrap());
}

#[tokio::test]
async fn a_live_store_and_its_copies_give_each_row_once() {
    let folder = tempfile::tempdir().unwrap();
    let [live, older, compacted, ingested] =
        ["live", "older", "compacted", "ingested"].map(|it| folder.path().join(it));
    let mut writers = Writers::open(&live).await;
    writers.add(0..5).await;
    copy_folder(&live, &older);
    ingest(&live, &ingested).await;
    writers.add(5..13).await;
    copy_folder(&live, &compacted);
    thin(&compacted, |_| true);
    writers.add(13..20).await;

    for copy in [&older, &compacted, &ingested] {
        assert_holds(&[copy, &live], 0..20).await;
        assert_holds(&[&live, copy], 0..20).await;
    }
    assert_holds(&[&older, &ingested, &compacted], 0..13).await;
    for (from, to) in [(&live, &ingested), (&live, &ingested), (&ingested, &older), (&ingested, &live)] {
        ingest(from, to).await;
        assert_holds(&[to], 0..20).await;
        assert_eq!(steps(Store::new(to).table(OTHER).build(&context()).unwrap()).await, Vec::from_iter(0..20));
    }
}

#[tokio::test]
async fn copies_that_have_lost_different_rows_complete_each_other() {
    let folder = tempfile::tempdir().unwrap();
    let [left, right] = ["left", "right"].map(|name| folder.path().join(name));
    Writers::open(&left).await.add(0..24).await;
    copy_folder(&left, &right);
    thin(&left, |step| step % 4 < 3);
    thin(&left, |step| step % 4 < 2);
    thin(&right, |step| step % 3 == 0);
    let expected = Vec::from_iter((0..24).filter(|step| step % 4 < 2 || step % 3 == 0));
    assert_eq!(sorted_events(&[&right, &left]).await, expected);
    ingest(&left, &right).await;
    assert_eq!(sorted_events(&[&right]).await, expected);
    assert_eq!(sorted_events(&[&left, &right]).await, expected);
}

#[tokio::test(flavor = "multi_thread")]
async fn racing_copies_store_each_row_once_while_another_reader_gets_all() {
    let folder = tempfile::tempdir().unwrap();
    let [live, copy] = ["live", "copy"].map(|name| folder.path().join(name));
    let mut writers = Writers::open(&live).await;
    writers.add(0..5).await;
    tokio::join!(ingest(&live, &copy), ingest(&live, &copy), ingest(&live, &copy));
    writers.add(5..12).await;

    let mut pipeline = Pipeline::new();
    let rows = pipeline.source("files", Files::new([&live])).unwrap();
    pipeline.sink("store", &[rows], lagline_sinks::Store::new(&copy)).unwrap();
    let collected = pipeline.collect(rows).await.unwrap();
    assert_eq!(Vec::from_iter(collected.iter().flat_map(steps_of)), Vec::from_iter(0..12));
    assert_eq!(steps(Store::new(&copy).build(&context()).unwrap()).await, Vec::from_iter(0..12));
}
