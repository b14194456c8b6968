use std::io::Write;
use std::sync::Arc;

use arrow::array::*;
use lagline_core::events::{Clock, Event, EventBuilder, Kind};
use lagline_core::{Filter, Result, Scan, columns};
use lagline_sinks::{TextFormat, TextWriter};
use lagline_sources::Files;
use serde_json::json;

use super::{Output, file_with, only, rows, write_parquet};

pub(super) async fn read(content: impl AsRef<[u8]>, scan: &Scan) -> Result<Output> {
    let file = file_with(content);
    Output::of(Files::new([file.path()]), scan).await
}

pub(super) async fn refusal(content: impl AsRef<[u8]>) -> String {
    read(content, &Scan::default()).await.err().unwrap().to_string()
}

pub(super) fn parquet(columns: Vec<(&str, ArrayRef)>, group_rows: usize) -> Vec<u8> {
    let file = file_with("");
    write_parquet(file.path(), &RecordBatch::try_from_iter(columns).unwrap(), group_rows);
    std::fs::read(file).unwrap()
}

#[tokio::test]
async fn a_few_columns_are_enough_and_times_are_exact() {
    let output = read("rank,start_s,duration_ms,loss\n3,1700000000.123456789,15.664977,0.50\n", &Scan::default()).await;
    let expected = json!({"job": "run-2023-11-14-2213", "job_run": 1, "rank": 3, "kind": "step", "name": "step",
        "start_ns": 1_700_000_000_123_456_789_i64, "duration_ns": 15_664_977, "attrs": {"loss": "0.50"}});
    assert_eq!(output.unwrap().rows(), json!([expected]));
}

#[tokio::test]
async fn an_end_stands_in_for_the_duration() {
    let output = read("step,start_ms,end_time_s\n1,500,2\n2,5000,3\n", &only(&["duration_ns"])).await.unwrap();
    assert_eq!(output.rows(), json!([{"duration_ns": 1_500_000_000}]));
    assert!(output.notices[0].ends_with("dropped: a row whose end minus its start is negative"));
}

#[tokio::test]
async fn text_in_an_unmarked_encoding_is_never_misread_in_silence() {
    let scan = only(&["name", "duration_ns"]);
    let output = read(b"name,duration_ms\ncaf\xe9,1\n", &scan).await.unwrap();
    assert_eq!(output.rows(), json!([{"name": "caf\u{fffd}", "duration_ns": 1_000_000}]));
    assert!(output.notices[0].ends_with("save the file as UTF-8"), "{:?}", output.notices);
    let utf16 = Vec::from_iter("step,duration_ms\n1,1\n".encode_utf16().flat_map(u16::to_le_bytes));
    for content in [&b"step,time (\xb5s)\n1,1\n2,1\n"[..], &utf16] {
        let error = read(content, &scan).await.err().unwrap().to_string();
        assert!(error.ends_with(" as UTF-8"), "{error}");
    }
}

