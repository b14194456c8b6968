use std::fs::{self, File};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use lagline_core::events::{self, Event, EventBuilder, Kind};
use lagline_core::{Context, InputRecord, Result, Settings, Sink, SinkFactory, columns};
use lagline_sinks::Store;
use lagline_store::Snapshot;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

fn steps(steps: Range<i64>) -> RecordBatch {
    let mut rows = EventBuilder::new();
    for step in steps {
        let mut event = Event::new(Kind::Step, "step");
        (event.job, event.rank, event.step) = (Some("run"), Some(step % 2), Some(step));
        rows.push(&event).unwrap();
    }
    rows.finish().unwrap()
}

async fn try_open(store: Store, like: &RecordBatch) -> Result<Box<dyn Sink>> {
    let mut sink = store.build(like.schema_ref(), &Context::new(Settings::default()))?;
    sink.open().await?;
    Ok(sink)
}

async fn open(root: &Path) -> Box<dyn Sink> {
    try_open(Store::new(root), &steps(0..0)).await.unwrap()
}

async fn refusal(store: Store, like: &RecordBatch) -> String {
    try_open(store, like).await.err().unwrap().to_string()
}

async fn add(sink: &mut Box<dyn Sink>, hash: &str, replaces: Option<&str>, rows: Range<i64>) -> Result<()> {
    let mut input = InputRecord::new("log", hash, 1);
    input.replaces = replaces.map(String::from);
    sink.write(steps(rows)).await?;
    sink.commit(&[input]).await
}

fn entries(folder: PathBuf) -> Vec<PathBuf> {
    folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn hours_ago(hours: u64) -> SystemTime {
    SystemTime::now() - Duration::from_secs(hours * 3600)
}

fn steps_in(files: impl Iterator<Item = File>) -> Vec<i64> {
    let batches = files.flat_map(|file| ParquetRecordBatchReaderBuilder::try_new(file).unwrap().build().unwrap());
    batches.flat_map(|batch| columns::integers(&batch.unwrap(), "step").unwrap().values().to_vec()).collect()
}

fn committed(snapshot: &Snapshot) -> Vec<i64> {
    steps_in(snapshot.files(events::TABLE).into_iter().map(|file| snapshot.open(events::TABLE, file).unwrap().1))
}

/// Checks what lagline reads, and what a program that knows nothing of commits reads.
#[track_caller]
fn assert_holds(root: &Path, expected: Range<i64>) {
    let globbed = steps_in(entries(root.join("events")).into_iter().map(|path| File::open(path).unwrap()));
    for mut found in [committed(&Snapshot::read(root).unwrap()), globbed] {
        found.sort_unstable();
        assert_eq!(found, expected.clone().collect::<Vec<_>>());
    }
}

#[tokio::test]
async fn only_committed_rows_are_seen_and_kept() {
    let folder = tempfile::tempdir().unwrap();
    let root = &folder.path().join("new/store");
    let mut sink = open(root).await;
    assert_holds(root, 0..0);
    add(&mut sink, "a", None, 0..5).await.unwrap();
    sink.write(steps(5..9)).await.unwrap();
    assert_holds(root, 0..5);
    sink.close().await.unwrap();
    assert_holds(root, 0..5);
    assert!(entries(root.join("_staging")).is_empty());

    let snapshot = Snapshot::read(root).unwrap();
    let (file, span) = (snapshot.files("events")[0], &snapshot.files("events")[0].jobs[0]);
    assert_eq!((file.rows, span.job.as_deref(), span.ranks, span.steps), (5, Some("run"), Some((0, 1)), Some((0, 4))));
}

#[tokio::test(flavor = "multi_thread")]
async fn writers_that_race_store_each_input_once() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().join("store");
    let mut writers = tokio::task::JoinSet::new();
    for (writer, root) in (0..4).zip(std::iter::repeat(root.clone())) {
        writers.spawn(async move {
            let mut sink = open(&root).await;
            for input in (0..20).map(|index| (index + writer / 2 * 7) % 20) {
                add(&mut sink, &input.to_string(), None, input * 3..input * 3 + 3).await.unwrap();
            }
        });
    }
    writers.join_all().await;
    assert_holds(&root, 0..60);
    assert_eq!(open(&root).await.stored().unwrap().len(), 20);
}

#[tokio::test]
async fn a_grown_input_replaces_its_rows_under_a_running_reader() {
    let root = tempfile::tempdir().unwrap();
    let mut sink = open(root.path()).await;
    add(&mut sink, "short", None, 0..3).await.unwrap();
    let earlier = Snapshot::read(root.path()).unwrap();
    add(&mut sink, "long", Some("short"), 0..6).await.unwrap();
    add(&mut sink, "short", None, 0..3).await.unwrap();
    assert_holds(root.path(), 0..6);
    assert_eq!(committed(&earlier), [0, 1, 2]);
    assert_eq!(sink.stored().unwrap().len(), 1);

    let error = add(&mut sink, "longer", Some("short"), 0..9).await.unwrap_err();
    assert!(error.to_string().ends_with("another version of it was stored meanwhile; run again"), "{error}");
    assert_holds(root.path(), 0..6);
}

