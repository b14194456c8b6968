//! One line, as the plugin writes it. Sends and receives have the keys of collectives, with `p2p` for `coll`.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;

use lagline_jobs::assign::numbering::MAX_RANKS;

#[derive(Deserialize)]
pub(super) struct Line<'a> {
    #[serde(borrow)]
    pub(super) header: Header<'a>,
    #[serde(borrow, default)]
    pub(super) metadata: Metadata<'a>,
    #[serde(borrow)]
    pub(super) coll_perf: Option<Operation<'a>>,
    #[serde(borrow)]
    pub(super) p2p_perf: Option<Operation<'a>>,
    pub(super) dump_stats: Option<DumpStats>,
}

#[derive(Deserialize)]
pub(super) struct Header<'a> {
    #[serde(borrow)]
    pub(super) id: Cow<'a, str>,
    pub(super) comm_name: Option<String>,
    pub(super) rank: i64,
    pub(super) n_ranks: i64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Metadata<'a> {
    #[serde(borrow)]
    pub(super) hostname: Cow<'a, str>,
    pub(super) pid: Option<i64>,
    /// When the line was written, which may be long after its operation.
    pub(super) dump_timestamp_us: Option<i64>,
}

#[derive(Deserialize)]
pub(super) struct Operation<'a> {
    #[serde(borrow, rename = "coll", alias = "p2p")]
    pub(super) name: Cow<'a, str>,
    #[serde(rename = "coll_sn", alias = "p2p_sn")]
    pub(super) seq: Option<i64>,
    #[serde(rename = "coll_msg_size_bytes", alias = "p2p_msg_size_bytes")]
    pub(super) bytes: Option<i64>,
    #[serde(borrow, rename = "coll_exec_time_us", alias = "p2p_exec_time_us")]
    time_us: &'a RawValue,
    #[serde(borrow, default, rename = "coll_timing_source", alias = "p2p_timing_source")]
    pub(super) timing_source: Cow<'a, str>,
    pub(super) p2p_peer: Option<i64>,
    event_trace_ts: Option<Times>,
}

/// Microseconds on the host's clock; 0 for what did not happen.
#[derive(Deserialize)]
struct Times {
    #[serde(default, alias = "p2p_start_ts")]
    coll_start_ts: i64,
    #[serde(default)]
    kernel_events: Vec<Channel>,
}

#[derive(Deserialize)]
struct Channel {
    #[serde(default)]
    kernel_start_ts: i64,
}

/// What the plugin's buffers had no room for.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct DumpStats {
    pub(super) coll_dropped_since_last_dump: u32,
    pub(super) p2p_dropped_since_last_dump: u32,
}

impl<'a> Line<'a> {
    /// A byte-order mark or a launcher's prefix may come first.
    pub(super) fn parse(text: &'a [u8]) -> Option<Self> {
        let line: Self = serde_json::from_slice(&text[memchr::memchr(b'{', text)?..]).ok()?;
        ((0..line.header.n_ranks).contains(&line.header.rank) && line.header.n_ranks <= MAX_RANKS).then_some(line)
    }

    pub(super) fn has_content(&self) -> bool {
        self.coll_perf.is_some() || self.p2p_perf.is_some() || self.dump_stats.is_some()
    }
}

impl Operation<'_> {
    pub(super) fn duration_ns(&self) -> Option<i64> {
        crate::number::scaled_bytes(self.time_us.get().as_bytes(), 3).filter(|duration| *duration >= 0)
    }

    /// When it was enqueued, and when what was timed began. Only the verbose form tells.
    pub(super) fn launch_and_start_ns(&self) -> (Option<i64>, Option<i64>) {
        let Some(times) = &self.event_trace_ts else { return (None, None) };
        let nanoseconds = |time: i64| time.checked_mul(1000).filter(|time| *time > 0);
        let launch = nanoseconds(times.coll_start_ts);
        let kernel = times.kernel_events.iter().filter_map(|channel| nanoseconds(channel.kernel_start_ts)).min();
        (launch, kernel.filter(|_| self.timing_source != "collective_cpu").or(launch))
    }
}
