//! The clock by which a collector measures silence.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use lagline_core::lock;

/// The time by which a [`Server`](crate::serve::Server) decides that a rank or a job has gone silent.
///
/// By default it is the system's. A test can pause it and move it, and then need not sleep. Clones share the time.
///
/// ```
/// use std::time::Duration;
///
/// let clock = lagline_collector::WallClock::paused();
/// let began = clock.now();
/// clock.advance(Duration::from_secs(60));
/// assert_eq!(clock.now() - began, Duration::from_secs(60));
/// ```
#[derive(Clone, Debug, Default)]
pub struct WallClock {
    paused_at: Option<Instant>,
    advanced: Arc<Mutex<Duration>>,
}

impl WallClock {
    /// A clock that only [`advance`](Self::advance) moves.
    pub fn paused() -> Self {
        Self { paused_at: Some(Instant::now()), ..Self::default() }
    }

    /// Moves it forward. A server notices at its next tick, which comes four times a real second.
    pub fn advance(&self, time: Duration) {
        *lock(&self.advanced) += time;
    }

    /// The time now.
    pub fn now(&self) -> Instant {
        self.paused_at.unwrap_or_else(Instant::now) + self.elapsed(Duration::ZERO)
    }

    /// How far it has moved since it was made, if `real` time has passed in the meantime.
    pub(crate) fn elapsed(&self, real: Duration) -> Duration {
        let advanced = *lock(&self.advanced);
        if self.paused_at.is_some() { advanced } else { advanced + real }
    }
}
