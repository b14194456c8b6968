//! What a trace says about itself, before or after its events. Nothing else of the header is kept.

use std::path::Path;

use foldhash::HashMap;
use serde_json::value::RawValue;

use crate::number::scaled_bytes;

const BASE: &[u8] = b"baseTimeNanoseconds";
pub(super) const DISTRIBUTED: &[u8] = b"distributedInfo";
const HOST: &[u8] = b"host_name";
pub(super) const KEYS: [&[u8]; 3] = [BASE, DISTRIBUTED, HOST];
pub(super) const MAX_DISTRIBUTED_BYTES: usize = 16 << 20;
pub(super) const MAX_HOST_BYTES: usize = 255;

/// An object's members, unparsed: a tree of them would take forty times their text.
type Members<'a> = HashMap<String, &'a RawValue>;

#[derive(Default)]
pub(super) struct Header {
    /// What the events' times count from.
    pub(super) base_ns: Option<i64>,
    pub(super) rank: Option<i64>,
    pub(super) world_size: Option<i64>,
    pub(super) host: Option<String>,
    /// The process groups that this rank is in.
    pub(super) groups: Vec<Group>,
    /// Whether it gives two ranks or two bases, as traces do that were joined into one file.
    pub(super) is_contradictory: bool,
}

pub(super) struct Group {
    pub(super) name: String,
    pub(super) description: Option<String>,
    pub(super) size: Option<i64>,
}

impl Header {
    /// Takes one member of the outermost object. `None` if it matters and cannot be read.
    pub(super) fn read(&mut self, key: &[u8], value: &str) -> Option<()> {
        let mut member = Self::default();
        match key {
            BASE => member.base_ns = Some(scaled_bytes(value.as_bytes(), 0)?),
            HOST => {
                member.host =
                    Some(value.to_owned()).filter(|host| (1..=MAX_HOST_BYTES).contains(&host.len()) && host != "null")
            }
            DISTRIBUTED => {
                let info = serde_json::from_str::<Option<Members<'_>>>(value).ok()?.unwrap_or_default();
                (member.rank, member.world_size) = (count(&info, "rank"), count(&info, "world_size"));
                let groups: Vec<&RawValue> = parsed(&info, "pg_config").unwrap_or_default();
                let groups = groups.iter().filter_map(|group| serde_json::from_str::<Members<'_>>(group.get()).ok());
                let own = groups.filter(|group| has_rank(group, member.rank));
                member.groups = own.filter_map(|group| Group::new(&group)).collect();
            }
            _ => {}
        }
        self.append(member);
        Some(())
    }

    pub(super) fn append(&mut self, later: Self) {
        let differ = |a: Option<i64>, b: Option<i64>| a.zip(b).is_some_and(|(a, b)| a != b);
        self.is_contradictory |=
            later.is_contradictory || differ(self.rank, later.rank) || differ(self.base_ns, later.base_ns);
        self.base_ns = self.base_ns.or(later.base_ns);
        self.rank = self.rank.or(later.rank);
        self.world_size = self.world_size.or(later.world_size);
        self.host = self.host.take().or(later.host);
        if self.groups.is_empty() {
            self.groups = later.groups;
        }
    }

    /// Whether a rank within a group is the global one, whatever the group.
    pub(super) fn has_only_world_groups(&self) -> bool {
        !self.groups.is_empty() && self.groups.iter().all(|group| group.size.is_some() && group.size == self.world_size)
    }

    /// For a file of several ranks, which has the header of one of them.
    pub(super) fn keep_what_all_share(&mut self, highest_rank: Option<i64>) {
        (self.rank, self.host) = (None, None);
        self.world_size = self.world_size.filter(|size| highest_rank < Some(*size));
        // One rank's smaller groups would make it seem to be the only one that has any.
        if !self.has_only_world_groups() {
            self.groups.clear();
        }
    }
}

impl Group {
    fn new(config: &Members<'_>) -> Option<Self> {
        Some(Self {
            name: parsed(config, "pg_name").or_else(|| parsed(config, "pg_name").map(|name: i64| name.to_string()))?,
            description: parsed(config, "pg_desc").filter(|text: &String| !text.is_empty()),
            size: count(config, "pg_size"),
        })
    }
}

fn parsed<'a, T: serde::Deserialize<'a>>(members: &Members<'a>, key: &str) -> Option<T> {
    serde_json::from_str(members.get(key).copied()?.get()).ok()
}

/// A tool that rewrites a trace may turn `1` into `1.0` or `"1"`.
fn count(members: &Members<'_>, key: &str) -> Option<i64> {
    let number: f64 = members.get(key)?.get().trim_matches(['"', ' ']).parse().ok()?;
    (number >= 0.0 && number.fract() == 0.0).then_some(number as i64)
}

/// A rank lists its own groups, so only a complete list without it rules it out. On-demand captures write it as a
/// string.
fn has_rank(group: &Members<'_>, rank: Option<i64>) -> bool {
    let ranks = group.get("ranks").and_then(|list| serde_json::from_str::<Vec<i64>>(list.get().trim_matches('"')).ok());
    ranks.zip(rank).is_none_or(|(ranks, rank)| ranks.is_empty() || ranks.contains(&rank))
}

/// The profiler indents its header and keeps each value on one line. A tool that rewrites the JSON does only one of
/// these.
pub(super) fn is_in_profilers_layout(head: &[u8]) -> bool {
    memchr::memmem::find(head, b"  \"distributedInfo\": {\"").is_some()
}

/// The host and the process in the profiler's own file naming, `HOST_PID.TIMESTAMP.pt.trace.json`.
///
/// Users' names look alike (`worker0_step_12.…`), so the number has to be the `pid` in the trace.
pub(super) fn origin_from_name(path: &Path, pid: Option<i64>) -> Option<(String, i64)> {
    let (stem, _) = path.file_name()?.to_str()?.split_once(".pt.trace.json")?;
    let (worker, timestamp) = stem.rsplit_once('.')?;
    let (host, number) = worker.rsplit_once('_')?;
    let (number, timestamp) = (number.parse().ok()?, timestamp.parse::<u64>().ok()?);
    let is_in_nanoseconds = timestamp >= 10_u64.pow(18);
    (!host.is_empty() && pid.map_or(is_in_nanoseconds, |pid| pid == number)).then(|| (host.into(), number))
}