#[tokio::test]
async fn a_new_writer_finishes_for_the_dead_and_spares_the_living() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path();
    let mut living = open(root).await;
    living.write(steps(6..8)).await.unwrap();
    let mut dead = open(root).await;
    add(&mut dead, "short", None, 0..3).await.unwrap();
    let old = entries(root.join("events")).remove(0);
    add(&mut dead, "long", Some("short"), 0..6).await.unwrap();
    drop(dead);

    // As after a kill right behind the second commit record, and one in the middle of a file.
    let new = entries(root.join("events")).remove(0);
    fs::rename(&new, root.join("_staging").join(new.file_name().unwrap()).with_extension("parquet.part")).unwrap();
    fs::rename(&entries(root.join("_replaced"))[0], &old).unwrap();
    let lease = File::create(root.join("_staging/dead.lock")).unwrap();
    fs::write(root.join("_staging/dead-000001.parquet.part"), "PAR1").unwrap();
    for file in [lease, File::open(root.join("_staging/dead-000001.parquet.part")).unwrap()] {
        file.set_modified(hours_ago(2)).unwrap();
    }
    fs::copy(&old, root.join("events/stray.parquet")).unwrap();
    assert_eq!(committed(&Snapshot::read(root).unwrap()), [0, 1, 2, 3, 4, 5]);

    drop(open(root).await);
    assert_holds(root, 0..6);
    living.commit(&[]).await.unwrap();
    living.close().await.unwrap();
    assert_holds(root, 0..8);
    assert_eq!((entries(root.join("_staging")).len(), entries(root.join("_orphans")).len()), (0, 1));
}

/// Puts a file that nobody has locked in the place of the only lease, as another machine with locks of its own sees it.
fn hide_lock(root: &Path, change: impl Fn(String) -> String) {
    let is_lease = |path: &PathBuf| path.extension().unwrap() == "lock";
    let lease = entries(root.join("_staging")).into_iter().find(is_lease).unwrap();
    let holder = fs::read_to_string(&lease).unwrap();
    fs::remove_file(&lease).and_then(|()| fs::write(&lease, change(holder))).unwrap();
}

#[tokio::test]
async fn a_writer_whose_lock_cannot_be_seen_is_spared() {
    // No process has this id here.
    let elsewhere = |holder: String| format!("{} 4194305", holder.rsplit_once(' ').map_or("", |(space, _)| space));
    let holders: [&dyn Fn(String) -> String; 4] = [
        &|same_process| same_process,
        &|other_machine| format!("0{}", elsewhere(other_machine)),
        &|other_container| elsewhere(other_container).replace("pid:[", "pid:[1"),
        &|_| String::new(),
    ];
    for holder in holders {
        let root = tempfile::tempdir().unwrap();
        let mut remote = open(root.path()).await;
        remote.write(steps(0..3)).await.unwrap();
        hide_lock(root.path(), holder);
        add(&mut open(root.path()).await, "local", None, 3..5).await.unwrap();
        remote.commit(&[]).await.unwrap();
        assert_holds(root.path(), 0..5);
    }
}

#[tokio::test]
async fn a_silent_writer_is_spared_if_its_lock_is_seen_and_else_can_commit_no_more() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path();
    let pause = async || {
        for path in entries(root.join("_staging")) {
            File::open(path).unwrap().set_modified(hours_ago(2)).unwrap();
        }
        drop(open(root).await);
    };
    let mut paused = open(root).await;
    paused.write(steps(0..3)).await.unwrap();
    pause().await;
    paused.commit(&[]).await.unwrap();

    hide_lock(root, |holder| holder);
    pause().await;
    let error = add(&mut paused, "late", None, 3..5).await.unwrap_err().to_string();
    assert!(error.ends_with("another has cleared up after it; run again"), "{error}");
    assert_holds(root, 0..3);
}

#[tokio::test]
async fn a_lost_record_is_noticed_after_a_running_writer_has_taken_its_number() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path();
    let (mut ahead, mut behind) = (open(root).await, open(root).await);
    add(&mut ahead, "a", None, 0..1).await.unwrap();
    fs::remove_file(root.join("_commits/000000000001.json")).unwrap();
    add(&mut behind, "b", None, 1..2).await.unwrap();
    add(&mut ahead, "c", None, 2..3).await.unwrap();
    let error = refusal(Store::new(root), &steps(0..0)).await;
    assert!(error.contains("000000000001.json: this commit record is not the one"), "{error}");
    assert_eq!(entries(root.join("events")).len(), 3);
}

