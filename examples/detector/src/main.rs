//! The whole `lagline` command, with one more detector. Try `cargo run -- diagnose phases.csv` in this folder.

use std::process::ExitCode;

use lagline::diagnosis::AddDetector;

fn main() -> lagline::Result<ExitCode> {
    let mut registry = lagline::registry();
    registry.add_detector(example_detector::GrowingCheckpoint)?;
    Ok(lagline::cli::run(registry))
}
