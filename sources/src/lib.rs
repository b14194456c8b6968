//! Sources for lagline: profiler traces, tables and stores.
//!
//! [`Files`] reads them all, and finds each file's format from its content.

mod feed;
mod files;
mod flight_recorder;
mod inspector;
mod lines;
mod log;
mod nsight;
mod ordered;
mod store;
mod table;
mod threaded;
mod trace;

use lagline_core::{Registry, Result};

pub use feed::{Feed, FeedSender};
pub use files::Files;
pub use store::Store;
pub use table::Table;

/// Adds this crate's sources to `registry`.
pub fn register(registry: &mut Registry) -> Result<()> {
    registry.add_source::<Files>()?.add_source::<Store>()?.add_source::<Table>()?;
    Ok(())
}
