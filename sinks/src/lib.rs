//! Sinks for lagline: the Parquet store, JSON and CSV.

use lagline_core::{Registry, Result};

/// Adds this crate's sinks to `registry`.
pub fn register(_registry: &mut Registry) -> Result<()> {
    Ok(())
}
