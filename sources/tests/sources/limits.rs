//! Traces that are over a limit, at the limits' real sizes.

use lagline_core::NoticeKind;

use crate::run::{Folder, error};
use crate::sample::{read_events, span, step, trace};

const MIB: usize = 1 << 20;

#[test]
fn deep_nesting_and_too_many_open_spans_are_named() {
    let folder = Folder::new();
    let deep = format!(r#"{{"traceEvents": [{{"ph": "X", "args": {}"#, "[".repeat(1_000_000));
    assert!(error(folder.write("deep", deep)).contains("nest over 64 deep"));
    let open = trace("", &vec![r#"{"ph":"B","ts":1}"#.into(); 100_001]);
    assert!(error(folder.write("open", open)).contains("100000 open spans"));
}

#[test]
fn an_event_that_is_too_long_is_dropped_alone() {
    let long = span("cpu_op", "long", 2, 1, &format!(r#""text": "{}""#, "x".repeat(64 * MIB)));
    let output = read_events(&[step(1, 1, 1), long, step(2, 3, 1)]);
    assert_eq!(output.lines("name"), ["ProfilerStep#1", "ProfilerStep#2"]);
    assert_eq!(output.reasons(NoticeKind::Dropped), ["an event or header value over the limit of 64 MiB"]);
}

#[test]
fn too_many_distinct_names_are_refused() {
    let events: Vec<String> = (0..=1_000_000).map(|n| format!(r#"{{"ph":"X","name":"{n}","ts":1,"dur":1}}"#)).collect();
    assert!(error(Folder::new().write("names", trace("", &events))).contains("limit of 1000000 distinct names"));
}

#[test]
fn a_file_that_unpacks_beyond_all_reason_is_refused() {
    let pack = |text: &str| zstd::encode_all(text.as_bytes(), 0).unwrap();
    let event = span("cpu_op", "op", 1, 1, &format!(r#""text": "{}""#, "x".repeat(MIB / 4))) + ",";
    let packed = [pack(r#"{"traceEvents": ["#), pack(&event).repeat(1100)].concat();
    assert!(error(Folder::new().write("packed", packed)).contains("unpacks to more than 1000 times its size"));
}
