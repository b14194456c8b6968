//! Files of metrics by step.

mod programs;
mod rules;
mod tensorboard;

use crate::run::{Folder, Output, read};

/// The lines that `line` makes of these steps, below a header.
fn lines(header: &str, steps: impl IntoIterator<Item = u32>, line: impl Fn(f64) -> String) -> String {
    let lines = steps.into_iter().map(|step| line(step.into()));
    Some(header.to_owned()).filter(|it| !it.is_empty()).into_iter().chain(lines).map(|line| line + "\n").collect()
}

fn read_text(content: impl AsRef<[u8]>) -> Output {
    read(Folder::new().write("metrics", content))
}

/// Each event of this name as its step and its milliseconds.
fn times(output: &Output, name: &str) -> Vec<(i64, i64)> {
    let milliseconds =
        |ns: Option<&String>| ns.and_then(|ns| ns.parse::<f64>().ok()).map_or(0, |ns| (ns / 1e6).round() as i64);
    let rows = output.rows().into_iter().filter(|row| row["name"] == name);
    rows.map(|row| (row["step"].parse().unwrap(), milliseconds(row.get("duration_ns")))).collect()
}

/// The different step times, in the order in which they come.
fn paces(output: &Output) -> Vec<i64> {
    let mut all = Vec::from_iter(times(output, "step").into_iter().map(|(_, time)| time));
    all.dedup();
    all
}

/// What the report will say was taken for the step time.
fn source(output: &Output) -> String {
    output.rows().iter().find_map(|row| row["name"].strip_prefix("step times from ").map(String::from)).unwrap()
}

/// A timestamp after this many steps of 503 ms.
fn stamp(step: f64) -> f64 {
    1_750_000_000.0 + step * 0.50321
}
