//! What holds for any trace.

use lagline_core::{Filter, Scan, Settings, Source};
use lagline_sources::Files;
use proptest::prelude::*;
use proptest::sample::{Index, select, subsequence};
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::run::{Folder, Output, Row, try_read};

const CATEGORIES: &[&str] = &["kernel", "gpu_memcpy", "cpu_op", "cuda_runtime", "user_annotation", "other"];
const NAMES: &[&str] = &["ProfilerStep#2", "ncclDevKernel_SendRecv", "gloo:send", "record_param_comms"];
const COLUMNS: &[&str] = &["job", "name", "step", "start_ns", "launch_ns", "stream", "bytes", "attrs"];

/// Text that is full of what looks like structure.
fn text() -> impl Strategy<Value = String> {
    let parts = select(&["}, {", "\"", "\\", "]", "\"ph\": \"X\"", "\n", "é😀", "a long run of plain text", "{"][..]);
    prop::collection::vec(parts, 0..5).prop_map(|parts| parts.concat())
}

fn event(phases: &'static [&'static str]) -> impl Strategy<Value = Value> {
    let name = prop_oneof![text(), select(NAMES).prop_map(String::from)];
    let times = (1..1000_i64, 0..1000_i64, 1..4_i64);
    let members = (select(phases), select(CATEGORIES), name, times, text(), 0..3_usize).prop_map(
        |(phase, category, name, (start, duration, id), noise, shape)| {
            let free = [json!(1), json!(noise), json!([{"ph": "X", "ts": 1, "dur": 1}, {"name": noise}])];
            let args = json!({"free": free[shape], "correlation": id, "External id": id, "bytes": id});
            let event = json!({"ph": phase, "cat": category, "name": name, "pid": 1, "tid": id, "ts": start,
                "dur": duration as f64 / 8.0, "args": args});
            event.as_object().unwrap().clone().into_iter().collect::<Vec<_>>()
        },
    );
    let members = members.boxed();
    prop_oneof![3 => members.clone(), 1 => members.prop_shuffle()].prop_map(|members| members.into_iter().collect())
}

fn trace(phases: &'static [&'static str]) -> impl Strategy<Value = String> {
    (prop::collection::vec(event(phases), 1..25), any::<bool>()).prop_map(|(events, is_pretty)| {
        let trace = json!({"traceEvents": events, "distributedInfo": {"rank": 3}, "baseTimeNanoseconds": 7});
        if is_pretty { serde_json::to_string_pretty(&trace) } else { serde_json::to_string(&trace) }.unwrap()
    })
}

/// A small memory limit makes chunks as small as one byte, and sends the records to disk.
fn settings() -> impl Strategy<Value = Settings> {
    (1..4_usize, 1..9_usize, prop_oneof![1..2000_usize, 1..100_000_usize]).prop_map(|(threads, batch_rows, limit)| {
        let mut settings = Settings::default();
        (settings.threads, settings.batch_rows, settings.memory_limit) = (threads, batch_rows, Some(limit));
        settings
    })
}

fn run(folder: &Folder, settings: Settings, prepare: impl FnOnce(&mut dyn Source)) -> Result<Output, String> {
    try_read(Files::new([folder.path()]), settings, prepare).map_err(|error| error.to_string())
}

fn folder_with(text: impl AsRef<[u8]>) -> Folder {
    let folder = Folder::new();
    folder.write("trace", text);
    folder
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn rows_agree_with_a_json_parser(text in trace(&["X"]), settings in settings()) {
        let parsed: Value = serde_json::from_str(&text).unwrap();
        let line = |event: &Value| {
            let nanoseconds = |key: &str| (event[key].as_f64().unwrap() * 1000.0) as i64;
            format!("3 {} {} {} {}", event["name"].as_str().unwrap(), event["tid"], nanoseconds("ts") + 7, nanoseconds("dur"))
        };
        let expected: Vec<String> = parsed["traceEvents"].as_array().unwrap().iter().map(line).collect();
        let output = run(&folder_with(&text), settings, |_| {}).unwrap();
        prop_assert_eq!(output.lines("rank name stream start_ns duration_ns"), expected);
        prop_assert_eq!(output.notices, []);
    }

    #[test]
    fn settings_change_nothing_even_in_a_damaged_trace(
        text in trace(&["X", "X", "B", "E", "f"]),
        damage in prop::collection::vec((any::<Index>(), 0..60_usize, text()), 0..4),
        settings in settings(),
    ) {
        let mut text = text.into_bytes();
        for (place, lost, put) in damage {
            let at = place.index(text.len());
            text.splice(at..text.len().min(at + lost), put.bytes());
        }
        let folder = folder_with(&text);
        let result = |settings| run(&folder, settings, |_| {}).map(|output| (output.rows(), output.notices));
        prop_assert_eq!(result(settings), result(Settings::default()));
    }

    #[test]
    fn narrowing_keeps_the_wanted_rows(
        text in trace(&["X", "X", "X", "B", "E", "f"]),
        mut columns in subsequence(COLUMNS, 0..3),
        kinds in subsequence(&["step", "phase", "kernel", "memory", "collective", "p2p", "host"][..], 1..4),
        clocks in subsequence(&["host", "device"][..], 1..=2),
    ) {
        columns.extend(["kind", "clock"]);
        let filter = |column: &str, values: &[&str]| Filter::OneOf(column.into(), values.iter().map(|v| (*v).into()).collect());
        let scan = Scan::new(Some(columns.iter().map(|c| (*c).into()).collect()), vec![filter("kind", &kinds), filter("clock", &clocks)]);
        let wanted = |output: Output| -> Vec<Row> {
            let mut rows = output.rows();
            rows.retain(|row| kinds.contains(&&*row["kind"]) && clocks.contains(&&*row["clock"]));
            rows.iter_mut().for_each(|row| row.retain(|column, _| scan.reads(column)));
            rows
        };
        let folder = folder_with(&text);
        let narrowed = run(&folder, Settings::default(), |source| source.narrow(&scan));
        prop_assert_eq!(narrowed.map(wanted), run(&folder, Settings::default(), |_| {}).map(wanted));
    }
}