#[tokio::test]
async fn every_flipped_bit_of_a_record_or_a_snapshot_is_refused_or_changes_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path();
    let mut sink = open(root).await;
    for step in 0..230 {
        sink.write(steps(step..step + 1)).await.unwrap();
        sink.commit(&[]).await.unwrap();
    }
    sink.close().await.unwrap();
    let files = || Snapshot::read(root).map(|it| Vec::from_iter(it.files("events").into_iter().cloned()));
    let expected = files().unwrap();
    for path in ["_commits", "_snapshots"].map(|name| entries(root.join(name)).into_iter().max().unwrap()) {
        let content = fs::read(&path).unwrap();
        for place in 0..content.len() {
            let mut damaged = content.clone();
            damaged[place] ^= 1;
            fs::write(&path, damaged).unwrap();
            match files() {
                Ok(found) => assert_eq!(found, expected, "byte {place} of {path:?}"),
                Err(error) => assert!(error.to_string().starts_with(path.to_str().unwrap()), "{error}"),
            }
        }
        fs::write(&path, content).unwrap();
    }
}

#[tokio::test]
async fn a_writer_does_not_merge_a_damaged_file() {
    // The rows of the smaller files would be encoded again, and the row groups of the larger ones copied.
    for rows in [1, 70_000] {
        let root = tempfile::tempdir().unwrap();
        let mut sink = open(root.path()).await;
        for _ in 0..2 {
            sink.write(steps(0..rows)).await.unwrap();
            sink.commit(&[]).await.unwrap();
        }
        let path = entries(root.path().join("events")).remove(0);
        let mut content = fs::read(&path).unwrap();
        content[30] ^= 1;
        fs::write(&path, content).unwrap();
        let error = sink.close().await.unwrap_err().to_string();
        assert!(error.starts_with(&format!("{}: damaged file", path.display())), "{error}");
        assert_eq!(entries(root.path().join("events")).len(), 2);
    }
}

#[tokio::test]
async fn frequent_commits_leave_few_files_and_keep_the_order() {
    let root = tempfile::tempdir().unwrap();
    let mut sink = open(root.path()).await;
    for step in 0..73 {
        sink.write(steps(step..step + 1)).await.unwrap();
        sink.commit(&[]).await.unwrap();
    }
    assert_holds(root.path(), 0..73);
    assert!(committed(&Snapshot::read(root.path()).unwrap()).is_sorted());
    assert_eq!(entries(root.path().join("events")).len(), 3);
}

#[tokio::test]
async fn a_folder_with_other_files_is_refused() {
    let root = tempfile::tempdir().unwrap();
    fs::write(root.path().join("notes.txt"), "mine").unwrap();
    assert!(refusal(Store::new(root.path()), &steps(0..0)).await.contains("not a store, and not empty"));
    assert_eq!(entries(root.path().into()).len(), 1);
}

#[tokio::test]
async fn damaged_and_newer_commit_records_are_refused() {
    let outside = r#"{"format_version":1,"table":"events","files":[],"replaces":["../mine.parquet"]}"#;
    for (name, content, expected) in [
        ("000000000001.json", r#"{"format_version":3}"#, "000000000001.json: it has store format version 3"),
        ("000000000001.json", "{", "000000000001.json: damaged commit record"),
        ("000000000001.json", outside, "\"../mine.parquet\" is no file name"),
        ("000000000002.json", "{}", "000000000001.json: this commit record is missing"),
    ] {
        let root = tempfile::tempdir().unwrap();
        drop(open(root.path()).await);
        fs::write(root.path().join("_commits").join(name), content).unwrap();
        let error = refusal(Store::new(root.path()), &steps(0..0)).await;
        assert!(error.contains(expected), "{error}");
    }
}

#[tokio::test]
async fn a_table_keeps_its_columns() {
    let root = tempfile::tempdir().unwrap();
    let rows = |name| RecordBatch::try_from_iter([(name, Arc::new(Int64Array::from(vec![1])) as ArrayRef)]).unwrap();
    let store = Store::new(root.path());
    assert!(refusal(store.clone(), &rows("score")).await.contains("events have no column `score`"));
    assert!(refusal(store.clone().table("../up"), &rows("score")).await.contains("option `table`"));
    for _ in 0..2 {
        let mut sink = try_open(store.clone().table("scores"), &rows("score")).await.unwrap();
        sink.write(rows("score")).await.unwrap();
        sink.commit(&[]).await.unwrap();
    }
    assert_eq!(entries(root.path().join("scores")).len(), 2);
    let error = refusal(store.table("scores"), &rows("z")).await;
    assert!(error.ends_with("has the columns (score Int64), not (z Int64)"), "{error}");
}
