//! Sources for lagline: profiler traces, tables and stores.

use lagline_core::{Registry, Result};

/// Adds this crate's sources to `registry`.
pub fn register(_registry: &mut Registry) -> Result<()> {
    Ok(())
}
