//! What an export says of itself before its events.

use lagline_core::{Error, Result};
use lagline_jobs::Capture;
use serde::Deserialize;

use super::records::{Next, Records};
use crate::format::Input;

const VERSION: u64 = 1;

#[derive(Deserialize)]
struct Versioned {
    version: u64,
}

#[derive(Deserialize)]
pub(super) struct Header {
    job: String,
    pub(super) world_size: Option<i64>,
    /// The moment that `ts` counts from.
    #[serde(deserialize_with = "quoted")]
    pub(super) base_ns: i64,
    #[serde(deserialize_with = "quoted")]
    end_ns: i64,
    steps: Option<(i64, i64)>,
    /// By `pid`.
    ranks: Vec<Process>,
}

#[derive(Deserialize)]
pub(super) struct Process {
    pid: u64,
    pub(super) rank: Option<i64>,
    pub(super) host: Option<String>,
}

impl Header {
    pub(super) fn read(records: &mut Records<'_>, input: &Input) -> Result<Self> {
        let Next::Record(text) = records.next()? else {
            return Err(Error::input(input.path(), "is an export that is cut short within its header"));
        };
        let damaged = |error| Error::input(input.path(), format!("is an export with a damaged header: {error}"));
        let Versioned { version } = serde_json::from_slice(text).map_err(damaged)?;
        if version > VERSION {
            let cause =
                format!("is an export of version {version}, and this lagline reads up to {VERSION}; upgrade it");
            return Err(Error::input(input.path(), cause));
        }
        let mut header: Self = serde_json::from_slice(text).map_err(damaged)?;
        header.ranks.sort_by_key(|process| process.pid);
        Ok(header)
    }

    pub(super) fn process(&self, pid: u64) -> Option<&Process> {
        self.ranks.binary_search_by_key(&pid, |process| process.pid).ok().map(|place| &self.ranks[place])
    }

    pub(super) fn capture(&self) -> Capture {
        let ranks = self.ranks.iter().filter_map(|process| process.rank);
        let mut capture = Capture::default();
        capture.job.clone_from(&self.job);
        (capture.ranks, capture.world_size) = (ranks.clone().min().zip(ranks.max()), self.world_size);
        (capture.time_ns, capture.steps) = (Some((self.base_ns, self.end_ns)), self.steps);
        capture
    }
}

fn quoted<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<i64, D::Error> {
    String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
}
