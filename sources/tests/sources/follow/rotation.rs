use std::fs::{self, OpenOptions};
use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};

use lagline_core::{NoticeKind, Settings};
use lagline_sources::Files;

use super::{HEADER, Live, append, log, publish, table};
use crate::run::{Folder, gzip};

type Lines = fn(Range<usize>) -> String;

/// For a table and a log, each followed by its name and by its folder, and read up to step 4.
fn for_each_case(test: impl Fn(&Folder, &Path, &mut Live, &str, Lines) + Sync) {
    let run = |header: &str, lines: Lines, is_named: bool| {
        let folder = Folder::new();
        let path = folder.write("train.log", format!("{header}{}", lines(1..5)));
        let mut live = Live::with(Files::new([if is_named { &path } else { folder.path() }]), Settings::default());
        live.expect_steps(1..5);
        test(&folder, &path, &mut live, header, lines);
        assert_eq!(live.output.reasons(NoticeKind::Dropped), [""; 0]);
    };
    std::thread::scope(|scope| {
        for (header, lines) in [(HEADER, table as Lines), ("", log)] {
            [true, false].into_iter().for_each(|is_named| drop(scope.spawn(move || run(header, lines, is_named))));
        }
    });
}

fn numbered(path: &Path, number: usize) -> PathBuf {
    path.with_extension(format!("log.{number}"))
}

#[test]
fn a_renamed_file_is_finished_and_its_successor_goes_on() {
    for_each_case(|_, path, live, header, lines| {
        fs::rename(path, numbered(path, 1)).unwrap();
        append(path, "");
        append(numbered(path, 1), lines(5..7));
        live.expect_steps(1..7);
        append(numbered(path, 1), lines(7..8).trim_end());
        append(path, format!("{header}{}", lines(8..10)));
        live.expect_steps(1..10);

        fs::rename(numbered(path, 1), numbered(path, 2)).unwrap();
        fs::rename(path, numbered(path, 1)).unwrap();
        append(path, lines(10..12));
        live.expect_steps(1..12);
        append(path, lines(12..13));
        live.expect_steps(1..13);
    });
}

#[test]
fn lines_that_only_the_copy_has_are_read_after_a_truncation() {
    for_each_case(|folder, path, live, _, lines| {
        // As if these lines came just before the copy, between two looks at the file.
        publish(folder, "train.log.1", fs::read_to_string(path).unwrap() + &lines(5..7));
        fs::write(path, lines(7..20)).unwrap();
        live.expect_steps(1..20);
        append(path, lines(20..21));
        live.expect_steps(1..21);
    });
}

#[test]
fn a_writer_that_does_not_append_leaves_a_hole() {
    for_each_case(|_, path, live, _, lines| {
        let mut writer = OpenOptions::new().write(true).open(path).unwrap();
        std::io::Seek::seek(&mut writer, std::io::SeekFrom::End(0)).unwrap();
        writer.set_len(0).unwrap();
        writer.write_all(lines(5..8).as_bytes()).unwrap();
        live.expect_steps(1..8);
    });
}

#[test]
fn a_deleted_file_is_finished() {
    for_each_case(|_, path, live, header, lines| {
        append(path, lines(5..7).trim_end());
        fs::remove_file(path).unwrap();
        live.expect_steps(1..7);
        append(path, format!("{header}{}", lines(7..9)));
        live.expect_steps(1..9);
    });
}

#[test]
fn a_file_that_is_replaced_by_a_longer_one_goes_on() {
    for_each_case(|folder, _, live, header, lines| {
        publish(folder, "train.log", format!("{header}{}", lines(1..9)));
        live.expect_steps(1..9);
    });
}

#[test]
fn a_packed_copy_is_not_read_again() {
    let folder = Folder::new();
    let path = folder.write("train.log", log(1..5));
    let mut live = Live::new(folder.path());
    live.expect_steps(1..5);
    fs::rename(&path, numbered(&path, 1)).unwrap();
    append(&path, log(5..7));
    live.until_notice("train.log.1", "a copy");
    live.expect_steps(1..7);
    publish(&folder, "train.log.1.gz", gzip(log(1..5)));
    fs::remove_file(numbered(&path, 1)).unwrap();
    live.until_notice("train.log.1.gz", "a copy");
    append(&path, log(7..8));
    live.expect_steps(1..8);
}

#[test]
fn a_table_that_is_written_anew_is_a_new_job() {
    let folder = Folder::new();
    let path = folder.write("steps.csv", format!("{HEADER}{}", table(0..3)));
    let mut live = Live::new(&path);
    live.expect_steps(0..3);
    fs::write(&path, "duration_s,step\n7,0\n").unwrap();
    assert_eq!(live.until_rows(4).lines("job step duration_ns")[3], "run-2 0 7000000000");
}
