//! One recorded operation.

use super::tree::Value;

/// Names are a few dozen bytes. A longer one could be shared by every entry, and copied to each.
const MAX_NAME_BYTES: usize = 1024;
/// A frame in a file under one of these is not the user's own code.
const LIBRARIES: [&str; 3] = ["/torch/", "/lib/python", "<frozen "];

pub(super) struct Entry<'a> {
    pub(super) name: &'a str,
    /// The group's name and description, which are the same on all ranks; and its number, which is not.
    pub(super) comm: &'a str,
    pub(super) description: Option<&'a str>,
    pub(super) pg_id: Option<i64>,
    pub(super) is_p2p: bool,
    /// How many collectives, batches of sends and receives, and single operations the group had come to.
    pub(super) collectives: i64,
    pub(super) p2ps: i64,
    pub(super) operations: i64,
    /// Null once it has finished.
    pub(super) state: Option<&'a str>,
    pub(super) is_retired: bool,
    pub(super) created_ns: Option<i64>,
    pub(super) seen_started_ns: Option<i64>,
    pub(super) seen_completed_ns: Option<i64>,
    pub(super) duration_ns: Option<i64>,
    pub(super) timeout_ms: Option<i64>,
    pub(super) dtype: Option<&'a str>,
    pub(super) bytes: Option<i64>,
    /// The innermost frame of the user's code: file, line and function.
    pub(super) frame: Option<(&'a str, i64, &'a str)>,
}

pub(super) fn short_text(value: Value<'_>) -> Option<&str> {
    value.text().filter(|text| text.len() <= MAX_NAME_BYTES)
}

impl<'a> Entry<'a> {
    pub(super) fn new(entry: Value<'a>) -> Option<Self> {
        let [name, group, pg_id, is_p2p, state, retired, timeout, duration, frames] = entry.fields([
            "profiling_name",
            "process_group",
            "pg_id",
            "is_p2p",
            "state",
            "retired",
            "timeout_ms",
            "duration_ms",
            "frames",
        ]);
        let [collectives, old_seq, p2ps, operations, created, started, completed] = entry.fields([
            "collective_seq_id",
            "seq_id",
            "p2p_seq_id",
            "op_id",
            "time_created_ns",
            "time_discovered_started_ns",
            "time_discovered_completed_ns",
        ]);
        let [input_sizes, input_dtypes, output_sizes, output_dtypes] =
            entry.fields(["input_sizes", "input_dtypes", "output_sizes", "output_dtypes"]);
        let has_inputs = input_sizes.items().next().is_some();
        let (sizes, dtypes) = if has_inputs { (input_sizes, input_dtypes) } else { (output_sizes, output_dtypes) };

        let name = short_text(name)?;
        let mut group_parts = group.items().map(short_text);
        let time = |value: Value<'_>| value.integer().filter(|ns| *ns > 0);
        let collectives = collectives.integer().or(old_seq.integer())?;
        Some(Self {
            name,
            comm: group_parts.next().flatten().or(short_text(group))?,
            description: group_parts.next().flatten(),
            pg_id: pg_id.integer(),
            is_p2p: is_p2p.integer().map_or(name.contains(":send") || name.contains(":recv"), |flag| flag != 0),
            collectives,
            p2ps: p2ps.integer().unwrap_or(0),
            operations: operations.integer().unwrap_or(0),
            state: Some(short_text(state)?).filter(|state| *state != "completed"),
            is_retired: retired.integer().is_some_and(|flag| flag != 0),
            created_ns: time(created),
            seen_started_ns: time(started),
            seen_completed_ns: time(completed),
            duration_ns: duration.float().filter(|ms| (0.0..1e12).contains(ms)).map(|ms| (ms * 1e6).round() as i64),
            timeout_ms: timeout.integer(),
            dtype: dtypes.items().next().and_then(short_text),
            bytes: bytes(sizes, dtypes),
            frame: frames.items().find_map(user_frame),
        })
    }

    /// Old dumps have one count for both kinds.
    pub(super) fn seq(&self) -> i64 {
        if self.is_p2p && self.p2ps > 0 { self.p2ps } else { self.collectives }
    }

    /// The other end's position in the group, from `nccl:send 0->1` or `nccl:recv 0<-1`.
    pub(super) fn peer_position(&self) -> Option<usize> {
        let (_, peer) = self.name.split_once("->").or(self.name.split_once("<-"))?;
        peer.trim().parse().ok()
    }
}

fn user_frame(frame: Value<'_>) -> Option<(&str, i64, &str)> {
    let [file, line, function] = frame.fields(["filename", "line", "name"]);
    let is_own = |file: &&str| file.ends_with(".py") && !LIBRARIES.iter().any(|library| file.contains(library));
    Some((short_text(file).filter(is_own)?, line.integer()?, short_text(function)?))
}

fn bytes(sizes: Value<'_>, dtypes: Value<'_>) -> Option<i64> {
    let mut dtypes = dtypes.items();
    sizes.items().try_fold(0_i64, |total, shape| {
        let width = width(dtypes.next()?.text()?)?;
        let size = |bytes: i64, length: Value<'_>| bytes.checked_mul(length.integer().filter(|length| *length >= 0)?);
        total.checked_add(shape.items().try_fold(width, size)?)
    })
}

fn width(dtype: &str) -> Option<i64> {
    match dtype {
        "Byte" | "Char" | "Bool" | "QInt8" | "QUInt8" => Some(1),
        _ if dtype.starts_with("Float8") || dtype.starts_with("Float4") => Some(1),
        "Half" | "BFloat16" | "Short" | "UInt16" => Some(2),
        "Float" | "Int" | "UInt32" | "QInt32" | "ComplexHalf" => Some(4),
        "Double" | "Long" | "UInt64" | "ComplexFloat" => Some(8),
        "ComplexDouble" => Some(16),
        _ => None,
    }
}
