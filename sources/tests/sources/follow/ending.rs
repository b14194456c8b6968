//! Files that are cut short, and following that is stopped.

use std::fs;

use lagline_core::{NoticeKind, Settings};
use lagline_sources::Files;

use super::{HEADER, Live, append, log, table};
use crate::run::{Folder, read, try_read};

#[test]
fn a_stop_reads_the_whole_lines_and_names_what_it_leaves() {
    let folder = Folder::new();
    let path = folder.write("steps.csv", format!("{HEADER}{}", table(0..3)));
    let mut live = Live::new(folder.path());
    live.expect_steps(0..3);
    append(&path, table(3..2000) + "2000,21");
    live.stop();
    live.expect_steps(0..2000);
    assert_eq!(live.output.reasons(NoticeKind::Dropped), ["the last line, which had no end when following stopped"]);
}

#[test]
fn a_stop_names_a_trace_that_is_still_being_written() {
    let folder = Folder::new();
    folder.write("trace.json", r#"{"traceEvents": [{"ph": "X", "name": "gemm", "ts": 1, "dur": 2}, {"ph"#);
    let mut live = Live::with(Files::new([folder.path()]), Settings::default());
    assert_eq!(live.stop().reasons(NoticeKind::Dropped), ["it was not complete when following stopped"]);
}

#[test]
fn a_followed_log_that_is_truncated_without_a_copy_is_named() {
    let folder = Folder::new();
    let path = folder.write("train.log", log(1..5));
    let mut live = Live::new(&path);
    live.expect_steps(1..5);
    fs::write(&path, log(7..9)).unwrap();
    live.until_notice("train.log", "its last lines may be lost");
}

#[test]
fn a_file_that_is_truncated_after_it_was_found_is_an_error() {
    let folder = Folder::new();
    for content in [log(1..50), format!("{HEADER}{}", table(1..50))] {
        for successor in [String::new(), content[..content.len() / 2].into(), log(50..200)] {
            let path = folder.write("train.log", &content);
            let outcome = try_read(Files::new([&path]), Settings::default(), |_| fs::write(&path, successor).unwrap());
            let error = outcome.err().unwrap().to_string();
            assert!(error.contains("train.log") && error.contains("truncated or replaced"), "{error}");
        }
    }
}

#[test]
fn running_totals_give_the_same_steps_as_in_the_finished_file() {
    let folder = Folder::new();
    let path = folder.write("train.log", "");
    let mut live = Live::new(&path);
    for step in 1..=30 {
        append(&path, format!("step {step}, time {} s\n", 3 * step));
        live.listen();
    }
    assert_eq!(live.stop().lines("step duration_ns"), read(&path).lines("step duration_ns"));
    assert_eq!(live.output.distinct("kind duration_ns"), ["member -", "step 3000000000"]);
}
