//! Lines whose groups describe any event, as those of a user's pattern do.

use std::hash::BuildHasher;

use lagline_core::Result;
use lagline_core::events::{Event, Kind};

use super::{LogReader, Put, Stop};
use crate::log::grammar::{Grade, StepTime};
use crate::log::matcher::Match;
use crate::log::runs::Observation;

impl LogReader {
    pub(super) fn custom(&mut self, found: &Match<'_>, put: &mut Put<'_>) -> Result<(), Stop> {
        self.evidence = usize::MAX;
        let name = found.text("name");
        let kind = match found.text("kind") {
            Some(kind) => Kind::parse(&kind.to_lowercase()).ok_or("a `kind` that is none of the kinds of events")?,
            None if name.is_some_and(|name| !name.eq_ignore_ascii_case("step")) => Kind::Phase,
            None => Kind::Step,
        };
        let mut event = Event::new(kind, name.unwrap_or(kind.as_str()));
        (event.rank, event.host) = (self.integer(found, "rank")?, found.text("host"));
        (event.device, event.stage) = (self.integer(found, "device")?, self.integer(found, "stage")?);
        (event.microbatch, event.bytes) = (self.integer(found, "microbatch")?, self.integer(found, "bytes")?);
        self.stated_world_size = self.integer(found, "world_size")?.or(self.stated_world_size);
        event.host.into_iter().chain([event.name]).try_for_each(|name| self.notes.name(name).map(drop))?;

        let mut seen = Observation { is_custom: true, ..self.observation(found, None)? };
        let who = (event.rank, event.host, event.device, event.stage);
        seen.is_separate = kind != Kind::Step || name.is_some() || who != (None, None, None, None);
        if seen.is_separate {
            let writer = Some(seen.writer).filter(|_| event.rank.is_none() && kind != Kind::Step);
            seen.writer = foldhash::quality::FixedState::default().hash_one((who, kind, event.name, writer));
        }
        if kind == Kind::Step && (seen.value.is_some() || found.has("time")) {
            let measure = if seen.value.is_some() { StepTime::Single } else { StepTime::Timestamps };
            return self.step(seen, (measure, Grade::Full), event, &[], put);
        }
        let duration_ns = seen.value.ok_or("a line whose duration is empty")?;
        event.step = if seen.step.is_some() { Some(self.place(&seen, put)?.end.step) } else { self.timers.step };
        (event.duration_ns, event.start_ns) = (Some(duration_ns), seen.end_ns().map(|end| end - duration_ns));
        Ok(self.put(event, put)?)
    }
}
