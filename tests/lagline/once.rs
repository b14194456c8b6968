//! Each row comes once, however many files and stores hold it.

use std::io::Write;
use std::ops::Range;

use serde_json::{Value, json};

use crate::command::Folder;
use crate::diagnose::diagnose;

fn table(rank: usize, steps: Range<usize>) -> String {
    let rows = steps.map(|step| format!("run,{rank},{step},{}\n", 100 + step % 3));
    format!("job,rank,step,duration_ms\n{}", String::from_iter(rows))
}

fn gzip(text: &str) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(text.as_bytes()).unwrap();
    packer.finish().unwrap()
}

fn ingest(folder: &Folder, path: &str, store: &str) -> String {
    folder.run(&["ingest", path, "--store", store]).success()
}

fn sum_up(folder: &Folder, path: &str, store: &str) {
    folder.run(&["ingest", path, "--store", store, "--summaries-only"]).success();
}

fn thin(folder: &Folder, path: &str, store: &str, steps: &str) {
    ingest(folder, path, store);
    folder.run(&["compact", store, "--keep-steps", steps]).success();
}

/// The rows of `events`, and those that `summaries` counts. They have to be the same with the paths reversed.
#[track_caller]
fn counts(folder: &Folder, paths: &[&str]) -> [u64; 2] {
    let query = "SELECT (SELECT count(*) FROM events) AS events, sum(count) AS summed FROM summaries";
    let rows = folder.rows(query, paths);
    if paths.len() > 1 {
        assert_eq!(folder.rows(query, &Vec::from_iter(paths.iter().rev().copied())), rows, "{paths:?}");
    }
    ["events", "summed"].map(|name| rows[0][name].as_u64().unwrap())
}

/// Gives the files `a` and `b` in every way: loose, in stores, and into one store.
#[track_caller]
fn assert_together(a: impl AsRef<[u8]>, b: impl AsRef<[u8]>, rows: u64) {
    let folder = Folder::new();
    folder.write("both/a", a);
    folder.write("both/b", b);
    ingest(&folder, "both/a", "a");
    ingest(&folder, "both/b", "b");
    for paths in [["both/a", "both/b"], ["a", "b"], ["a", "both/b"], ["both/a", "b"]] {
        assert_eq!(counts(&folder, &paths), [rows; 2], "{paths:?}");
    }
    let orders = [&["both"][..], &["both/a", "both/b"], &["both/b", "both/a"], &["a", "b"], &["b", "a"]];
    for (number, paths) in orders.into_iter().enumerate() {
        let store = format!("store-{number}");
        paths.iter().for_each(|path| drop(ingest(&folder, path, &store)));
        assert_eq!(counts(&folder, &[&store]), [rows; 2], "ingest {paths:?}");
    }
}

#[test]
fn a_file_gives_way_to_its_successor() {
    assert_together(table(0, 0..100), table(0, 0..200), 200);
    assert_together(gzip(&table(0, 0..9000)), table(0, 0..9001), 9001);
}

#[test]
fn a_file_that_was_cut_within_a_line_gives_way_too() {
    assert_together(table(0, 0..100).strip_suffix("0\n").unwrap(), gzip(&table(0, 0..200)), 200);
}

/// A log that prints its long configuration, and then a step every two seconds from this hour on.
fn log(hour: usize, steps: usize) -> String {
    let line = |step| format!("2025-01-01 {hour}:00:{:02}.125 step: {step} loss: 2.5 tps: 1,000\n", 2 * step);
    "option = value\n".repeat(3000) + &String::from_iter((0..=steps).map(line))
}

#[test]
fn a_log_gives_way_to_its_successor_and_not_to_another_run_that_begins_alike() {
    assert_together(log(10, 10), log(10, 20), 20);
    let folder = Folder::new();
    for (name, log) in [("long", log(10, 20)), ("short", log(10, 10)), ("other", log(11, 10))] {
        folder.write(name, log);
        sum_up(&folder, name, "summed");
        ingest(&folder, name, "whole");
    }
    assert_eq!([counts(&folder, &["summed"]), counts(&folder, &["whole"])], [[0, 30], [30, 30]]);
}

