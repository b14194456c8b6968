//! Stores that live writers are adding to.

use std::fs::{self, File};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use lagline_core::{Context, Message, Settings, Sink, SinkFactory, Source, SourceFactory, columns};
use lagline_sources::{Store, StoreFollower};
use lagline_store::Snapshot;

const TABLE: &str = "numbers";

fn numbers(numbers: Range<i64>) -> RecordBatch {
    RecordBatch::try_from_iter([("n", Arc::new(Int64Array::from_iter_values(numbers)) as ArrayRef)]).unwrap()
}

fn context() -> Context {
    let mut settings = Settings::default();
    settings.commit_interval = Duration::from_millis(4);
    Context::new(settings)
}

async fn writer(root: &Path) -> Box<dyn Sink> {
    let mut sink = lagline_sinks::Store::new(root).table(TABLE).build(&numbers(0..0).schema(), &context()).unwrap();
    sink.open().await.unwrap();
    sink
}

/// Commits the numbers, so many at a time.
async fn commit(writer: &mut Box<dyn Sink>, all: Range<i64>, rows: i64) {
    for first in all.step_by(rows as usize) {
        writer.write(numbers(first..first + rows)).await.unwrap();
        writer.commit(&[]).await.unwrap();
    }
}

fn reader(root: &Path) -> Box<dyn Source> {
    Store::new(root).table(TABLE).build(&context()).unwrap()
}

fn follower(root: &Path) -> StoreFollower {
    StoreFollower::new(root, TABLE, numbers(0..0).schema())
}

/// Reads until it has `count` rows, or to the end.
async fn take(source: &mut Box<dyn Source>, count: usize) -> Vec<i64> {
    let mut rows = Vec::new();
    while rows.len() < count
        && let Some(message) = source.next().await.unwrap()
    {
        if let Message::Batch(batch) = message {
            rows.extend(columns::integers(&batch, "n").unwrap().values());
        }
    }
    rows
}

async fn rest(mut source: Box<dyn Source>) -> Vec<i64> {
    take(&mut source, usize::MAX).await
}

async fn one_poll(follower: StoreFollower) -> Vec<i64> {
    follower.closer().close();
    rest(follower.build(&context()).unwrap()).await
}

fn entries(folder: PathBuf) -> Vec<PathBuf> {
    folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
}

/// As if an hour had passed, and a writer had cleared up.
async fn let_time_pass(root: &Path) {
    for path in ["_commits", "_replaced"].into_iter().flat_map(|folder| entries(root.join(folder))) {
        File::open(path).unwrap().set_modified(SystemTime::now() - Duration::from_secs(3600)).unwrap();
    }
    drop(writer(root).await);
    assert!(entries(root.join("_replaced")).is_empty());
}

#[tokio::test]
async fn a_reader_finds_its_rows_after_their_files_were_merged_and_removed() {
    // The row groups of the larger files are copied, and those of the smaller ones encoded again.
    for rows in [3, 20_000] {
        let root = tempfile::tempdir().unwrap();
        let mut sink = writer(root.path()).await;
        commit(&mut sink, 0..11 * rows, rows).await;
        let earlier = reader(root.path());
        commit(&mut sink, 11 * rows..18 * rows, rows).await;
        sink.close().await.unwrap();
        let_time_pass(root.path()).await;
        assert_eq!(entries(root.path().join(TABLE)).len(), 1);
        assert!(rest(earlier).await.into_iter().eq(0..11 * rows));
        assert!(rest(reader(root.path())).await.into_iter().eq(0..18 * rows));
    }
}