#[tokio::test]
async fn files_as_people_save_them_read_the_same() {
    let plain = "rank,name,duration_ms\n0,é,1.5\n1,b,1234.125\n";
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>();
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(plain.as_bytes()).unwrap();
    let texts = [
        plain,
        "\u{feff}rank,name,duration_ms\r\n0,é,1.5\r\n1,b,1234.125",
        "rank,name,duration_ms\r0,é,1.5\r1,b,\"1,234.125\"\r",
        "RANK,NAME,DURATION (ΜS)\n0,é,1500\n1,b,1234125\n",
        "sep=;\nrank;name;duration_ms\n0;é;1,5\n1;b;1.234,125\n",
        "Rank\tName\tDuration (ms)\n0.0\té\t1.5\n1.0\tb\t1.234125E+03\n",
        "Step times,,\nby rank\n\nrank , name , durationMs\n0 , é , 1.5\n,,\n\n1 , b , 1234.125\n\n",
        ",rank,name,duration_ms,\n0,0,é,1.5,\n,rank,name,duration_ms,\n1,1,b,1234.125,\n",
        "{\"rank\":0,\"name\":\"\\u00e9\",\"duration_ms\":1.5,\"z\":NaN}\n\n{\"duration_ms\":\"1234.125\",\"name\":\"b\",\"rank\":1}",
        "{\"rank\":0,\"name\":\"é\",\"duration_ms\":1.5}\r{\"rank\":1,\"name\":\"b\",\"duration_ms\":1234.125}\r",
        "[\n {\"rank\": 0, \"name\": \"é\",\n  \"duration_ms\": 1.5},\n {\"rank\": 1, \"name\": \"b\", \"duration_ms\": 1234.125}\n]",
    ];
    let others =
        [utf16(&format!("\u{feff}{plain}")), gzip.finish().unwrap(), zstd::encode_all(plain.as_bytes(), 1).unwrap()];
    let expected = json!([{"rank": 0, "name": "é", "duration_ns": 1_500_000}, {"rank": 1, "name": "b", "duration_ns": 1_234_125_000}]);
    for content in texts.map(Vec::from).into_iter().chain(others) {
        let output = read(&content, &only(&["rank", "name", "duration_ns", "attrs"])).await;
        assert_eq!(output.unwrap().rows(), expected, "{}", String::from_utf8_lossy(&content));
    }
}

#[tokio::test]
async fn what_the_sinks_write_reads_back_equal() {
    let mut full = Event::new(Kind::Collective, "=cmd|'a',\"b\"\r\n c ");
    (full.job, full.host, full.comm, full.state) = (Some("-job"), Some("007"), Some("'=x"), Some("started"));
    (full.world_size, full.rank, full.device, full.stream, full.stage) = (Some(8), Some(1), Some(2), Some(-3), Some(4));
    (full.step, full.microbatch, full.seq, full.peer, full.bytes) = (Some(5), Some(6), Some(7), Some(0), Some(9));
    (full.start_ns, full.duration_ns, full.launch_ns) = (Some(i64::MAX), Some(0), Some(1_700_000_000_000_000_001));
    (full.clock, full.attrs) = (Some(Clock::Device), &[("grid", "[1, 2]"), ("NaN\"", "")]);
    let mut bare = Event::new(Kind::Member, "NaN");
    bare.job = Some("other");
    let mut events = EventBuilder::new();
    [full, bare].iter().for_each(|event| events.push(event).unwrap());
    let events = events.finish().unwrap();

    let file = file_with("");
    write_parquet(file.path(), &events, 1);
    let texts = [TextFormat::Csv, TextFormat::JsonLines, TextFormat::JsonArray].map(|format| {
        let mut writer = TextWriter::new(Vec::new(), format, events.schema_ref());
        writer.write(&events).unwrap();
        writer.finish().unwrap()
    });
    for content in texts.into_iter().chain([std::fs::read(file).unwrap()]) {
        let output = read(content, &Scan::default()).await.unwrap();
        assert_eq!((output.rows(), output.notices), (rows([&events]), Vec::new()));
    }
}

