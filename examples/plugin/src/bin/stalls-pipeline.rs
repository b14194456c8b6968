//! The operator in a pipeline that is put together in Rust. That needs no registry.

use example_plugin::Stalls;
use lagline::Pipeline;
use lagline::sinks::Csv;
use lagline::sources::Files;

#[tokio::main]
async fn main() -> lagline::Result<()> {
    let mut pipeline = Pipeline::new();
    let steps = pipeline.source("steps", Files::new([concat!(env!("CARGO_MANIFEST_DIR"), "/steps.csv")]))?;
    let options = Stalls { budget_ms: 120.0, group_by: vec!["rank".into()], window: None };
    let stalls = pipeline.operator("stalls", &[steps], options)?;
    pipeline.sink("out", &[stalls], Csv::new("-"))?;
    pipeline.run().await?;
    Ok(())
}