#[tokio::test]
async fn a_long_run_leaves_few_files_and_records_and_a_writer_that_slept_through_it_loses_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path();
    let (mut sleeper, mut sink) = (writer(root).await, writer(root).await);
    commit(&mut sleeper, 0..1, 1).await;
    let following = follower(root);
    let (closer, following) = (following.closer(), following.build(&context()).unwrap());
    commit(&mut sink, 1..900, 1).await;
    let_time_pass(root).await;
    let counts = ["_commits", "_snapshots", TABLE].map(|folder| entries(root.join(folder)).len());
    assert!(counts[0] < 512 && counts[1] == 2 && counts[2] < 20, "{counts:?}");
    assert!(!root.join("_commits/000000000002.json").exists());

    commit(&mut sleeper, 900..901, 1).await;
    closer.close();
    assert!(rest(following).await.into_iter().eq(1..901));
    assert!(rest(reader(root)).await.into_iter().eq(0..901));

    let newest = entries(root.join("_snapshots")).into_iter().max().unwrap();
    fs::write(&newest, r#"{"format_version":3}"#).unwrap();
    let error = Snapshot::read(root).unwrap_err().to_string();
    assert!(error.contains("_snapshots") && error.contains("store format version 3"), "{error}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_follower_gives_each_row_of_racing_writers_once_and_in_order() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().join("store");
    let following = follower(&root);
    let (closer, followed) = (following.closer(), tokio::spawn(rest(following.build(&context()).unwrap())));
    let mut writers = tokio::task::JoinSet::new();
    for (first, root) in [0, 1000, 2000].into_iter().zip(std::iter::repeat(root.clone())) {
        writers.spawn(async move {
            let mut sink = writer(&root).await;
            commit(&mut sink, first..first + 1000, 5).await;
            sink.close().await.unwrap();
        });
    }
    writers.join_all().await;
    closer.close();
    for mut rows in [followed.await.unwrap(), rest(reader(&root)).await] {
        rows.sort_by_key(|number| number / 1000);
        assert!(rows.into_iter().eq(0..3000));
    }
}

#[tokio::test]
async fn a_follower_begins_now_or_a_little_before_and_goes_on_in_the_middle_of_a_merged_file() {
    let root = tempfile::tempdir().unwrap();
    let mut sink = writer(root.path()).await;
    commit(&mut sink, 0..10, 2).await;
    let mut from_now = follower(root.path()).build(&context()).unwrap();
    commit(&mut sink, 10..20, 2).await;
    assert_eq!(take(&mut from_now, 10).await, Vec::from_iter(10..20));

    let looking_back = |time| follower(root.path()).look_back(time);
    assert_eq!(one_poll(looking_back(Duration::MAX)).await, Vec::from_iter(0..20));
    assert!(one_poll(looking_back(Duration::MAX).skip_own(true)).await.is_empty());
    tokio::time::sleep(Duration::from_millis(20)).await;
    assert!(one_poll(looking_back(Duration::from_millis(10))).await.is_empty());
}

#[tokio::test]
async fn a_follower_refuses_a_damaged_file() {
    let root = tempfile::tempdir().unwrap();
    commit(&mut writer(root.path()).await, 0..10, 10).await;
    let path = entries(root.path().join(TABLE)).remove(0);
    let mut content = fs::read(&path).unwrap();
    content[30] ^= 1;
    fs::write(&path, content).unwrap();
    let following = follower(root.path()).look_back(Duration::MAX);
    following.closer().close();
    let error = crate::tables::Output::of(following, &Default::default()).await.err().unwrap().to_string();
    assert!(error.starts_with(&format!("{}: damaged file", path.display())), "{error}");
}

#[tokio::test]
async fn a_writer_carries_on_after_one_that_died() {
    let root = tempfile::tempdir().unwrap();
    let mut dying = writer(root.path()).await;
    commit(&mut dying, 0..10, 1).await;
    dying.write(numbers(-5..0)).await.unwrap();
    drop(dying);
    commit(&mut writer(root.path()).await, 10..20, 1).await;
    assert_eq!(rest(reader(root.path())).await, Vec::from_iter(0..20));
    assert_eq!(one_poll(follower(root.path()).look_back(Duration::MAX)).await, Vec::from_iter(0..20));
}