#[tokio::test]
async fn bad_rows_are_dropped_and_named_whichever_columns_are_read() {
    let table =
        "step,kind,clock,duration_us\n1,,,1\n2,stpe,,1\n\n3,,gpu,1\n4,,,fast\n5,,,-1\n6.5,,,1\n7,,,1,1\n8,,,NA\n9,ker";
    for line_end in ["\n", "\r\n"] {
        let output = read(table.replace('\n', line_end), &only(&["step"])).await.unwrap();
        assert_eq!(output.rows(), json!([{"step": 1}, {"step": 8}]));
        for expected in [
            r#"line 3, value "stpe": dropped: a row whose "kind" is none of step, phase"#,
            r#"line 5, value "gpu": dropped: a row whose "clock" is neither host nor device"#,
            r#"line 6, value "fast": dropped: a row whose "duration_us" is not a number"#,
            r#"line 7, value "-1": dropped: a row whose "duration_us" is negative"#,
            r#"line 8, value "6.5": dropped: a row whose "step" is not a whole number"#,
            "line 9: dropped: a row with more fields than the header",
            "line 11: dropped: a last row that is cut short",
        ] {
            assert!(output.notices.iter().any(|notice| notice.contains(expected)), "{expected} {:#?}", output.notices);
        }
    }
    let output = read("{\"step\":1,\"duration_s\":1}\n{\"step\":2,\"dura", &only(&["step"])).await.unwrap();
    assert_eq!(output.rows(), json!([{"step": 1}]));
    assert!(output.notices[0].ends_with("line 2: dropped: a row that is no whole JSON object"));
}