#[test]
fn files_that_only_begin_alike_are_both_read() {
    assert_together(table(0, 0..100), table(1, 0..200), 300);
    assert_together(table(0, 0..99) + "run,0,99,101\n", table(0, 0..200), 300);
}

#[test]
fn an_input_that_has_grown_twice_is_known_by_its_first_version() {
    let folder = Folder::new();
    for steps in [100, 150, 200] {
        folder.write("steps.csv", table(0, 0..steps));
        ingest(&folder, "steps.csv", "new");
        if steps == 100 {
            ingest(&folder, "new", "old");
        }
    }
    assert_eq!(counts(&folder, &["old", "new"]), [200, 200]);
    assert!(ingest(&folder, "old", "new").starts_with("Added 0 events"));
    assert!(ingest(&folder, "new", "old").ends_with("It holds 200 events from 1 input.\n"));
}

fn with_ranks() -> Folder {
    let folder = Folder::new();
    (0..3).for_each(|rank| folder.write(&format!("ranks/{rank}.csv"), table(rank, 0..100)));
    folder
}

#[test]
fn stores_that_sum_up_the_same_inputs_count_them_once() {
    let folder = with_ranks();
    thin(&folder, "ranks", "five", "5");
    thin(&folder, "ranks", "ten", "10");
    thin(&folder, "ranks/1.csv", "one_rank", "5");
    sum_up(&folder, "ranks", "summed");
    let report = diagnose(&folder, &["ranks"]);
    for (paths, events) in [(["five", "ten"], 30), (["five", "summed"], 15), (["five", "one_rank"], 15)] {
        assert_eq!(counts(&folder, &paths), [events, 300], "{paths:?}");
        assert_eq!(diagnose(&folder, &paths), report, "{paths:?}");
    }
}

#[test]
fn an_input_beside_its_summaries_gives_all_its_events() {
    let folder = with_ranks();
    thin(&folder, "ranks", "thinned", "5");
    sum_up(&folder, "ranks", "summed");
    ingest(&folder, "ranks", "whole");
    ingest(&folder, "ranks/1.csv", "one_rank");
    let report = diagnose(&folder, &["ranks"]);
    for (store, kept) in [("thinned", 5), ("summed", 0)] {
        let one = 100 + 2 * kept;
        for (other, events) in [("ranks", 300), ("whole", 300), ("ranks/1.csv", one), ("one_rank", one)] {
            assert_eq!(counts(&folder, &[store, other]), [events, 300], "{store} {other}");
            assert_eq!(diagnose(&folder, &[store, other]), report, "{store} {other}");
        }
    }
}

#[test]
fn summaries_give_way_to_later_versions_of_their_inputs() {
    let folder = with_ranks();
    thin(&folder, "ranks", "earlier", "5");
    (0..3).for_each(|rank| folder.write(&format!("grown/{rank}.csv"), table(rank, 0..200)));
    thin(&folder, "grown", "later", "5");
    assert_eq!(counts(&folder, &["earlier", "grown"]), [600, 600]);
    assert_eq!(counts(&folder, &["earlier", "later"]), [15, 600]);
    folder.run(&["diagnose", "earlier", "grown/1.csv"]).assert_refused(&["earlier", "1.csv", "give that input too"]);

    sum_up(&folder, "grown", "summed");
    sum_up(&folder, "ranks", "summed");
    assert_eq!(counts(&folder, &["summed"]), [0, 600]);
}

#[test]
fn summaries_that_overlap_in_part_are_refused() {
    let folder = with_ranks();
    ingest(&folder, "ranks/1.csv", "left");
    ingest(&folder, "ranks/1.csv", "right");
    thin(&folder, "ranks/0.csv", "left", "5");
    thin(&folder, "ranks/2.csv", "right", "5");
    folder.run(&["diagnose", "left", "right"]).assert_refused(&["1.csv", "cannot be parted"]);
}

fn all_tables(folder: &Folder, paths: &[&str]) -> Value {
    let query = "SELECT (SELECT count(*) FROM events) AS events, (SELECT count(*) FROM activity) AS activity,
        (SELECT count(*) FROM alerts) AS alerts, sum(count) AS summed FROM summaries";
    json!([folder.rows(query, paths), diagnose(folder, paths)])
}

