//! The kinds of table, and the settings.

use std::sync::{Arc, Mutex};

use futures::channel::mpsc;
use lagline_core::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use lagline_core::{BatchSource, Message, Pipeline, Settings, events};
use serde_json::json;

use crate::{answer, parts};

fn numbers(values: &[i64]) -> RecordBatch {
    RecordBatch::try_from_iter([("N", Arc::new(Int64Array::from(values.to_vec())) as ArrayRef)]).unwrap()
}

#[tokio::test]
async fn batches_are_a_table_whose_name_is_taken_once() {
    let session = parts::session(Settings::default());
    session.add_batches("Numbers", numbers(&[]).schema(), [numbers(&[1, 2]), numbers(&[3])]).unwrap();
    assert_eq!(answer(&session, r#"SELECT sum("N") FROM Numbers"#).await, "6");
    assert_eq!(
        answer(&session, "SELECT N FROM numbers").await,
        r#"error: unknown column `n`; a name with capitals needs double quotes: "N""#
    );
    let error = session.add_batches("numbers", events::schema(), []).unwrap_err();
    assert_eq!(error.to_string(), "there is already a table `numbers`");
}

#[tokio::test]
async fn an_empty_result_has_its_columns() {
    let session = parts::session(Settings::default());
    session.add_events("sample", json!({ "rows": 0 })).unwrap();
    let batches = session.collect("SELECT rank AS who FROM events").await.unwrap();
    assert_eq!((batches[0].num_rows(), batches[0].schema().field(0).name().as_str()), (0, "who"));
}

#[tokio::test]
async fn a_check_finds_faults_and_changes_nothing() {
    let session = parts::session(Settings::default());
    session.add_events("sample", json!({ "fail_at": 0 })).unwrap();
    session.check("CREATE TABLE copy AS SELECT * FROM events").await.unwrap();
    assert!(!session.table_names().contains(&"copy".into()));
    assert!(session.check("SELECT * FROM total(events, value => 'nope')").await.is_err());
}

#[tokio::test]
async fn a_graph_is_queried_while_it_runs_and_warns_of_forgotten_rows() {
    let warnings = Arc::new(Mutex::new(Vec::new()));
    let heard = warnings.clone();
    let mut settings = Settings::default().on_warning(move |notice| heard.lock().unwrap().push(notice.to_string()));
    settings.snapshot_bytes = 1;
    let (feed, messages) = mpsc::unbounded();
    let mut pipeline = Pipeline::with_settings(settings.clone());
    let source = pipeline.source_instance("feed", BatchSource::from_stream(numbers(&[]).schema(), messages)).unwrap();
    let session = parts::session(settings);
    session.add_graph(&pipeline.monitor()).unwrap();
    let mut passed = pipeline.stream(source).unwrap();

    for (values, rows, warning_count) in [([1, 2], "1\n2", 0), ([3, 4], "3\n4", 1)] {
        feed.unbounded_send(Ok(Message::Batch(numbers(&values)))).unwrap();
        futures::StreamExt::next(&mut passed).await.unwrap().unwrap();
        assert_eq!(answer(&session, "SELECT * FROM feed").await, rows);
        assert_eq!(warnings.lock().unwrap().len(), warning_count);
    }
    assert_eq!(answer(&session, "SELECT value FROM stats WHERE metric = 'rows_out'").await, "4");
}

#[tokio::test]
async fn under_a_memory_limit_a_query_spills_or_is_refused() {
    let mut settings = Settings::default();
    settings.memory_limit = Some(4 << 20);
    let session = parts::session(settings);
    let spilling = "SELECT count(*), sum(total), min(mean), max(middle) FROM (
        SELECT sum(-value) AS total, avg(value) AS mean, quantile_cont(value, 0.5) AS middle
        FROM range(200000) GROUP BY value % 100000)";
    assert_eq!(answer(&session, spilling).await, "100000 | -19999900000 | 50000.0 | 149999.0");
    for holding in ["quantile_cont(value, 0.5)", "max(value) OVER ()", "sum(DISTINCT value), count(*)"] {
        let refusal = answer(&session, &format!("SELECT {holding} FROM range(1000000)")).await;
        assert!(refusal.contains("more memory than the memory limit allows"), "{holding}");
    }
}
