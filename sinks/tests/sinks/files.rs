use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::Int32Type;
use lagline_core::{BatchSource, Context, Pipeline, Settings, SinkFactory};
use lagline_sinks::{Csv, Json, Parquet, TextFormat, TextWriter};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde_json::{Value, json};

fn many_types() -> RecordBatch {
    let mut map = MapBuilder::new(None, Int64Builder::new(), StringBuilder::new());
    map.keys().append_value(1);
    map.values().append_value("a\"b");
    map.append(true).unwrap();
    map.append(false).unwrap();
    let words = Arc::new(StringArray::from(vec![Some("x,y"), None]));
    let columns: [(&str, ArrayRef); 7] = [
        ("view", Arc::new(StringViewArray::from(vec!["=1+1", ""]))),
        ("word", Arc::new(DictionaryArray::new(Int32Array::from(vec![0, 1]), words))),
        ("float", Arc::new(Float64Array::from(vec![-1.5, f64::INFINITY]))),
        ("exact", Arc::new(Int64Array::from(vec![Some(-1_700_000_000_000_000_001), None]))),
        ("decimal", Arc::new(Decimal128Array::from(vec![-125, 5]).with_precision_and_scale(5, 2).unwrap())),
        ("list", Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>([Some(vec![Some(1), None]), None]))),
        ("map", Arc::new(map.finish())),
    ];
    RecordBatch::try_from_iter(columns).unwrap()
}

fn text(format: TextFormat, batches: &[RecordBatch]) -> String {
    let mut writer = TextWriter::new(Vec::new(), format, many_types().schema_ref());
    batches.iter().for_each(|batch| writer.write(batch).unwrap());
    String::from_utf8(writer.finish().unwrap()).unwrap()
}

#[test]
fn json_is_valid_for_every_type_and_across_batches() {
    let rows: Value = serde_json::from_str(&text(TextFormat::JsonArray, &[many_types(), many_types()])).unwrap();
    let first = json!({"view": "=1+1", "word": "x,y", "float": -1.5, "exact": -1_700_000_000_000_000_001_i64,
        "decimal": -1.25, "list": [1, null], "map": {"1": "a\"b"}});
    let second =
        json!({"view": "", "word": null, "float": null, "exact": null, "decimal": 0.05, "list": null, "map": null});
    assert_eq!(rows, json!([first, second, first, second]));
}

#[test]
fn csv_guards_formulas_and_keeps_negative_numbers() {
    let expected = r#"view,word,float,exact,decimal,list,map
'=1+1,"x,y",-1.5,-1700000000000000001,-1.25,"[1,null]","{""1"":""a\""b""}"
"",,inf,,0.05,,
"#;
    assert_eq!(text(TextFormat::Csv, &[many_types()]), expected);
}

#[test]
fn no_rows_is_valid_output() {
    assert_eq!(text(TextFormat::JsonArray, &[]), "[]\n");
    assert_eq!(text(TextFormat::JsonLines, &[]), "");
    assert_eq!(text(TextFormat::Csv, &[]), "view,word,float,exact,decimal,list,map\n");
}

#[tokio::test]
async fn text_sinks_write_their_files() {
    let folder = tempfile::tempdir().unwrap();
    let (json, csv) = (folder.path().join("new/rows.jsonl"), folder.path().join("rows.csv"));
    let mut pipeline = Pipeline::new();
    let rows = pipeline.source_instance("rows", BatchSource::new(many_types().schema(), [many_types()])).unwrap();
    pipeline.sink("json", &[rows], Json::new(&json)).unwrap();
    pipeline.sink("csv", &[rows], Csv::new(&csv)).unwrap();
    pipeline.run().await.unwrap();
    let lines = std::fs::read_to_string(json).unwrap();
    let floats: Vec<_> =
        lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["float"].take()).collect();
    assert_eq!(floats, [json!(-1.5), Value::Null]);
    assert_eq!(std::fs::read_to_string(csv).unwrap(), text(TextFormat::Csv, &[many_types()]));
}

#[tokio::test]
async fn a_parquet_file_appears_whole_or_not_at_all() {
    let folder = tempfile::tempdir().unwrap();
    let (path, batch) = (folder.path().join("rows.parquet"), many_types().project(&[0, 2, 3, 4, 5, 6]).unwrap());
    for is_closed in [false, true] {
        let mut sink = Parquet::new(&path).build(batch.schema_ref(), &Context::new(Settings::default())).unwrap();
        sink.open().await.unwrap();
        sink.write(batch.clone()).await.unwrap();
        assert!(!path.exists());
        if is_closed {
            sink.close().await.unwrap();
        }
        drop(sink);
        assert_eq!(folder.path().read_dir().unwrap().count(), usize::from(is_closed));
    }
    let reader = ParquetRecordBatchReaderBuilder::try_new(std::fs::File::open(path).unwrap()).unwrap();
    assert_eq!(reader.build().unwrap().next().unwrap().unwrap(), batch);
}
