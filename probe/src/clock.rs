//! The host's time.

use std::time::{SystemTime, UNIX_EPOCH};

/// Nanoseconds since the Unix epoch. It is the clock that CUPTI uses, and the one that machines keep in step.
#[inline]
pub(crate) fn now_ns() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_nanos() as i64)
}