#[tokio::test]
async fn what_cannot_be_read_is_refused_by_name() {
    for (content, expected) in [
        ("rank,duration\n0,1\n", r#"the time column "duration" has no unit; call it duration_ns"#),
        ("rank,duration_min\n0,1\n", r#"the time column "duration_min" has no unit"#),
        ("duration_ms,duration_s\n1,1\n", r#""duration_ms" and "duration_s" both give `duration_ns`"#),
        (
            "rank,duration_ms\n0,\"1,234\"\n",
            r#"line 2, value "1,234": a row whose "duration_ms" has a comma that may be"#,
        ),
        ("rank,duration_s\n0,1e11\n", "is too large; no row can be read"),
        ("name,duration,artist\nHelp,138,The Beatles\n", "holds no timings"),
        ("Columns:\nrank,step,duration_ms\nare all that it needs.\nMore later.\n", "holds no timings"),
        ("PAR1\u{15}\u{4}cut off", "cut or damaged Parquet"),
    ] {
        let error = refusal(content).await;
        assert!(error.contains(expected), "{error}");
    }
    assert!(
        refusal(parquet(vec![("price", Arc::new(Int8Array::from(vec![1])))], 9)).await.contains("holds no timings")
    );
}

#[tokio::test]
async fn parquet_columns_of_any_fitting_type_are_converted() {
    let content = parquet(
        vec![
            ("rank", Arc::new(Float64Array::from(vec![2.0, f64::NAN, 0.5]))),
            ("step", Arc::new(UInt8Array::from(vec![7, 8, 9]))),
            ("name", Arc::new(LargeStringArray::from(vec![Some("a"), None, None]))),
            ("start", Arc::new(TimestampMicrosecondArray::from(vec![1, 2, 3]))),
            ("launch_s", Arc::new(Float64Array::from(vec![1_700_000_000.123_456, 0.1, 0.0]))),
            ("duration_s", Arc::new(Float32Array::from(vec![0.1, 2.0, 0.0]))),
            ("ok", Arc::new(BooleanArray::from(vec![Some(true), None, None]))),
        ],
        2,
    );
    let scan = only(&["rank", "step", "name", "start_ns", "launch_ns", "duration_ns", "attrs"]);
    let output = read(content, &scan).await.unwrap();
    let expected = json!([
        {"rank": 2, "step": 7, "name": "a", "start_ns": 1000, "launch_ns": 1_700_000_000_123_456_000_i64,
            "duration_ns": 100_000_000, "attrs": {"ok": "true"}},
        {"step": 8, "name": "step", "start_ns": 2000, "launch_ns": 100_000_000, "duration_ns": 2_000_000_000},
    ]);
    assert_eq!(output.rows(), expected);
    assert!(output.notices[0].ends_with(r#"row 3, value "0.5": dropped: a row whose "rank" is not a whole number"#));
}

#[tokio::test]
async fn row_groups_come_in_order_and_are_skipped_by_a_filter() {
    let numbers = || Arc::new(Int64Array::from_iter_values(0..1000));
    let content = parquet(vec![("step", numbers()), ("duration_ns", numbers())], 100);
    let mut scan = only(&["step"]);
    scan.filters.push(Filter::Between("step".into(), 250, 750));
    let output = read(content, &scan).await.unwrap();
    let steps = output.batches().flat_map(|batch| columns::integers(batch, "step").unwrap().values().to_vec());
    assert!(steps.eq(200..800));
}

lagline_testing::needs_shared! {
    #[tokio::test]
    async fn the_reference_cases_are_read_whole() {
        for case in 1..=4 {
            let path = lagline_testing::shared(&format!("reference/cases/case{case}.csv"));
            let output = Output::of(Files::new([&path]), &Scan::default()).await.unwrap();
            let lines = std::fs::read_to_string(path).unwrap().lines().count();
            assert_eq!((output.batches().map(RecordBatch::num_rows).sum(), output.notices), (lines - 1, Vec::new()));
        }
    }
}

#[tokio::test]
async fn what_may_hold_a_secret_is_left_out() {
    let table = "kind,duration_ms,env,Command,apiKey,HF_TOKEN,ms_per_token_note,token_count,attrs\n\
        step,1,A=b,run,k,t,fast,7,\"{\"\"wandb_api_key\"\": \"\"w\"\", \"\"grid\"\": \"\"2\"\"}\"\n";
    let output = read(table, &only(&["attrs"])).await.unwrap();
    assert_eq!(output.rows(), json!([{"attrs": {"grid": "2", "ms_per_token_note": "fast", "token_count": "7"}}]));
    assert_eq!(output.notices.len(), 5);
    assert!(output.notices.iter().any(|it| it.contains("\"wandb_api_key\" in `attrs` may hold a secret")));

    let mut event = Event::new(Kind::Step, "step");
    (event.duration_ns, event.attrs) = (Some(1), &[("hf_token", "t"), ("grid", "2")]);
    let (mut events, file) = (EventBuilder::new(), file_with(""));
    events.push(&event).unwrap();
    write_parquet(file.path(), &events.finish().unwrap(), 1);
    let output = read(std::fs::read(file).unwrap(), &only(&["attrs"])).await.unwrap();
    assert_eq!(output.rows(), json!([{"attrs": {"grid": "2"}}]));
}

#[tokio::test]
async fn a_secret_under_a_harmless_name_is_left_out() {
    let row = json!({"kind": "step", "duration_ms": 1, "config": {"hub": {"hf_token": "t"}}, "shape": [2, 3],
        "note": "python train.py --lr 1", "state": {"env": {"A": "b"}}, "attrs": {"run": {"password": "p"}}});
    let output = read(format!("{row}\n"), &only(&["state", "attrs"])).await.unwrap();
    assert_eq!(output.rows(), json!([{"attrs": {"shape": "[2,3]"}}]));
    assert_eq!(output.notices.len(), 4);

    let named = |name, column: ArrayRef| arrow::array::StructArray::try_from(vec![(name, column)]).unwrap();
    let config = named("hub", Arc::new(named("api_key", Arc::new(StringArray::from(vec!["k"])))));
    let columns: [(_, ArrayRef); 2] =
        [("duration_ns", Arc::new(Int64Array::from(vec![1]))), ("config", Arc::new(config))];
    let file = file_with("");
    write_parquet(file.path(), &RecordBatch::try_from_iter(columns).unwrap(), 1);
    assert_eq!(read(std::fs::read(file).unwrap(), &only(&["attrs"])).await.unwrap().rows(), json!([{}]));
}

#[tokio::test]
async fn spaces_around_a_host_are_no_part_of_it() {
    let output = read("host,duration_ms\n node0 ,1\nnode0,1\n", &only(&["host"])).await.unwrap();
    assert_eq!(output.rows(), json!([{"host": "node0"}, {"host": "node0"}]));
}
