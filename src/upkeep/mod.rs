//! Keeps a store small: only the summaries of inputs, fewer files, and raw events only where they matter.
//!
//! ```
//! use lagline::upkeep::{self, Compact};
//! use lagline::{Settings, sources::Files};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # let store = folder.path();
//! let traces = Files::new(["examples/gloo-job/traces"]);
//! let ingested = upkeep::ingest_summaries(traces, store, Settings::default()).await?;
//! assert!(ingested.inputs > 1);
//!
//! let compacted = Compact::new(store).run(Settings::default()).await?;
//! assert_eq!(compacted.files_after, 2, "one of `activity`, and one of `summaries`");
//! # Ok(()) }
//! ```

mod compact;
mod ingest;
mod reducer;
mod remove;
mod retention;
mod small_files;

pub use compact::{Compact, Compacted};
pub use ingest::{Ingested, ingest_summaries};
pub use remove::{Removed, remove_job};
pub use retention::Thinned;

use crate::{Error, Result};

/// Runs blocking work on `state` off the runtime's own threads, and hands it back.
async fn unblock<S: Send + 'static, T: Send + 'static>(
    mut state: S,
    work: impl FnOnce(&mut S) -> Result<T> + Send + 'static,
) -> Result<(S, T)> {
    tokio::task::spawn_blocking(move || work(&mut state).map(|value| (state, value))).await.map_err(Error::other)?
}