#[test]
fn ingest_copies_all_that_a_store_holds_and_copies_it_once() {
    for fixture in ["recorded-v1", "compacted-v1"] {
        let folder = Folder::new();
        folder.copy_store(fixture);
        let expected = all_tables(&folder, &["store"]);
        let events = &expected[0][0]["events"];
        assert!(ingest(&folder, "store", "copy").starts_with(&format!("Added {events} events")));
        assert_eq!(all_tables(&folder, &["copy"]), expected, "{fixture}");
        for (from, to) in [("store", "copy"), ("copy", "store")] {
            assert!(ingest(&folder, from, to).starts_with("Added 0 events"));
        }
        assert_eq!(all_tables(&folder, &["copy", "store"]), expected, "{fixture}");
        assert_eq!(all_tables(&folder, &["store"]), expected, "{fixture}");

        sum_up(&folder, "copy", "summed");
        sum_up(&folder, "store", "summed");
        assert_eq!(counts(&folder, &["summed"]), [0, counts(&folder, &["store"])[1]]);
    }
}

#[test]
fn a_recorded_store_beside_its_thinned_copy_gives_each_row_once() {
    let folder = Folder::new();
    folder.copy_store("recorded-v1");
    let expected = all_tables(&folder, &["store"]);
    thin(&folder, "store", "thinned", "1");
    assert!(counts(&folder, &["thinned"])[0] < counts(&folder, &["store"])[0]);
    assert_eq!(all_tables(&folder, &["thinned", "store"]), expected);
    ingest(&folder, "thinned", "copy");
    ingest(&folder, "store", "copy");
    assert_eq!(all_tables(&folder, &["copy"]), expected);
}

#[test]
fn a_table_that_is_written_anew_gives_way_to_its_successor() {
    const ROWS: &str = "SELECT count(*) AS n FROM events";
    for format in ["parquet", "json"] {
        let folder = Folder::new();
        let save = |name: &str, rows: usize, ms: usize| {
            let query = format!("SELECT value AS step, {ms} + value % 7 AS duration_ms FROM range({rows})");
            folder.write(&format!("{name}.json"), folder.run(&["sql", &query, "--format", "json"]).success());
            let source = format!("[sources.rows]\ntype = 'table'\npath = '{name}.json'\n");
            folder.write(
                "save.toml",
                format!("{source}[sinks.out]\ntype = 'parquet'\ninputs = ['rows']\npath = '{name}.parquet'"),
            );
            folder.run(&["run", "save.toml"]).success();
            format!("{name}.{format}")
        };
        let (short, long, other) = (save("short", 100, 50), save("long", 200, 50), save("other", 100, 60));
        assert_eq!(folder.rows(ROWS, &[&short, &long, &other]), json!([{"n": 300}]), "{format}");
        for (store, inputs) in
            [("growing", [&short, &long]), ("shrinking", [&long, &short]), ("first", [&short, &short])]
        {
            inputs.iter().for_each(|input| drop(folder.run(&["ingest", input, "--store", store]).success()));
            assert_eq!(folder.rows(ROWS, &[store, "growing"]), json!([{"n": 200}]), "{format} {store}");
        }
    }
}

#[test]
fn equal_tables_of_different_ranks_are_no_copies() {
    const ROWS: &str = "SELECT count(*) AS n, count(DISTINCT rank) AS ranks FROM events";
    let folder = Folder::new();
    for steps in [20, 30] {
        let table = String::from_iter((0..steps).map(|step| format!("{step},100\n")));
        (0..3).for_each(|rank| folder.write(&format!("job/rank{rank}.csv"), format!("step,duration_ms\n{table}")));
        folder.run(&["ingest", "job", "--store", "store"]).success();
        for inputs in [&["job"][..], &["store"], &["store", "job"], &["store", "store/events"]] {
            assert_eq!(folder.rows(ROWS, inputs), json!([{"n": 3 * steps, "ranks": 3}]), "{inputs:?}");
        }
    }
}
