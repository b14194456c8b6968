//! A store under `lagline ingest` that is killed, runs out of space, or has company.

use std::time::Duration;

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

fn entries(folder: &Folder, name: &str) -> usize {
    folder.path(name).read_dir().map_or(0, Iterator::count)
}

/// How many ranks the store holds, after checking that each is there whole and once.
#[track_caller]
fn stored_ranks(folder: &Folder) -> usize {
    let query = "SELECT count(*) AS n, count(DISTINCT step) AS steps FROM events GROUP BY rank";
    let rows = folder.rows(query, &["store"]);
    let rows = rows.as_array().unwrap();
    assert!(rows.iter().all(|row| *row == json!({"n": STEPS, "steps": STEPS})), "{rows:?}");
    assert!(entries(folder, "store/events") <= rows.len(), "other programs would see uncommitted files");
    rows.len()
}

#[track_caller]
fn assert_complete(folder: &Folder) {
    let found = (stored_ranks(folder), entries(folder, "store/events"), entries(folder, "store/_staging"));
    assert_eq!(found, (RANKS, RANKS, 0));
}

#[test]
fn a_kill_at_any_moment_loses_nothing_and_repeats_nothing() {
    let folder = with_ranks();
    let mut partial_stores = 0;
    for (round, commits) in (0..RANKS).step_by(2).enumerate() {
        let mut child = folder.command(&INGEST).spawn().unwrap();
        let is_due = || folder.path("store").exists() && entries(&folder, "store/_commits") >= commits;
        while !is_due() && child.try_wait().unwrap().is_none() {
            std::thread::yield_now();
        }
        // With no delay the kill falls between a commit and its publishing; with one, into the next file.
        std::thread::sleep(Duration::from_micros(700) * (round % 4) as u32);
        child.kill().unwrap();
        child.wait().unwrap();
        partial_stores += usize::from(stored_ranks(&folder) < RANKS);
    }
    assert!(partial_stores > 0, "no kill came in time");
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
    let output = std::process::Command::new("sh")
        .args(["-c", "trap '' XFSZ; ulimit -f 1; exec \"$@\"", "sh", env!("CARGO_BIN_EXE_lagline")])
        .args(INGEST)
        .current_dir(folder.path(""))
        .output()
        .unwrap();
    assert!(
        output.status.code() == Some(2) && String::from_utf8_lossy(&output.stderr).contains("_staging"),
        "{output:?}"
    );
    assert_eq!(stored_ranks(&folder), 1);
    folder.run(&INGEST).success();
    assert_complete(&folder);
}
