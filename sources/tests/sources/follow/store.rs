use std::path::Path;
use std::time::{Duration, Instant};

use lagline_core::{Pipeline, Running};
use lagline_sources::Files;
use lagline_store::Snapshot;

use super::{DEADLINE, HEADER, append, log, publish, quick, table};
use crate::run::{Folder, read};
use crate::sample::Recording;

pub(super) async fn until(is_met: impl Fn() -> bool) {
    let began = Instant::now();
    while !is_met() {
        assert!(began.elapsed() < DEADLINE);
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
}

pub(super) fn ingest(files: Files, store: &Path) -> Running {
    let mut pipeline = Pipeline::with_settings(quick());
    let source = pipeline.source("in", files).unwrap();
    pipeline.sink("store", &[source], lagline_sinks::Store::new(store)).unwrap();
    pipeline.start().unwrap()
}

pub(super) async fn until_stored(store: &Path, rows: usize) {
    let count = |snapshot: Snapshot| snapshot.files("events").iter().map(|file| file.rows).sum::<u64>();
    until(|| Snapshot::read(store).map_or(0, count) >= rows as u64).await;
}

pub(super) async fn stop(running: Running) {
    running.stopper().stop();
    running.wait().await.unwrap();
}

#[track_caller]
pub(super) fn assert_holds(store: &Path, inputs: &Path) {
    let (mut stored, mut given) = (read(store).rows(), read(inputs).rows());
    stored.sort();
    given.sort();
    assert_eq!(stored, given);
}

#[tokio::test]
async fn each_row_is_held_once_however_the_runs_follow_each_other() {
    for (header, lines) in [(HEADER, table as fn(_) -> String), ("", log)] {
        let (folder, outside) = (Folder::new(), Folder::new());
        let (store, path) = (outside.path().join("store"), folder.write("a.log", format!("{header}{}", lines(1..5))));
        let files = || Files::new([folder.path()]);
        let running = ingest(files().follow(true), &store);
        for step in 5..80 {
            until_stored(&store, step - 1).await;
            append(&path, lines(step..step + 1));
        }
        stop(running).await;
        assert!(Snapshot::read(&store).unwrap().files("events").len() < 16);

        // Started again on a grown file, and on one that has not grown.
        for step in [80, 81] {
            append(&path, lines(step..81));
            let running = ingest(files().follow(true), &store);
            until_stored(&store, 80).await;
            if step == 81 {
                let monitor = running.monitor();
                until(|| !monitor.notices().is_empty()).await;
                append(&path, lines(81..82));
                until_stored(&store, 81).await;
            }
            stop(running).await;
            assert_holds(&store, &path);
        }

        // A plain run takes a half line for whole, and following mends that.
        let line = lines(82..83);
        append(&path, &line[..5]);
        ingest(files(), &store).wait().await.unwrap();
        assert_holds(&store, &path);
        let running = ingest(files().follow(true), &store);
        append(&path, format!("{}{}", &line[5..], lines(83..84)));
        until_stored(&store, 83).await;
        stop(running).await;
        assert_holds(&store, &path);
        assert_eq!(Snapshot::read(&store).unwrap().inputs("events").len(), 1);
    }
}

#[tokio::test]
async fn files_that_were_followed_together_stay_apart() {
    let (folder, outside) = (Folder::new(), Folder::new());
    let (store, copy) = (outside.path().join("store"), outside.path().join("copy"));
    let paths = [0, 1].map(|rank| folder.write(&format!("{rank}.csv"), format!("job,rank,{HEADER}")));
    let running = ingest(Files::new([folder.path()]).follow(true), &store);
    for row in 0..20 {
        append(&paths[row % 2], format!("a,{},{},5\n", row % 2, row / 2));
        until_stored(&store, row + 1).await;
    }
    publish(&folder, "trace.json", Recording::of(0).text());
    until_stored(&store, 22).await;
    stop(running).await;
    assert_holds(&store, folder.path());
    ingest(Files::new([&store]), &copy).wait().await.unwrap();
    append(&paths[0], "a,0,10,5\n");
    for store in [&store, &copy] {
        ingest(Files::new([folder.path()]), store).wait().await.unwrap();
        assert_holds(store, folder.path());
    }
}

#[tokio::test]
async fn a_rotated_log_is_stored_once() {
    let (folder, outside) = (Folder::new(), Folder::new());
    let (store, path) = (outside.path().join("store"), folder.write("a.log", log(1..5)));
    let running = ingest(Files::new([folder.path()]).follow(true), &store);
    until_stored(&store, 4).await;
    std::fs::rename(&path, folder.path().join("a.log.1")).unwrap();
    append(&path, log(5..9));
    until_stored(&store, 8).await;
    stop(running).await;
    append(&path, log(9..10));
    ingest(Files::new([folder.path()]), &store).wait().await.unwrap();
    let stored = read(&store);
    assert_eq!(stored.counts("step").into_values().collect::<Vec<_>>(), [1; 9]);
    assert_eq!(stored.distinct("job").len(), 1);
}
