//! PyTorch profiler, JAX, Horovod and other Chrome traces.
//!
//! The rank and the time base may follow the events, and a kernel's launch and step may be anywhere. So the survey
//! [loads](load) a trace into compact [records](record), in the one pass over its JSON, and rows are [made](emit) from
//! those once the job is known.

mod batch;
mod chunks;
pub(crate) mod comm;
mod emit;
mod flaws;
mod header;
mod horovod;
mod join;
mod label;
mod launches;
mod links;
mod load;
mod meaning;
mod operations;
mod overruns;
mod parse;
mod ranks;
mod record;
mod summary;
mod wanted;
mod xla;
pub(crate) mod xplane;

use foldhash::HashMap;
use lagline_core::{Notice, Result};
use lagline_jobs::Capture;
use lagline_jobs::assign::{EARLIEST_DATE_NS, numbering};

use self::label::{Label, Lane};
use self::record::Record;
use crate::format::{Block, FileFormat, Head, Input, Survey, Task};

pub(crate) struct TraceFormat;

impl FileFormat for TraceFormat {
    fn name(&self) -> &str {
        "a profiler trace"
    }

    fn matches(&self, head: &Head<'_>) -> bool {
        let head = head.text.as_bytes();
        let has_key = |key: &str| {
            let key = format!("\"{key}\"");
            memchr::memmem::find_iter(head, &key).any(|at| head[at + key.len()..].trim_ascii_start().starts_with(b":"))
        };
        match head.trim_ascii_start() {
            // A long header can push the events out of sight.
            [b'{', ..] => ["traceEvents", "deviceProperties", "distributedInfo"].into_iter().any(has_key),
            [b'[', rest @ ..] => rest.trim_ascii_start().starts_with(b"{") && has_key("ph") && has_key("ts"),
            _ => false,
        }
    }

    fn survey(&self, input: &Input, task: &Task) -> Result<Survey> {
        survey_of(load::load(input, task, &wanted::Wanted::of_file(input, task))?, input, task)
    }
}

/// One file, parsed.
#[derive(Default)]
struct Trace {
    header: header::Header,
    summary: summary::Summary,
    labels: Vec<Label>,
    /// The names of threads, and of processes, which have no `tid`.
    lane_names: HashMap<Lane, String>,
    /// The text of each `pid` and `tid` that is no number.
    id_texts: HashMap<i64, String>,
    /// Its records, in the file's order.
    blocks: Vec<Block>,
    /// In place of those, if several ranks were merged into it.
    shares: Vec<ranks::Share>,
    /// What is wrong with it.
    notices: Vec<Notice>,
    devices: xla::Devices,
    is_horovod: bool,
    /// Whether the arguments of all kernels were read.
    has_device_args: bool,
}

impl Trace {
    /// XLA records no rank, and one process drives all the devices of its host.
    fn has_device_ranks(&self) -> bool {
        self.header.rank.is_none() && !self.devices.numbers.is_empty()
    }

    fn for_each(&self, task: &Task, visit: impl FnMut(&Record) -> Result<()>) -> Result<()> {
        self.for_each_in(&self.blocks, task, visit)
    }

    fn for_each_in(&self, blocks: &[Block], task: &Task, mut visit: impl FnMut(&Record) -> Result<()>) -> Result<()> {
        let is_zero_a_time = self.summary.is_zero_a_time();
        for block in blocks {
            task.check_running()?;
            for record in record::read(&task.spill.get(block)?) {
                if record.start != 0 || is_zero_a_time {
                    visit(&record)?;
                }
            }
        }
        Ok(())
    }
}

fn survey_of(mut trace: Trace, input: &Input, task: &Task) -> Result<Survey> {
    (trace.devices, trace.is_horovod) = (xla::Devices::of(&trace), horovod::is_timeline(&trace));
    if trace.is_horovod {
        // An operation begins once every rank has come.
        trace.header.world_size = horovod::ranks(&trace).map(|(_, highest)| highest + 1);
    } else {
        trace = ranks::tell_apart(trace, input, task)?;
    }
    trace.notices.drain(..).for_each(|notice| task.context.report(notice));
    let is_merged = !trace.shares.is_empty();
    let xla_host = xla::host_from_name(input.path()).filter(|_| trace.has_device_ranks());
    let (header, summary) = (&mut trace.header, &trace.summary);
    let (named_host, named_pid) = header::origin_from_name(input.path(), summary.pid).filter(|_| !is_merged).unzip();
    header.host = header.host.take().or(named_host).or(xla_host);

    let absolute = |time: i64| time.saturating_add(header.base_ns.unwrap_or(0));
    let mut capture = Capture::default();
    (capture.ranks, capture.world_size) = (header.rank.map(|rank| (rank, rank)), header.world_size);
    (capture.host, capture.pid, capture.steps) = (header.host.clone(), summary.pid.or(named_pid), summary.steps);
    // Times that count from an unknown moment say nothing about which job a trace belongs to.
    capture.time_ns =
        summary.time.map(|(start, end)| (absolute(start), absolute(end))).filter(|time| time.0 >= EARLIEST_DATE_NS);
    if trace.is_horovod {
        capture.ranks = horovod::ranks(&trace);
    } else if is_merged {
        let ranks = || trace.shares.iter().filter_map(|share| share.rank);
        (capture.ranks, capture.pid) = (ranks().min().zip(ranks().max()), None);
    } else if trace.has_device_ranks() {
        numbering::request(&mut capture, trace.devices.numbers.len() as i64, trace.devices.numbers[0]);
    }
    let has_several_ranks = trace.is_horovod || is_merged || trace.has_device_ranks();
    Ok(Survey::new(vec![capture], move |input, task, out| {
        if has_several_ranks || task.scan.admits("rank", trace.header.rank) {
            emit::emit(&trace, input, task, out)
        } else {
            Ok(())
        }
    }))
}
