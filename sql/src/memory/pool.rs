//! The pool from which a query's steps take their memory.

use std::fmt;
use std::num::NonZeroUsize;
use std::sync::Arc;

use datafusion::common::resources_err;
use datafusion::error::Result;
use datafusion::execution::memory_pool::{
    GreedyMemoryPool, MemoryLimit, MemoryPool, MemoryReservation, TrackConsumersPool,
};

/// So many of the largest consumers are named in an error.
const NAMED_CONSUMERS: NonZeroUsize = NonZeroUsize::new(5).expect("it is not zero");

pub(crate) fn pool(limit: usize) -> Arc<dyn MemoryPool> {
    Arc::new(TrackConsumersPool::new(Headroom { all: GreedyMemoryPool::new(limit), limit }, NAMED_CONSUMERS))
}

/// Keeps a quarter of the limit from the steps that can spill. Else a sort's output takes what its own merge needs.
#[derive(Debug)]
struct Headroom {
    all: GreedyMemoryPool,
    limit: usize,
}

impl MemoryPool for Headroom {
    fn name(&self) -> &str {
        "headroom"
    }

    fn grow(&self, reservation: &MemoryReservation, additional: usize) {
        self.all.grow(reservation, additional);
    }

    fn shrink(&self, reservation: &MemoryReservation, shrink: usize) {
        self.all.shrink(reservation, shrink);
    }

    fn try_grow(&self, reservation: &MemoryReservation, additional: usize) -> Result<()> {
        let has_rows_to_spill = reservation.consumer().can_spill() && reservation.size() > 0;
        if has_rows_to_spill && self.reserved().saturating_add(additional) > self.limit - self.limit / 4 {
            return resources_err!("{} needs {additional} more bytes than are left", reservation.consumer().name());
        }
        self.all.try_grow(reservation, additional)
    }

    fn reserved(&self) -> usize {
        self.all.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        self.all.memory_limit()
    }
}

impl fmt::Display for Headroom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.all.fmt(f)
    }
}
