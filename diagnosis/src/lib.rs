//! The straggler diagnosis of lagline.

use lagline_core::{Registry, Result};

/// Adds this crate's operators and tables to `registry`.
pub fn register(_registry: &mut Registry) -> Result<()> {
    Ok(())
}
