//! Traces that are over a limit, at the limits' real sizes.

use lagline_core::NoticeKind;

use crate::run::{Folder, error};
use crate::sample::{read_events, span, step, trace};

const MIB: usize = 1 << 20;

/// The error for a trace with `event` between two good ones.
fn refusal(event: String) -> String {
    error(Folder::new().write("trace", trace("", &[step(1, 1, 1), event, step(2, 3, 1)])))
}

#[test]
fn deep_nesting_is_refused() {
    let nested = |open: &str, close: &str, depth| {
        span("cpu_op", "deep", 2, 1, &format!(r#""a": {}1{}"#, open.repeat(depth), close.repeat(depth)))
    };
    for (open, close) in [("[", "]"), ("[ ", ""), (r#"{"a":"#, "}")] {
        for depth in [65, 1_000_000] {
            let refusal = refusal(nested(open, close, depth));
            assert!(refusal.contains("byte ") && refusal.contains("limit of 64 levels of nesting"), "{refusal}");
        }
    }
    assert_eq!(read_events(&[nested("[", "]", 64), nested(r#"{"a":"#, "}", 64)]).rows().len(), 2);
}

#[test]
fn too_many_open_spans_are_refused() {
    let folder = Folder::new();
    for (count, threads) in [(100_001, 1), (1_000_001, 20)] {
        let open: Vec<String> = (0..count).map(|n| format!(r#"{{"ph":"B","ts":1,"tid":{}}}"#, n % threads)).collect();
        assert!(error(folder.write("open", trace("", &open))).contains("100000 open spans"));
    }
}

#[test]
fn an_event_or_a_header_that_is_too_long_is_refused() {
    let long = span("cpu_op", "long", 2, 1, &format!(r#""text": "{}""#, "x".repeat(64 * MIB)));
    assert!(refusal(long).contains("limit of 64 MiB for one event"));
    let header = format!(r#""distributedInfo": {{"ranks": [{}0]}},"#, "0,".repeat(8 * MIB));
    assert!(error(Folder::new().write("header", trace(&header, &[step(1, 1, 1)]))).contains("limit of 16 MiB"));
}

#[test]
fn a_list_that_lost_its_end_is_damage_however_much_follows() {
    let cut = r#"{"ph": "X", "args": {"grid": [1"#.to_owned();
    let long = span("cpu_op", "op", 2, 1, &format!(r#""text": "{}""#, "x".repeat(MIB)));
    let before_long = [vec![cut.clone(), step(1, 1, 1)], vec![long; 65]].concat();
    for (events, whole) in [(before_long, 66), (vec![[cut, step(1, 1, 1)]; 100].concat(), 100)] {
        let output = read_events(&events);
        assert_eq!(output.rows().len(), whole);
        assert!(output.reasons(NoticeKind::Dropped).contains(&"bytes that are no event"));
    }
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
    assert!(error(Folder::new().write("packed", packed)).contains("decompresses to more than 1000 times its size"));
}
