//! Key-value dumps, whose keys read `rank_R_METRIC_step_N(unit)`.

use std::collections::HashMap;

use lagline_core::events::{Event, Kind};
use lagline_core::{NoticeKind, Result};
use xxhash_rust::xxh3::xxh3_64;

use super::{LogReader, Put, Stop};
use crate::log::matcher::Match;
use crate::log::values::{UNGROUPED, rounded, size_unit, time_unit};

const MAX_KEYS: usize = 4_000_000;

#[derive(Default)]
pub(super) struct Dump {
    /// The timestamp that the lines stand under.
    header: Option<String>,
    /// The value of each key under each header, by a hash of the two.
    seen: HashMap<u64, i64, foldhash::fast::RandomState>,
}

impl LogReader {
    pub(super) fn dump_header(&mut self, found: &Match<'_>) -> Result<(), Stop> {
        self.dump.header = found.text("time").filter(|time| time.len() <= 64).map(String::from);
        Ok(())
    }

    pub(super) fn dump_value(&mut self, found: &Match<'_>, put: &mut Put<'_>) -> Result<(), Stop> {
        let (name, unit) = (found.text("name").unwrap_or_default(), found.text("unit").unwrap_or_default());
        let scale = time_unit(unit).or(size_unit(unit)).ok_or("a value whose unit is neither a time nor a size")?;
        self.evidence = usize::MAX;
        let value = rounded(self.number(found, "value", UNGROUPED)?.unwrap_or_default() * scale)?;
        let mut event = Event::new(Kind::Phase, name);
        (event.rank, event.step) = (self.integer(found, "rank")?, self.integer(found, "step")?);
        *(if time_unit(unit).is_some() { &mut event.duration_ns } else { &mut event.bytes }) = Some(value);

        let name_hash = self.notes.name(name)?;
        let key = |header: Option<&str>| {
            xxh3_64(format!("{header:?} {name_hash} {:?} {:?} {unit}", event.rank, event.step).as_bytes())
        };
        let (key, headless) = (key(self.dump.header.as_deref()), key(None));
        // A dump that is cut at its start has lost its first header, so only the value can show a repeat of those keys.
        if key != headless && self.dump.seen.get(&headless) == Some(&value) {
            self.dump.seen.remove(&headless);
            self.dump.seen.entry(key).or_insert(value);
        }
        match self.dump.seen.get(&key) {
            Some(first) if *first == value => self.notes.report(NoticeKind::Skipped, "a key that is printed again"),
            Some(_) => return Err("a key that is printed again under one timestamp, with another value".into()),
            None => {
                self.dump.seen.insert(key, value);
                self.notes.limit(self.dump.seen.len(), MAX_KEYS, "keys")?;
                let attrs = self.dump.header.as_deref().map(|header| ("measured_at", header));
                event.attrs = attrs.as_slice();
                self.put(event, put)?;
            }
        }
        Ok(())
    }
}
