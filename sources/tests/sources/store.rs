use std::fs::{self, File};
use std::ops::Range;
use std::path::Path;

use arrow::array::RecordBatch;
use lagline_core::events::{self, Event, EventBuilder, Kind};
use lagline_core::{BatchSource, Filter, Message, Pipeline, Scan, SourceFactory, columns};
use lagline_sources::{Files, Store};
use lagline_store::VERSION_KEY;
use parquet::arrow::ArrowWriter;
use parquet::file::metadata::KeyValue;
use serde_json::json;

use crate::tables::{Output, only};

fn steps(job: &str, ranks: Range<i64>, steps: Range<i64>) -> RecordBatch {
    let mut rows = EventBuilder::new();
    for (rank, step) in ranks.flat_map(|rank| steps.clone().map(move |step| (rank, step))) {
        let mut event = Event::new(Kind::Step, "step");
        (event.job, event.rank, event.step) = (Some(job), Some(rank), Some(step));
        rows.push(&event).unwrap();
    }
    rows.finish().unwrap()
}

async fn add(sink: lagline_sinks::Store, batch: RecordBatch) {
    let mut pipeline = Pipeline::new();
    let rows = pipeline.source_instance("rows", BatchSource::new(batch.schema(), [batch])).unwrap();
    pipeline.sink("store", &[rows], sink).unwrap();
    pipeline.run().await.unwrap();
}

async fn ingest(files: Files, root: &Path) {
    let mut pipeline = Pipeline::new();
    let rows = pipeline.source("files", files).unwrap();
    pipeline.sink("store", &[rows], lagline_sinks::Store::new(root)).unwrap();
    pipeline.run().await.unwrap();
}

/// A row as job, rank and step, such as `a0:5`, and a watermark as its scope in brackets.
async fn story(source: impl SourceFactory, filters: Vec<Filter>) -> String {
    let mut scan = only(&["job", "rank", "step"]);
    scan.filters = filters;
    let tell = |message: &Message| match message {
        Message::Watermark(watermark) => {
            let scope = watermark.scope().iter().map(|(_, value)| match value {
                lagline_core::Scalar::Text(job) => job.to_string(),
                lagline_core::Scalar::Int(rank) => rank.to_string(),
                other => panic!("{other:?}"),
            });
            vec![format!("[{}]", scope.collect::<String>())]
        }
        Message::Batch(batch) => {
            let (jobs, [ranks, steps]) = (
                columns::texts(batch, "job").unwrap(),
                ["rank", "step"].map(|name| columns::integers(batch, name).unwrap()),
            );
            (0..batch.num_rows())
                .map(|row| format!("{}{}:{}", jobs.get(row).unwrap(), ranks.value(row), steps.value(row)))
                .collect()
        }
        other => panic!("{other:?}"),
    };
    Output::of(source, &scan).await.unwrap().messages.iter().flat_map(tell).collect::<Vec<_>>().join(" ")
}

async fn mixed_store() -> tempfile::TempDir {
    let root = tempfile::tempdir().unwrap();
    for (job, ranks, step) in [("b", 0..1, 0), ("a", 1..2, 0), ("a", 0..1, 0), ("a", 0..2, 1), ("a", 2..3, 0)] {
        add(lagline_sinks::Store::new(root.path()), steps(job, ranks, step..step + 1)).await;
    }
    root
}

#[tokio::test]
async fn rows_come_by_job_and_rank_with_the_watermarks_that_the_commits_prove() {
    let root = mixed_store().await;
    let expected = "a0:0 a0:1 a1:1 [a0] a1:0 [a1] a2:0 [a2] [a] b0:0 [b0] [b]";
    assert_eq!(story(Store::new(root.path()), Vec::new()).await, expected);
    assert_eq!(story(Files::new([root.path(), root.path()]), Vec::new()).await, expected);
    assert_eq!(story(Files::new([root.path()]).only_job("b"), Vec::new()).await, "b0:0 [b0] [b]");
}

