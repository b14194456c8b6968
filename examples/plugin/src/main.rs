//! The whole `lagline` command, with `stalls` as an operator type and as a SQL function.

use std::process::ExitCode;

fn main() -> lagline::Result<ExitCode> {
    let mut registry = lagline::registry();
    registry.add_operator::<example_plugin::Stalls>()?;
    Ok(lagline::cli::run(registry))
}
