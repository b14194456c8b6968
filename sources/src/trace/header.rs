//! What a trace says about itself, before or after its events. Nothing else of the header is kept.

use std::path::Path;

use serde_json::Value;

use super::parse::scaled;

const BASE: &[u8] = b"baseTimeNanoseconds";
const DISTRIBUTED: &[u8] = b"distributedInfo";
const HOST: &[u8] = b"host_name";
pub(super) const KEYS: [&[u8]; 3] = [BASE, DISTRIBUTED, HOST];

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
            BASE => member.base_ns = Some(scaled(value.as_bytes(), 0)?),
            HOST => member.host = Some(value.to_owned()).filter(|host| !host.is_empty() && host != "null"),
            DISTRIBUTED => {
                let info: Value = serde_json::from_str(value).ok()?;
                (member.rank, member.world_size) = (count(&info["rank"]), count(&info["world_size"]));
                let groups = info["pg_config"].as_array().into_iter().flatten();
                member.groups = groups.filter(|group| has_rank(group, member.rank)).filter_map(Group::new).collect();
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
}

impl Group {
    fn new(config: &Value) -> Option<Self> {
        let name = &config["pg_name"];
        Some(Self {
            name: name.as_str().map(String::from).or_else(|| name.as_i64().map(|name| name.to_string()))?,
            description: config["pg_desc"].as_str().filter(|text| !text.is_empty()).map(String::from),
            size: count(&config["pg_size"]),
        })
    }
}

/// A tool that rewrites a trace may turn `1` into `1.0` or `"1"`.
fn count(value: &Value) -> Option<i64> {
    let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok())?;
    (number >= 0.0 && number.fract() == 0.0).then_some(number as i64)
}

/// A rank lists its own groups, so only a whole list of others says no. On-demand captures write it as a string.
fn has_rank(group: &Value, rank: Option<i64>) -> bool {
    let ranks = match &group["ranks"] {
        Value::String(list) => serde_json::from_str::<Vec<i64>>(list),
        list => serde_json::from_value(list.clone()),
    };
    ranks.ok().zip(rank).is_none_or(|(ranks, rank)| ranks.is_empty() || ranks.contains(&rank))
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
