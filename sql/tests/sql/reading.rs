//! What a query asks of its source.

use std::sync::{Arc, Mutex};

use lagline_core::Settings;
use serde_json::json;

use crate::{answer, parts};

/// What the source told of itself while `query` was answered.
async fn told(query: &str) -> Vec<String> {
    let notices = Arc::new(Mutex::new(Vec::new()));
    let heard = notices.clone();
    let session =
        parts::session(Settings::default().on_warning(move |it| heard.lock().unwrap().push(it.reason.clone())));
    session.add_events("sample", json!({})).unwrap();
    session.collect(query).await.unwrap();
    notices.lock().unwrap().clone()
}

#[tokio::test]
async fn a_source_is_built_once_and_told_the_columns() {
    let cases = [
        ("SELECT count(*) FROM events", "Some([]) []"),
        ("SELECT step, rank FROM events", r#"Some(["rank", "step"]) []"#),
        ("SELECT * FROM total(events)", r#"Some(["duration_ns"]) []"#),
        ("SELECT * FROM doubled", r#"Some(["duration_ns"]) []"#),
        ("SELECT * FROM totals a, totals b, doubled", r#"Some(["duration_ns"]) []"#),
        ("SELECT * FROM total(doubled, value => 'total'), totals", r#"Some(["duration_ns"]) []"#),
        ("SELECT * FROM stats", "None []"),
    ];
    for (query, scan) in cases {
        assert_eq!(told(query).await, ["built", scan], "{query}");
    }
}

#[tokio::test]
async fn nothing_is_read_unless_a_query_needs_rows() {
    for query in ["SELECT 1", "DESCRIBE totals", "EXPLAIN SELECT * FROM total(events)", "SELECT * FROM nodes"] {
        assert_eq!(told(query).await, ["built"], "{query}");
    }
}

#[tokio::test]
async fn every_reader_of_a_shared_table_gets_its_rows_or_its_error() {
    let query = "SELECT total FROM totals UNION ALL SELECT total FROM doubled ORDER BY 1";
    for (options, expected) in [(json!({}), "210.0\n420.0"), (json!({"fail_at": 3}), "sample.json")] {
        let session = parts::session(Settings::default());
        session.add_events("sample", options).unwrap();
        let answer = answer(&session, query).await;
        assert!(answer.contains(expected), "{answer}");
    }
}

#[tokio::test]
async fn conditions_reach_the_source() {
    let cases = [
        ("rank = 1", r#"[OneOf("rank", [Int(1)])]"#),
        ("name = 'gemm'", r#"[OneOf("name", [Text("gemm")])]"#),
        ("CAST(name AS VARCHAR) = 'gemm'", r#"[OneOf("name", [Text("gemm")])]"#),
        ("name IN ('a', 'b')", r#"[OneOf("name", [Text("a"), Text("b")])]"#),
        ("name IN ('a', 'b', 'c', 'd')", r#"[OneOf("name", [Text("a"), Text("b"), Text("c"), Text("d")])]"#),
        ("rank = 1 OR 3 = rank", r#"[OneOf("rank", [Int(1), Int(3)])]"#),
        ("2 > step", r#"[Between("step", -9223372036854775808, 1)]"#),
        (
            "step BETWEEN 1 AND 2",
            r#"[Between("step", 1, 9223372036854775807), Between("step", -9223372036854775808, 2)]"#,
        ),
        ("rank = 1 OR step = 1", "[]"),
        ("rank NOT IN (1, 2, 3, 4)", "[]"),
        ("step < 1.5", "[]"),
        ("name > 'a'", "[]"),
    ];
    for (condition, filters) in cases {
        let scan = told(&format!("SELECT count(*) FROM events WHERE {condition}")).await.pop().unwrap();
        assert!(scan.ends_with(&format!(") {filters}")), "{condition}: {scan}");
    }
}

#[tokio::test]
async fn a_limit_ends_the_read() {
    let session = parts::session(Settings::default());
    session.add_source("endless", "sample", json!({ "rows": i64::MAX })).unwrap();
    assert_eq!(answer(&session, "SELECT step FROM endless WHERE duration_ns % 20 = 0 LIMIT 2").await, "0\n1");
}
