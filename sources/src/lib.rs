//! Sources for lagline: profiler traces, tables and stores.
//!
//! [`Files`] reads them all, and finds each file's format from its content.

#[cfg(feature = "cuda")]
mod cuda;
mod feed;
mod files;
mod flight_recorder;
mod inspector;
mod lines;
mod log;
mod nsight;
#[cfg(unix)]
mod probe;
mod table;
mod timeline;
mod trace;

#[cfg(feature = "cuda")]
pub use cuda::{CudaEvents, CudaRange, CudaTimer};
pub use feed::{Feed, FeedSender};
pub use files::Files;
use lagline_core::{Registry, Result};
#[cfg(feature = "cuda")]
pub use lagline_cuda::cudarc;
pub use lagline_store::read::{Store, StoreCloser, StoreFollower};
#[cfg(unix)]
pub use probe::{Probe, ProbeCloser, ProbeStatus};
pub use table::Table;
pub use table::events::batches::EventBatches;

/// Adds this crate's sources to `registry`.
pub fn register(registry: &mut Registry) -> Result<()> {
    registry.add_source::<Files>()?.add_source::<Store>()?.add_source::<Table>()?;
    #[cfg(unix)]
    registry.add_source::<Probe>()?;
    Ok(())
}
