//! Streaming statistics for lagline: KDE, change points, z-scores and W1.

use lagline_core::{Registry, Result};

/// Adds this crate's operators to `registry`.
pub fn register(_registry: &mut Registry) -> Result<()> {
    Ok(())
}
