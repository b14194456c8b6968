//! What holds for any table.

use std::sync::Arc;

use arrow::array::{Int64Array, StringArray};
use lagline_core::{Result, Scan};
use lagline_sources::{Files, Table};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::events::parquet;
use super::{Output, file_with, only};

/// A name, and a duration in nanoseconds.
type Row = (String, i64);

fn table_rows() -> impl Strategy<Value = Vec<Row>> {
    let parts = select(&[",", ";", "\t", "|", "\"", "\n", "\\", "é😀", "}{", "NaN", "1.5", " "][..]);
    let name = prop::collection::vec(parts, 0..4).prop_map(|parts| format!("a{}z", parts.concat()));
    prop::collection::vec((name, prop_oneof![0..10_000_000_i64, 0..100_000_000_000_000_i64]), 1..12)
}

/// Milliseconds, with this decimal mark and these digit groups.
fn spelled(nanoseconds: i64, (mark, grouping): (&str, &str)) -> String {
    let whole = (nanoseconds / 1_000_000).to_string();
    let groups: Vec<&str> = whole.as_bytes().rchunks(3).rev().map(|group| str::from_utf8(group).unwrap()).collect();
    format!("{}{mark}{:06}", groups.join(grouping), nanoseconds % 1_000_000)
}

fn csv_table() -> impl Strategy<Value = (Vec<Row>, Vec<u8>)> {
    let styles = select(&[(".", ""), (",", ""), (".", ","), (",", "."), (",", "\u{a0}"), (".", "'")][..]);
    let parts = (table_rows(), select(&b",;\t|"[..]), styles, any::<bool>(), 0..3_usize);
    parts.prop_map(|(rows, delimiter, style, is_crlf, titles)| {
        let line_end = if is_crlf { csv::Terminator::CRLF } else { csv::Terminator::Any(b'\n') };
        let above = "A title\n\n".repeat(titles).into_bytes();
        let mut writer = csv::WriterBuilder::new().delimiter(delimiter).terminator(line_end).from_writer(above);
        writer.write_record(["name", "duration_ms"]).unwrap();
        rows.iter().for_each(|(name, time)| writer.write_record([name, &spelled(*time, style)]).unwrap());
        (rows, writer.into_inner().unwrap())
    })
}

fn json_table() -> impl Strategy<Value = (Vec<Row>, Vec<u8>)> {
    (table_rows(), 0..4).prop_map(|(rows, framing)| {
        let objects = rows.iter().map(|(name, time)| json!({"x": [{"y": name}], "name": name, "duration_ns": time}));
        let text: String = match framing {
            0 => objects.map(|object| format!("{object}\n")).collect(),
            1 => objects.map(|object| format!("{object:#}\n")).collect(),
            2 => Value::from_iter(objects).to_string(),
            _ => format!("{:#}", Value::from_iter(objects)),
        };
        (rows, text.into_bytes())
    })
}

fn wide_table() -> impl Strategy<Value = (Vec<Row>, Vec<u8>)> {
    table_rows().prop_map(|rows| {
        let object = |(round, (name, time)): (usize, &Row)| json!({"variant": name, "round": round, "gpu_ns": time});
        let text: String = rows.iter().enumerate().map(|row| format!("{}\n", object(row))).collect();
        (rows.into_iter().map(|(name, time)| (format!("{name}/gpu"), time)).collect(), text.into_bytes())
    })
}

fn parquet_table() -> impl Strategy<Value = (Vec<Row>, Vec<u8>)> {
    (table_rows(), 1..9_usize).prop_map(|(rows, group_rows)| {
        let names = Arc::new(StringArray::from_iter_values(rows.iter().map(|row| &row.0)));
        let times = Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.1)));
        (rows, parquet(vec![("name", names), ("duration_ns", times)], group_rows))
    })
}

fn table() -> impl Strategy<Value = (Vec<Row>, Vec<u8>)> {
    prop_oneof![2 => csv_table(), 1 => json_table(), 1 => wide_table(), 1 => parquet_table()]
}

fn run(work: impl Future<Output = Result<Output>>) -> Result<Output> {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn what_was_written_reads_back((rows, content) in table()) {
        let file = file_with(&content);
        let output = run(Output::of(Files::new([file.path()]), &only(&["name", "duration_ns"]))).unwrap();
        let expected = rows.iter().map(|(name, time)| json!({"name": name, "duration_ns": time}));
        prop_assert_eq!(output.rows(), Value::from_iter(expected));
        let plain = run(Output::of(Table::new(file.path()), &Scan::default())).unwrap();
        prop_assert_eq!(plain.rows().as_array().unwrap().len(), rows.len());
    }

    #[test]
    fn a_damaged_table_gives_rows_or_an_error_that_names_it(
        (_, mut content) in table(),
        damage in prop::collection::vec(any::<(Index, u8)>(), 0..4),
        cut in any::<Option<Index>>(),
    ) {
        for (place, byte) in damage {
            *place.get_mut(&mut content) = byte;
        }
        content.truncate(cut.map_or(usize::MAX, |cut| cut.index(content.len())));
        let (file, all) = (file_with(&content), Scan::default());
        for outcome in [run(Output::of(Files::new([file.path()]), &all)), run(Output::of(Table::new(file.path()), &all))] {
            let error = outcome.err().map(|error| error.to_string());
            prop_assert!(error.iter().all(|error| error.starts_with(file.path().to_str().unwrap())), "{error:?}");
        }
    }
}
