//! SQL over a registry of test parts. The built-in parts are tested through the `lagline` package.
#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]

mod cases;
mod confined;
mod functions;
mod parts;
mod reading;
mod session;

use lagline_core::arrow::util::display::{ArrayFormatter, FormatOptions};
use lagline_sql::Session;

/// A query's rows, one a line with ` | ` between the values, or its error.
async fn answer(session: &Session, sql: &str) -> String {
    let batches = match session.collect(sql).await {
        Ok(batches) => batches,
        Err(error) => return format!("error: {error}"),
    };
    let options = FormatOptions::new().with_null("NULL");
    let mut lines = Vec::new();
    for batch in batches {
        let columns: Vec<_> = batch.columns().iter().map(|it| ArrayFormatter::try_new(it, &options).unwrap()).collect();
        let line = |row| columns.iter().map(|column| column.value(row).to_string()).collect::<Vec<_>>().join(" | ");
        lines.extend((0..batch.num_rows()).map(line));
    }
    lines.join("\n")
}
