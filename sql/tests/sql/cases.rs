//! Runs the files in `cases/`. A case is a query, a line `----`, and the rows or the error; a blank line ends it.

use lagline_core::Settings;

use crate::{answer, parts};

async fn run(cases: &str) {
    for (threads, batch_rows) in [(1, 8192), (3, 1)] {
        let mut settings = Settings::default();
        (settings.threads, settings.batch_rows) = (threads, batch_rows);
        let session = parts::session(settings);
        session.add_events("sample", serde_json::json!({})).unwrap();
        let mut failures = Vec::new();
        for case in cases.split("\n\n") {
            let (query, expected) = case.split_once("\n----").unwrap();
            let actual = answer(&session, query).await;
            if actual.trim() != expected.trim() {
                failures.push(format!("{case}\n---- but got\n{actual}\n"));
            }
        }
        assert!(failures.is_empty(), "{threads} threads, batches of {batch_rows}:\n\n{}", failures.join("\n"));
    }
}

#[tokio::test]
async fn plain_sql_over_events() {
    run(include_str!("cases/events.txt")).await;
}

#[tokio::test]
async fn aggregates() {
    run(include_str!("cases/aggregates.txt")).await;
}

#[tokio::test]
async fn no_number_wraps_round() {
    run(include_str!("cases/overflow.txt")).await;
}

#[tokio::test]
async fn table_functions() {
    run(include_str!("cases/functions.txt")).await;
}

#[tokio::test]
async fn errors() {
    run(include_str!("cases/errors.txt")).await;
}
