//! Training jobs that never ran: [`simulate`] makes the events of a job with known faults, and [`schedule`] plans a
//! pipeline's step.

/// Gives each of these fields a method that sets it.
macro_rules! setters {
    ($($(#[$doc:meta])* $name:ident: $type:ty,)*) => {$(
        $(#[$doc])*
        #[must_use]
        pub fn $name(mut self, $name: $type) -> Self {
            self.$name = $name.into();
            self
        }
    )*};
}

pub mod schedule;
pub mod simulate;

use lagline_core::{Registry, Result};

/// Adds the sources `schedule` and `simulate` to `registry`.
pub fn register(registry: &mut Registry) -> Result<()> {
    registry.add_source::<schedule::Schedule>()?.add_source::<simulate::Simulate>().map(drop)
}
