//! The straggler diagnosis: which rank, since when, why, and at what cost.
//!
//! [`Diagnose`] is the way in, and a [`Report`] the result. [`Watch`] does the same for a job that is still running.

pub use lagline_diagnosis::*;
pub use lagline_simulator::{schedule, simulate};

use crate::{Registry, Result};

/// Adds the diagnosis to `registry`: its operators, a table for each of its steps, and the simulator.
pub fn register(registry: &mut Registry) -> Result<()> {
    lagline_diagnosis::register(registry)?;
    lagline_simulator::register(registry)
}
