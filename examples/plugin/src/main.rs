//! The whole `lagline` command, with `stalls` as an operator type and as a SQL function, and a table made by it.

use std::process::ExitCode;

fn main() -> lagline::Result<ExitCode> {
    let mut registry = lagline::registry();
    registry.add_operator::<example_plugin::Stalls>()?;
    registry.add_table(lagline::DerivedTable::new("long_events", "stalls", "events").option("budget_ms", 250))?;
    Ok(lagline::cli::run(registry))
}
