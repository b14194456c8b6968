use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray, StructArray};
use arrow::datatypes::Field;
use lagline_core::Scan;
use lagline_sources::Table;

use super::events::{parquet, read, refusal};
use super::{Output, file_with, only};

fn numbers(count: i64) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(0..count))
}

/// A Parquet file that is only this footer.
fn with_footer(footer: &[u8]) -> Vec<u8> {
    [b"PAR1\x15", footer, &(footer.len() as u32).to_le_bytes(), b"PAR1"].concat()
}

#[tokio::test]
async fn text_past_a_limit_is_refused() {
    let jobs: String = (0..10_001).map(|job| format!("j{job},1\n")).collect();
    let keys: String = (0..4097).map(|key| format!("{{\"duration_s\":1,\"k{key}\":1}}\n")).collect();
    for (content, expected) in [
        (format!("job,duration_s\n{jobs}"), "more than 10000 jobs"),
        (keys, "line 4096: more than 4096 columns"),
        (format!("duration_s{}\n1\n", ",a".repeat(4096)), "line 1: more than 4096 columns"),
        (format!("duration_s,name\n1,\"{}", "x".repeat(17 << 20)), "a row is longer than 16 MiB"),
    ] {
        let error = refusal(content).await;
        assert!(error.contains(expected), "{error}");
    }
}

#[tokio::test]
async fn rows_that_unpack_without_end_are_refused_before_they_are_read() {
    let pack = |text: &str| zstd::encode_all(text.as_bytes(), 1).unwrap();
    let error = refusal([pack("step,duration_s\n"), pack(&"1,1\n".repeat(1 << 20)).repeat(100)].concat()).await;
    assert!(error.ends_with("it decompresses to more than 1000 times its size"), "{error}");
}

#[tokio::test]
async fn too_many_names_are_refused() {
    let header: String = (0..1001).map(|column| format!(",c{column}_ms")).collect();
    let rows: String = (0..1000).map(|row| format!("v{row}{}\n", ",1".repeat(1001))).collect();
    let error = read(format!("variant{header}\n{rows}"), &only(&["name"])).await.err().unwrap().to_string();
    assert!(error.contains("more than 1000000 distinct names"), "{error}");
}

#[tokio::test]
async fn json_of_any_depth_is_text() {
    let deep = format!("{}{}", "[".repeat(100_000), "]".repeat(100_000));
    let content = format!("{{\"duration_s\":1}}\n{{\"duration_s\":1,\"attrs\":{{\"a\":{deep}}}}}");
    assert_eq!(read(content, &Scan::default()).await.unwrap().rows()[1]["attrs"]["a"], deep);
}

#[tokio::test]
async fn what_a_parquet_footer_claims_is_checked() {
    const HUGE: &[u8] = b"\xfe\xff\xff\xff\x07";
    let schema = b"\x29\x2c\x48\x01r\x15\x02\x00\x15\x04\x25\x00\x18\x01a\x00";
    let deep = [&b"\x29\xfc\x90\x4e"[..], &b"\x35\x00\x18\x01a\x15\x02\x00".repeat(10_000), b"\x00"].concat();
    for (footer, expected) in [
        ([&schema[..], b"\x16\x00\x19\xfc", HUGE].concat(), "cut or damaged Parquet"),
        ([b"\x29\x1c\x48\x01r\x15", HUGE, b"\x00\x00"].concat(), "more than 4096 columns"),
        (deep, "nested more than 64 levels deep"),
        (vec![0x1c; 100_000], "nested too deeply"),
    ] {
        let error = refusal(with_footer(&footer)).await;
        assert!(error.contains(expected), "{error}");
    }
}

#[tokio::test]
async fn what_a_parquet_page_claims_is_checked() {
    let clean = parquet(vec![("duration_ns", numbers(3))], 9);
    // The dictionary's header: its type, its two sizes and its number of values.
    assert_eq!(clean[4..13], *b"\x15\x04\x15\x30\x15\x30\x4c\x15\x06");
    for (at, expected) in [(7, "its pages unpack to more than 512 MiB"), (12, "more values than bytes")] {
        // The page's content makes room for the longer number, so that all else stays in place.
        let mut content = clean.clone();
        content[9] -= 8;
        content.drain(20..24);
        content.splice(at..=at, *b"\xfe\xff\xff\xff\x0f");
        let error = refusal(content).await;
        assert!(error.contains(expected), "{error}");
    }
}

#[tokio::test]
async fn long_values_come_in_small_batches_and_many_structs_are_no_nesting() {
    let long = "x".repeat(1 << 20);
    let member = || (Arc::new(Field::new("a", arrow::datatypes::DataType::Int64, false)), numbers(80));
    let names: Vec<String> = (0..100).map(|column| format!("s{column}")).collect();
    let mut columns: Vec<(&str, ArrayRef)> = vec![("text", Arc::new(StringArray::from(vec![&*long; 80])))];
    columns.extend(names.iter().map(|name| (&**name, Arc::new(StructArray::from(vec![member()])) as ArrayRef)));
    let file = file_with(parquet(columns, 80));
    let output = Output::of(Table::new(file.path()), &Scan::default()).await.unwrap();
    assert_eq!(output.batches().map(RecordBatch::num_rows).collect::<Vec<_>>(), [63, 17]);
}
