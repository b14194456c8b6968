use lagline_core::events::{Event, EventBuilder, Kind};
use lagline_core::{Result, Scan};
use lagline_sources::Table;
use serde_json::json;

use super::{Output, file_with, only, write_parquet};

async fn read(content: impl AsRef<[u8]>) -> Result<Output> {
    let file = file_with(content);
    Output::of(Table::new(file.path()), &Scan::default()).await
}

#[tokio::test]
async fn types_are_inferred_and_nothing_loses_digits() {
    let table = "Id,,x,x,zip,hash,ok,day,at,note\n\
        1,a,1,NA,01234,18446744073709551615,TRUE,2026-01-02,2026-01-02T03:04:05+01:00,NA\n\
        2,b,2.5,3,12345,1,false,,2026-01-02,n\n";
    let expected = json!([
        {"Id": 1, "column_2": "a", "x": 1.0, "zip": "01234", "hash": "18446744073709551615", "ok": true,
            "day": "2026-01-02", "at": "2026-01-02T02:04:05", "note": "NA"},
        {"Id": 2, "column_2": "b", "x": 2.5, "x_2": 3, "zip": "12345", "hash": "1", "ok": false,
            "at": "2026-01-02T00:00:00", "note": "n"},
    ]);
    assert_eq!(read(table).await.unwrap().rows(), expected);
}

#[tokio::test]
async fn a_type_or_a_key_that_shows_late_counts() {
    let csv = read(format!("a,b\n{}0.5,x\n", "1,2\n".repeat(20_000))).await.unwrap().rows();
    assert_eq!((&csv[0], &csv[20_000]), (&json!({"a": 1.0, "b": "2"}), &json!({"a": 0.5, "b": "x"})));
    let last = r#"{"a":"1","b":[1, 2],"c":7}"#;
    let lines = read(format!("{}{last}", "{\"a\":1}\n".repeat(20_000))).await.unwrap().rows();
    assert_eq!((&lines[0], &lines[20_000]), (&json!({"a": "1"}), &json!({"a": "1", "b": "[1, 2]", "c": 7})));
}

#[tokio::test]
async fn the_header_and_the_delimiter_are_found() {
    for content in [
        "server,ms\nweb,1.5\ndb,2\n",
        "server;ms\r\nweb;1,5\r\ndb;2\r\n",
        "Latencies,\n\nserver,ms\nweb,1.5\n,\ndb,2\n",
        "Latencies\nserver\tms\nweb\t1,5\ndb\t2\n",
        "server,ms\nweb,1.5,\ndb,2,\n",
    ] {
        let expected = json!([{"server": "web", "ms": 1.5}, {"server": "db", "ms": 2.0}]);
        assert_eq!(read(content).await.unwrap().rows(), expected, "{content}");
    }
    assert_eq!(read("name\na\0b\n").await.unwrap().rows(), json!([{"name": "a\0b"}]));
    assert_eq!(read("ms\n1\n2\n").await.unwrap().rows(), json!([{"ms": 1}, {"ms": 2}]));
}

#[tokio::test]
async fn what_is_no_table_is_refused_by_name() {
    let endless = format!("a,b\n\"{}", "x".repeat(17 << 20));
    for (content, expected) in [
        ("", "the file is empty"),
        ("1,2\n3,4\n", "add a header"),
        ("a,b\n1,2,3\n4,5,6\n", "line 2: a row with more fields than the header"),
        ("PK\u{3}\u{4}", "it is not CSV, JSON Lines or Parquet"),
        (&endless, "a row is longer than 16 MiB"),
    ] {
        let error = read(content).await.err().unwrap().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[tokio::test]
async fn parquet_keeps_its_columns_and_counts_rows_without_any() {
    let mut events = EventBuilder::new();
    ["a", "b", "c"].iter().for_each(|name| events.push(&Event::new(Kind::Host, name)).unwrap());
    let file = file_with("");
    write_parquet(file.path(), &events.finish().unwrap(), 2);
    let names = Output::of(Table::new(file.path()), &only(&["name"])).await.unwrap();
    assert_eq!(names.rows(), json!([{"name": "a"}, {"name": "b"}, {"name": "c"}]));
    assert_eq!(Output::of(Table::new(file.path()), &only(&[])).await.unwrap().rows(), json!([{}, {}, {}]));
}
