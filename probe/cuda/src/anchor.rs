//! Ties a context's clock to the host's.
//!
//! The driver tells only the time between two events. An anchor is an event on an idle stream, which happened between
//! two readings of the host's clock. It is renewed, since the two clocks drift apart.

use std::time::{Duration, Instant};

use crate::context::Context;
use crate::driver::{Driver, Event};
use crate::{Error, now_ns};

const RENEW_AFTER: Duration = Duration::from_millis(500);
/// The clocks are assumed to drift apart by at most one part in this many.
const DRIFT: u32 = 10_000;
/// How long it spins on an event before it leaves the event to later polls.
const WATCH: Duration = Duration::from_micros(200);
const TRIES: usize = 3;

#[derive(Clone, Copy, Debug)]
struct Anchor {
    event: Event,
    time_ns: i64,
    error: Duration,
    taken: Instant,
}

/// An event that had not happened at `not_yet`. Streams can share a queue in the hardware, so even one on an idle
/// stream may wait behind the job's work.
#[derive(Clone, Copy, Debug)]
struct Attempt {
    event: Event,
    not_yet: Instant,
}

#[derive(Debug, Default)]
pub(crate) struct Clock {
    anchor: Option<Anchor>,
    attempt: Option<Attempt>,
    spare: Option<Event>,
    last_renewal: Option<Instant>,
}

impl Clock {
    /// Takes a new anchor if one is due. The context has to be current.
    pub(crate) fn renew(&mut self, driver: &Driver, context: &Context) -> Result<(), Error> {
        self.check_attempt(driver)?;
        if self.anchor.is_some() && self.last_renewal.is_some_and(|last| last.elapsed() < RENEW_AFTER) {
            return Ok(());
        }
        self.last_renewal = Some(Instant::now());
        for _ in 0..TRIES {
            if self.attempt.is_some() {
                break;
            }
            let stream = context.idle_stream(driver)?;
            let event = self.spare.map_or_else(|| context.new_event(driver), Ok)?;
            self.spare = Some(event);
            let began = Instant::now();
            driver.record(event, stream)?;
            self.attempt = Some(Attempt { event, not_yet: began });
            while !self.check_attempt(driver)? && began.elapsed() < WATCH {}
        }
        Ok(())
    }

    /// Returns whether the attempt is over. It becomes the anchor if its error bound is below the old anchor's.
    pub(crate) fn check_attempt(&mut self, driver: &Driver) -> Result<bool, Error> {
        let Some(Attempt { event, not_yet }) = self.attempt.take() else { return Ok(true) };
        let asked = Instant::now();
        if !driver.has_happened(event)? {
            self.attempt = Some(Attempt { event, not_yet: asked });
            return Ok(false);
        }
        let (seen_ns, taken) = (now_ns(), Instant::now());
        let error = (taken - not_yet) / 2;
        if self.anchor.is_none_or(|old| error <= old.error + (taken - old.taken) / DRIFT) {
            let new = Anchor { event, time_ns: seen_ns - error.as_nanos() as i64, error, taken };
            self.spare = self.anchor.replace(new).map(|old| old.event);
        }
        Ok(true)
    }

    /// When an event happened, on the host's clock. `None` until there is an anchor.
    pub(crate) fn time_ns(&self, driver: &Driver, event: Event) -> Result<Option<i64>, Error> {
        self.anchor.map(|anchor| Ok(anchor.time_ns + driver.elapsed_ns(anchor.event, event)?)).transpose()
    }
}
