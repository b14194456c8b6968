//! A store under `lagline ingest` that is killed, runs out of space, or has company.

use serde_json::json;

use crate::command::Folder;

const RANKS: usize = 24;
const STEPS: usize = 200;
const INGEST: [&str; 4] = ["ingest", "ranks", "--store", "store"];

fn with_ranks() -> Folder {
    let folder = Folder::new();
    for rank in 0..RANKS {
        let rows: String = (0..STEPS).map(|step| format!("run,{rank},{step},1.5\n")).collect();
        folder.write(&format!("ranks/{rank}.csv"), format!("job,rank,step,duration_ms\n{rows}"));
    }
    folder
}

/// How many ranks the store holds, after checking that each is there whole and once.
#[track_caller]
fn stored_ranks(folder: &Folder) -> usize {
    let query = "SELECT count(*) AS n, count(DISTINCT step) AS steps FROM events GROUP BY rank";
    let rows = folder.rows(query, &["store"]);
    let rows = rows.as_array().unwrap();
    assert!(rows.iter().all(|row| *row == json!({"n": STEPS, "steps": STEPS})), "{rows:?}");
    assert!(folder.entries("store/events") <= rows.len(), "other programs would see uncommitted files");
    rows.len()
}

#[track_caller]
fn assert_complete(folder: &Folder) {
    // A writer that is killed before it has written its lease leaves that empty file, which expires after an hour.
    let staged = folder.path("store/_staging").read_dir().unwrap().map(|file| file.unwrap().path());
    let staged =
        staged.filter(|file| file.extension().is_none_or(|it| it != "lock") || file.metadata().unwrap().len() > 0);
    assert_eq!(
        (stored_ranks(folder), folder.entries("store/events"), Vec::from_iter(staged)),
        (RANKS, RANKS, Vec::new())
    );
}

#[cfg(unix)]
#[test]
fn a_kill_in_a_write_loses_nothing_and_repeats_nothing() {
    let folder = with_ranks();
    folder.run(&["ingest", "ranks/0.csv", "--store", "store"]).success();
    folder.kill_in_writes(&INGEST, || assert!(stored_ranks(&folder) >= 1));
    assert_complete(&folder);
}

#[test]
fn a_kill_after_a_commit_loses_nothing_and_repeats_nothing() {
    let (folder, mut stored) = (with_ranks(), 0);
    for commits in (0..RANKS).step_by(2) {
        // Every other kill waits until that commit's file has been published.
        let awaited = if commits % 4 == 0 { "store/_commits" } else { "store/events" };
        folder.kill_when(&INGEST, || folder.path("store").exists() && folder.entries(awaited) >= commits);
        let before = std::mem::replace(&mut stored, stored_ranks(&folder));
        assert!(stored >= before);
    }
    folder.run(&INGEST).success();
    assert_complete(&folder);
}

#[test]
fn concurrent_writers_store_every_row_once() {
    let folder = with_ranks();
    let writers: Vec<_> = (0..4).map(|_| folder.command(&INGEST).spawn().unwrap()).collect();
    for writer in writers {
        let output = writer.wait_with_output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }
    assert_complete(&folder);
}

#[cfg(unix)]
#[test]
fn a_write_that_fails_leaves_the_store_readable() {
    let folder = with_ranks();
    folder.run(&["ingest", "ranks/0.csv", "--store", "store"]).success();
    // A limit on the size of files fails a write as a full disk does.
    folder.run_with_file_limit("trap '' XFSZ", 1, &INGEST).assert_refused(&["_staging"]);
    assert_eq!(stored_ranks(&folder), 1);
    folder.run(&INGEST).success();
    assert_complete(&folder);
}
