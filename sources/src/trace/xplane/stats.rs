//! The few stats that are kept. All others may hold anything, such as source paths, and are never copied.

use foldhash::HashMap;

use super::schema::stat;
use super::wire::{self, Fields, Value};
use crate::number::scaled_bytes;
use crate::trace::parse::size_in_details;

/// XLA's categories are a few words. A longer text would be hashed anew for each event.
const MAX_CATEGORY_BYTES: usize = 64;
/// The same for the texts that hold a number.
const MAX_DETAILS_BYTES: usize = 1024;

/// The names of a plane's stats, by id.
pub(super) type StatNames<'a> = HashMap<i64, &'a [u8]>;

/// Those of an event, of all events of a name, or of a plane.
#[derive(Clone, Copy, Default)]
pub(super) struct Stats<'a> {
    pub(super) correlation: Option<i64>,
    pub(super) bytes: Option<i64>,
    pub(super) step: Option<i64>,
    pub(super) category: Option<&'a [u8]>,
    pub(super) profile_start_ns: Option<i64>,
    pub(super) pid: Option<i64>,
}

impl<'a> Stats<'a> {
    /// With the stats in the field `number` of `message`, which take the place of its own.
    pub(super) fn with(mut self, message: &'a [u8], number: u32, names: &StatNames<'a>) -> Self {
        for stat in wire::repeated(message, number) {
            match names.get(&wire::integer(stat, stat::METADATA_ID)).copied().unwrap_or_default() {
                b"correlation_id" => self.correlation = integer(stat, names).filter(|id| *id != 0),
                b"memcpy_details" | b"memset_details" => self.bytes = text(stat, names).and_then(size_in_details),
                b"step_num" => self.step = integer(stat, names).filter(|step| *step >= 0),
                b"hlo_category" => self.category = text(stat, names).filter(|text| text.len() <= MAX_CATEGORY_BYTES),
                b"profile_start_time" => self.profile_start_ns = integer(stat, names),
                b"process_id" => self.pid = integer(stat, names),
                _ => {}
            }
        }
        self
    }
}

fn text<'a>(stat: &'a [u8], names: &StatNames<'a>) -> Option<&'a [u8]> {
    let text = Fields::of(stat).find_map(|field| match field {
        (stat::STRING, Value::Bytes(text)) => Some(text),
        (stat::REFERENCE, Value::Integer(id)) => names.get(&id).copied(),
        _ => None,
    });
    text.filter(|text| text.len() <= MAX_DETAILS_BYTES)
}

fn integer(stat: &[u8], names: &StatNames<'_>) -> Option<i64> {
    let written = Fields::of(stat).find_map(|field| match field {
        (stat::UINT64 | stat::INT64, Value::Integer(value)) => Some(value),
        _ => None,
    });
    written.or_else(|| scaled_bytes(text(stat, names)?, 0))
}
