//! The commands on a store with a damaged or lost file, or a lost record.

use std::fs;
use std::path::PathBuf;

use serde_json::json;

use crate::command::Folder;

const INGEST: [&str; 4] = ["ingest", "traces", "--store", "store"];
const SUM_UP: [&str; 5] = ["ingest", "traces", "--store", "store", "--summaries-only"];
const QUERY: &str = "SELECT sum(duration_ns) AS ns FROM events";

fn ingested(command: &[&str]) -> Folder {
    let folder = Folder::with_traces();
    folder.run(command).success();
    folder
}

fn entries(folder: &Folder, name: &str) -> Vec<PathBuf> {
    let mut paths: Vec<_> = folder.path(name).read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

/// The last file in a folder, its name and its content.
fn last_file(folder: &Folder, name: &str) -> (PathBuf, String, Vec<u8>) {
    let path = entries(folder, name).pop().unwrap();
    (path.clone(), path.file_name().unwrap().display().to_string(), fs::read(path).unwrap())
}

fn flipped(content: &[u8]) -> Vec<u8> {
    let mut damaged = content.to_vec();
    damaged[30] ^= 1;
    damaged
}

#[test]
fn no_command_reads_or_copies_a_damaged_file() {
    let folder = ingested(&INGEST);
    let (path, name, content) = last_file(&folder, "store/events");
    let files = entries(&folder, "store/events");
    fs::write(&path, flipped(&content)).unwrap();
    let commands: [&[&str]; 7] = [
        &["sql", QUERY, "store"],
        &["sql", QUERY, path.to_str().unwrap()],
        &["diagnose", "store"],
        &["export", "store", "--perfetto", "out.json"],
        &["ingest", "store", "--store", "copy"],
        &["compact", "store"],
        &["compact", "store", "--keep-steps", "1"],
    ];
    for command in commands {
        folder.run(command).assert_refused(&[&name, "damaged file"]);
    }
    assert_eq!(entries(&folder, "store/events"), files);

    fs::write(&path, content).unwrap();
    folder.run(&["compact", "store"]).success();
    assert_eq!(folder.rows(QUERY, &["store"]), json!([{"ns": 135_000}]));
    let (path, name, content) = last_file(&folder, "store/events");
    fs::write(&path, flipped(&content)).unwrap();
    folder.run(&["sql", &format!("{QUERY} WHERE rank = 1"), "store"]).assert_refused(&[&name, "damaged file"]);
}

#[test]
fn ingest_refuses_a_store_with_a_lost_or_damaged_file() {
    for (command, table) in [(&INGEST[..], "store/events"), (&SUM_UP, "store/activity")] {
        let folder = ingested(command);
        let (path, name, content) = last_file(&folder, table);
        for damaged in [flipped(&content), content[1..].to_vec()] {
            fs::write(&path, damaged).unwrap();
            folder.run(command).assert_refused(&[&name, "damaged file"]);
        }
        fs::remove_file(&path).unwrap();
        folder.run(command).assert_refused(&[&name, "it is missing"]);
        folder.write("new.csv", "job,rank,step,duration_ms\nnew,0,0,1\n");
        folder.run(&[&["ingest", "new.csv"], &command[2..]].concat()).assert_refused(&[&name, "it is missing"]);

        fs::write(&path, content).unwrap();
        assert!(folder.run(command).success().contains("2 inputs were there already"));
    }
}

#[test]
fn a_lost_newest_record_is_an_error_and_its_files_stay() {
    let folder = ingested(&INGEST);
    let (files, (path, name, content)) = (entries(&folder, "store/events"), last_file(&folder, "store/_commits"));
    fs::remove_file(&path).unwrap();
    for command in [&["sql", QUERY, "store"][..], &INGEST, &["compact", "store"]] {
        folder.run(command).assert_refused(&[&name, "this commit record is missing"]);
    }
    assert_eq!(entries(&folder, "store/events"), files);
    fs::write(&path, content).unwrap();
    assert_eq!(folder.rows(QUERY, &["store"]), json!([{"ns": 135_000}]));

    // The other way out that the message names.
    fs::remove_file(&path).and_then(|()| fs::rename(&files[1], folder.path("aside"))).unwrap();
    folder.run(&INGEST).success();
    assert_eq!(folder.rows(QUERY, &["store"]), json!([{"ns": 135_000}]));
}

#[test]
fn a_folder_or_a_glob_does_not_pass_over_a_damaged_store_or_its_files() {
    let folder = ingested(&INGEST);
    let (path, name, content) = last_file(&folder, "store/events");
    // Without its first byte it is of no known format.
    for damaged in [flipped(&content), content[1..].to_vec()] {
        fs::write(&path, damaged).unwrap();
        for input in ["store/events", "store/events/*.parquet"] {
            folder.run(&["sql", QUERY, input]).assert_refused(&[&name]);
        }
    }
    fs::write(&path, content).unwrap();
    let (path, name, content) = last_file(&folder, "store/_commits");
    fs::write(&path, flipped(&content)).unwrap();
    for input in [".", "*"] {
        folder.run(&["sql", QUERY, input]).assert_refused(&[&name, "damaged commit record"]);
    }
}

#[test]
fn a_store_of_version_1_notices_the_loss_of_all_its_records() {
    let folder = Folder::new();
    folder.copy_store("store-v1");
    entries(&folder, "store/_commits").into_iter().for_each(|path| fs::remove_file(path).unwrap());
    folder.run(&["sql", QUERY, "store"]).assert_refused(&["000000000001.json: this commit record is missing"]);
}
