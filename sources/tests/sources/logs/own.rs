//! A user's own log.

use lagline_core::{NoticeKind, Settings};
use lagline_sources::Files;

use super::steps;
use crate::run::{Folder, Output, try_read};

fn read_by(patterns: &[&str], unit: Option<&str>, log: &str) -> Result<Output, String> {
    let folder = Folder::new();
    let mut files =
        patterns.iter().fold(Files::new([folder.write("own.log", log)]), |files, pattern| files.pattern(*pattern));
    files.unit = unit.map(String::from);
    try_read(files, Settings::default(), |_| {}).map_err(|error| error.to_string())
}

#[test]
fn several_patterns_give_steps_and_phases_of_each_rank() {
    let patterns = [
        r"^(?P<time>[\d.]+) (?P<host>\w+)/(?P<rank>\d+) batch (?P<step>\d+) took (?P<duration>[\d.]+)",
        r"/(?<rank>\d+) batch (?<step>\d+) .*(?<name>load)=(?<duration>\d+)(?<unit>\w+)",
    ];
    let log = "1700000001.5 a/0 batch 1 took 0.5 load=7us\nsaving checkpoint\n1700000001.75 b/1 batch 1 took 0.75\n";
    let expected = [
        "step step a 0 1 1700000001000000000 500000000",
        "phase load - 0 1 - 7000",
        "step step b 1 1 1700000001000000000 750000000",
    ];
    assert_eq!(
        read_by(&patterns, Some("s"), log).unwrap().lines("kind name host rank step start_ns duration_ns"),
        expected
    );
}

#[test]
fn steps_are_counted_or_timed_where_the_log_does_not() {
    assert_eq!(steps(&read_by(&[r"took (?<duration_ms>\d+)"], None, "took 5\ntook 5\n").unwrap()), "1:5 2:5");
    let log = "2024-01-01 00:00:00 #10\n2024-01-01 00:00:03 #20\n";
    assert_eq!(steps(&read_by(&[r"(?<time>.*) #(?<step>\d+)"], None, log).unwrap()), "20:300");
}

#[test]
fn the_logs_other_numbers_say_what_a_comma_is() {
    let read = |log| read_by(&[r"took (?<duration_ms>\S+)"], None, log);
    assert_eq!(steps(&read("took 1,234\ntook 2,5\n").unwrap()), "1:1.234 2:2.5");
    assert_eq!(steps(&read("took 1,234\ntook 2.5\n").unwrap()), "1:1234 2:2.5");
    assert!(read("took 1,234\n").err().unwrap().contains("decimal mark or a thousands separator"));
}

#[test]
fn values_that_cannot_be_used_are_reported() {
    let log = "1 took 5\n1 took 6\n2 took nan\n3 took -1\n4 took 1e99\n5 took 7\n";
    let output = read_by(&[r"(?<step>\d+) took (?<duration_ms>\S+)"], None, log).unwrap();
    assert_eq!((steps(&output).as_str(), output.reasons(NoticeKind::Dropped).len()), ("1:5 5:7", 4));
}

#[test]
fn a_pattern_that_cannot_work_is_refused_with_the_cause() {
    for (patterns, unit, cause) in [
        (&["(?<duration>"][..], Some("ms"), "is not a regular expression: unclosed group"),
        (&["(?<duraton>.)"], Some("ms"), "unknown group `duraton`; the groups are duration_ms"),
        (&["(?<step>.)"], None, "needs a group such as"),
        (&["(?<duration>.)"], None, "states no unit"),
        (&["(?<duration>.)"], Some("m"), "option `unit` is `m`"),
        (&["(?<duration_s>.)"], Some("ms"), "states another unit"),
        (&["never (?<duration_s>.)"], None, "own.log: holds no timings: no line matches the pattern"),
    ] {
        let error = read_by(patterns, unit, "took 5\n").err().unwrap();
        assert!(error.contains(cause), "{error}");
    }
}
