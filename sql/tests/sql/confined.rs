//! A session for queries from others.

use std::sync::Arc;

use lagline_core::Settings;
use lagline_core::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use lagline_sql::Session;
use serde_json::json;

use crate::{answer, parts};

/// With `events`, and `kept`, a table that an INSERT could change.
fn confined(settings: Settings) -> Session {
    let session = parts::session(settings);
    session.add_events("sample", json!({})).unwrap();
    let kept = RecordBatch::try_from_iter([("n", Arc::new(Int64Array::from(vec![1])) as ArrayRef)]).unwrap();
    session.add_batches("kept", kept.schema(), [kept]).unwrap();
    session.confined().unwrap()
}

#[tokio::test]
async fn queries_are_answered() {
    let session = confined(Settings::default());
    for (sql, part) in [
        ("SELECT count(*) FROM lagline.public.events", "6"),
        ("SELECT total FROM total(events)", "210.0"),
        ("SHOW TABLES", "kept"),
        ("DESCRIBE kept", "Int64"),
        ("EXPLAIN ANALYZE SELECT * FROM kept", "Plan with Metrics"),
    ] {
        let answer = answer(&session, sql).await;
        assert!(answer.contains(part) && !answer.starts_with("error"), "{sql}: {answer}");
    }
}

#[tokio::test]
async fn nothing_can_be_changed_in_any_guise() {
    let session = confined(Settings::default());
    let tables = session.table_names();
    for statement in [
        "CREATE TABLE t AS SELECT 1",
        "SELECT 1 AS n INTO t",
        "CREATE VIEW t AS SELECT 1",
        "CREATE SCHEMA s",
        "DROP TABLE kept",
        "INSERT INTO kept VALUES (2)",
        "UPDATE kept SET n = 2",
        "DELETE FROM kept",
        "SET datafusion.runtime.memory_limit = '1000G'",
        "RESET datafusion.runtime.memory_limit",
        "PREPARE p AS SELECT 1",
        "SELECT * FROM (SELECT 1 AS n INTO t)",
        "SELECT * FROM total((SELECT 1 AS duration_ns INTO t))",
    ] {
        for sql in [statement.into(), format!("EXPLAIN ANALYZE {statement}")] {
            let answer = answer(&session, &sql).await;
            assert!(answer.starts_with("error") && answer.contains("only queries are answered"), "{sql}: {answer}");
        }
    }
    assert_eq!(session.table_names(), tables);
    assert_eq!(answer(&session, "SELECT * FROM kept").await, "1");
}

#[tokio::test]
async fn what_would_spill_is_refused() {
    let mut settings = Settings::default();
    settings.memory_limit = Some(4 << 20);
    let sql = "SELECT count(*) FROM (SELECT sum(value) FROM range(400000) GROUP BY value % 200000)";
    assert_eq!(answer(&parts::session(settings.clone()), sql).await, "200000");
    assert!(answer(&confined(settings), sql).await.contains("more memory than the memory limit allows"));
}