#[tokio::test]
async fn filters_skip_files() {
    let root = mixed_store().await;
    for (filter, expected) in [
        (Filter::OneOf("job".into(), vec!["b".into()]), "b0:0 [b0] [b]"),
        (Filter::Between("rank".into(), 2, 9), "a2:0 [a2] [a]"),
        (Filter::OneOf("step".into(), vec![1.into()]), "a0:1 a1:1 [a]"),
    ] {
        assert_eq!(story(Store::new(root.path()), vec![filter]).await, expected);
    }
}

#[tokio::test]
async fn a_large_file_is_read_in_order_and_its_row_groups_are_skipped() {
    let root = tempfile::tempdir().unwrap();
    let rows = std::sync::Arc::new(arrow::array::Int64Array::from_iter_values(0..300_000));
    add(
        lagline_sinks::Store::new(root.path()).table("numbers"),
        RecordBatch::try_from_iter([("n", rows as _)]).unwrap(),
    )
    .await;
    for (least, first) in [(0, 0), (140_000, 131_072)] {
        let scan = Scan::new(None, vec![Filter::Between("n".into(), least, i64::MAX)]);
        let output = Output::of(Store::new(root.path()).table("numbers"), &scan).await.unwrap();
        assert!(
            output
                .batches()
                .flat_map(|batch| columns::integers(batch, "n").unwrap().values().to_vec())
                .eq(first..300_000)
        );
    }
    assert_eq!(story(Store::new(root.path()), Vec::new()).await, "");
    let error = Output::of(Store::new(root.path()).table("number"), &Scan::default()).await.err().unwrap();
    assert!(error.to_string().contains("did you mean `numbers`?"), "{error}");
}

#[tokio::test]
async fn a_store_is_an_input_like_the_files_it_was_made_from() {
    let folder = tempfile::tempdir().unwrap();
    let (table, first) = (folder.path().join("steps.csv"), folder.path().join("first"));
    fs::write(&table, "job,rank,step,duration_ms\na,0,0,1\n").unwrap();
    ingest(Files::new([folder.path()]), &first).await;
    assert_eq!(story(Files::new([folder.path()]), Vec::new()).await, "a0:0 [a0] [a]");

    add(lagline_sinks::Store::new(&first), steps("a", 1..2, 0..1)).await;
    let second = tempfile::tempdir().unwrap();
    for (from, to) in [(&first, second.path()), (&first, second.path()), (&table, second.path()), (&first, &first)] {
        ingest(Files::new([from]), to).await;
        assert_eq!(story(Store::new(to), Vec::new()).await, "a0:0 [a0] a1:0 [a1] [a]");
    }
}

#[tokio::test]
async fn stores_and_files_together_give_each_row_once() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    let write = |name, rows: &str| fs::write(path(name), format!("job,rank,step,duration_ms\n{rows}")).unwrap();
    for (name, rows) in [("kept.csv", "a,0,0,1\n"), ("gone.csv", "a,1,0,1\n"), ("grown.csv", "a,2,0,1\n")] {
        write(name, rows);
    }
    ingest(Files::new([folder.path()]), &path("store")).await;
    ingest(Files::new([path("gone.csv")]), &path("another")).await;
    fs::remove_file(path("gone.csv")).unwrap();
    write("grown.csv", "a,2,0,1\na,2,1,1\n");
    write("new.csv", "a,3,0,1\n");

    let rows = async |files: Files| {
        let story = story(files, Vec::new()).await;
        story.split(' ').filter(|part| part.contains(':')).collect::<Vec<_>>().join(" ")
    };
    let all = "a0:0 a1:0 a2:0 a2:1 a3:0";
    assert_eq!(rows(Files::new([folder.path()])).await, all);
    assert_eq!(rows(Files::new([path("*.csv"), path("store")])).await, all);
    let elsewhere = tempfile::tempdir().unwrap();
    for store in [elsewhere.path(), &path("store")] {
        ingest(Files::new([folder.path()]), store).await;
        assert_eq!(rows(Files::new([store])).await, all);
    }
    assert_eq!(rows(Files::new([folder.path()])).await, all);
}

