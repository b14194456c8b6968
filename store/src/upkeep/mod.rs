//! Keeps a store small: only derived rows of inputs, fewer files, and raw events only where they matter.
//!
//! The caller says which tables are derived from events, and around which steps events are worth keeping.

mod compact;
mod ingest;
mod reducer;
mod remove;
mod retention;

pub use compact::{Compacted, Compaction};
pub use ingest::{Ingested, ingest};
pub use reducer::DerivedPlan;
pub use remove::{Removed, remove_job};
pub use retention::Thinned;
