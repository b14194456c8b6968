//! Ingests traces into a store, and runs SQL over it: `example-store-sql [TRACES [QUERY]]`.

use lagline::sinks::{Store, TextFormat, TextWriter};
use lagline::sources::Files;
use lagline::sql::Session;
use lagline::{Pipeline, Settings};

const RECORDING: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../gloo-job/traces");

/// The straggler comes last to each collective, so it is the rank that spends the least time in them.
const WAITING: &str = "SELECT rank, count(*) AS collectives, round(sum(duration_ns) / 1e6) AS total_ms
                       FROM events WHERE kind = 'collective' GROUP BY rank ORDER BY total_ms";

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let traces = arguments.next().unwrap_or(RECORDING.into());
    let query = arguments.next().unwrap_or(WAITING.into());
    let store = tempfile::tempdir()?;

    let mut pipeline = Pipeline::new();
    let events = pipeline.source("traces", Files::new([traces]))?;
    pipeline.sink("store", &[events], Store::new(store.path()))?;
    pipeline.run().await?;

    let session = Session::new(lagline::registry(), Settings::default())?;
    session.add_events("files", Files::new([store.path()]))?;
    let mut rows = session.query(&query).await?;
    let mut out = TextWriter::new(std::io::stdout(), TextFormat::Csv, &rows.schema());
    while let Some(batch) = rows.next_batch().await? {
        out.write(&batch)?;
    }
    out.finish()?;
    Ok(())
}
