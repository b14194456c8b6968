//! Training logs, key-value dumps, and a user's own log.

mod bars;
mod damage;
mod files;
mod frameworks;
mod inferred;
mod own;
mod properties;
mod real;
mod runs;
mod trainers;

use crate::run::{Folder, Output, read};

fn read_log(text: impl AsRef<[u8]>) -> Output {
    read(Folder::new().write("train.log", text))
}

/// These columns of the events of one kind.
fn of_kind(output: &Output, kind: &str, columns: &str) -> Vec<String> {
    let lines = output.lines(&format!("kind {columns}"));
    lines.iter().filter_map(|line| line.strip_prefix(kind)?.strip_prefix(' ')).map(String::from).collect()
}

/// Each step as its number and its milliseconds, such as `7:1.5`, joined by spaces.
fn steps(output: &Output) -> String {
    let brief = |line: String| {
        let (step, duration) = line.split_once(' ').expect("two columns");
        format!("{step}:{}", duration.parse::<f64>().expect("a duration") / 1e6)
    };
    Vec::from_iter(of_kind(output, "step", "step duration_ns").into_iter().map(brief)).join(" ")
}

/// Megatron's line for a step.
fn megatron(step: i64, ms: impl std::fmt::Display) -> String {
    format!(
        " iteration {step:8}/    5000 | consumed samples: 64 | elapsed time per iteration (ms): {ms} | lm loss: 2.1E+00 |\n"
    )
}
