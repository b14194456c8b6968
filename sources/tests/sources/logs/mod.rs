//! Training logs, key-value dumps, and a user's own log.

mod real;

use crate::run::Output;

/// These columns of the events of one kind.
fn of_kind(output: &Output, kind: &str, columns: &str) -> Vec<String> {
    let lines = output.lines(&format!("kind {columns}"));
    lines.iter().filter_map(|line| line.strip_prefix(kind)?.strip_prefix(' ')).map(String::from).collect()
}