#[tokio::test]
async fn a_newer_changed_or_missing_file_is_refused_by_name() {
    let root = tempfile::tempdir().unwrap();
    add(lagline_sinks::Store::new(root.path()), steps("a", 0..1, 0..1)).await;
    let path = root.path().join("events").read_dir().unwrap().next().unwrap().unwrap().path();
    for (version, expected) in [(Some("3"), "format version 3"), (Some("1"), "it has 0 rows"), (None, "it is missing")]
    {
        fs::remove_file(&path).unwrap();
        if let Some(version) = version {
            let mut writer = ArrowWriter::try_new(File::create(&path).unwrap(), events::schema(), None).unwrap();
            writer.append_key_value_metadata(KeyValue::new(VERSION_KEY.into(), version.to_string()));
            writer.close().unwrap();
        }
        let error = Output::of(Store::new(root.path()), &Scan::default()).await.err().unwrap().to_string();
        assert!(error.starts_with(path.to_str().unwrap()) && error.contains(expected), "{error}");
    }
}

#[tokio::test]
async fn a_flip_in_any_byte_of_a_file_is_refused_by_name() {
    let root = tempfile::tempdir().unwrap();
    add(lagline_sinks::Store::new(root.path()), steps("a", 0..2, 0..9)).await;
    let path = root.path().join("events").read_dir().unwrap().next().unwrap().unwrap().path();
    let content = fs::read(&path).unwrap();
    for place in 0..content.len() {
        let mut damaged = content.clone();
        damaged[place] ^= 1 << (place % 8);
        fs::write(&path, damaged).unwrap();
        let error = Output::of(Store::new(root.path()), &only(&["step"])).await.err();
        assert!(error.is_some_and(|error| error.to_string().starts_with(path.to_str().unwrap())), "byte {place}");
    }
}

#[tokio::test]
async fn a_whole_file_in_the_place_of_another_is_refused() {
    let root = mixed_store().await;
    let mut paths: Vec<_> = root.path().join("events").read_dir().unwrap().map(|it| it.unwrap().path()).collect();
    paths.sort();
    fs::copy(&paths[1], &paths[2]).unwrap();
    let error = Output::of(Store::new(root.path()), &Scan::default()).await.err().unwrap().to_string();
    assert!(error.starts_with(&format!("{}: damaged file", paths[2].display())), "{error}");
}

/// Written by `lagline ingest` for a table of one row, and again when that had grown by another. Never rewrite it.
#[tokio::test]
async fn a_store_of_version_1_stays_readable() {
    let root = lagline_testing::repository("sources/tests/fixtures/store-v1");
    let expected = json!([
        {"job": "run", "job_run": 1, "rank": 0, "kind": "step", "name": "step", "step": 7,
            "start_ns": 1_700_000_000_000_000_001_i64, "duration_ns": 1_500_000, "attrs": {"loss": "2.5"}},
        {"job": "run", "job_run": 1, "rank": 1, "kind": "kernel", "name": "gemm", "step": 7, "duration_ns": 250_000},
    ]);
    assert_eq!(Output::of(Store::new(root), &Scan::default()).await.unwrap().rows(), expected);
}

lagline_testing::needs_shared! {
    #[tokio::test]
    async fn a_real_trace_comes_back_equal_from_a_store_fifty_times_smaller() {
        let traces = lagline_testing::shared("data/traces/single");
        let trace = traces.join("process-groups.json.gz");
        let root = tempfile::tempdir().unwrap();
        ingest(Files::new([&trace]), root.path()).await;
        let (scan, paths) = (Scan::default(), [root.path(), &trace]);
        let [stored, read] = paths.map(|path| Output::of(Files::new([path]), &scan));
        assert!(stored.await.unwrap().rows() == read.await.unwrap().rows());

        let json_bytes = std::io::copy(&mut flate2::read::GzDecoder::new(File::open(&trace).unwrap()), &mut std::io::sink());
        let files = ["events", "_commits"].into_iter().flat_map(|folder| root.path().join(folder).read_dir().unwrap());
        let store_bytes: u64 = files.map(|file| file.unwrap().metadata().unwrap().len()).sum();
        assert!(json_bytes.unwrap() >= 50 * store_bytes, "{store_bytes}");
    }
}
