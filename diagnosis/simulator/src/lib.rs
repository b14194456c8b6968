//! Training jobs that never ran: [`simulate`] makes the events of a job with known faults, and [`schedule`] plans a
//! pipeline's step.

pub mod schedule;
pub mod simulate;

use lagline_core::{Registry, Result};

/// Adds the sources `schedule` and `simulate` to `registry`.
pub fn register(registry: &mut Registry) -> Result<()> {
    registry.add_source::<schedule::Schedule>()?.add_source::<simulate::Simulate>().map(drop)
}
