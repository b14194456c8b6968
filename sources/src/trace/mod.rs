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
mod links;
mod load;
mod meaning;
mod parse;
mod record;
mod summary;
pub(crate) mod unicode;
mod wanted;
mod xla;

use foldhash::HashMap;
use lagline_core::{Capture, Result};

use self::label::{Label, Lane};
pub(crate) use self::parse::scaled;
use crate::files::format::{Block, EARLIEST_DATE_NS, Format, Input, Survey, Task, numbering};

pub(crate) const FORMAT: Format = Format { name: "a profiler trace", sniff, survey };

/// One file, parsed.
#[derive(Default)]
struct Trace {
    header: header::Header,
    summary: summary::Summary,
    labels: Vec<Label>,
    /// The names of threads, and of processes, which have no `tid`.
    lane_names: HashMap<Lane, String>,
    /// Its records, in the file's order.
    blocks: Vec<Block>,
    devices: xla::Devices,
    is_horovod: bool,
}

impl Trace {
    /// XLA records no rank, and one process drives all the devices of its host.
    fn has_device_ranks(&self) -> bool {
        self.header.rank.is_none() && !self.devices.numbers.is_empty()
    }

    fn for_each(&self, task: &Task, mut visit: impl FnMut(&record::Record) -> Result<()>) -> Result<()> {
        for block in &self.blocks {
            task.check_running()?;
            for record in record::read(&task.shelf.get(block)?) {
                visit(&record)?;
            }
        }
        Ok(())
    }
}

fn sniff(_: &Input, head: &[u8], _: &crate::Files) -> bool {
    let head = unicode::decode_head(head);
    let has_key = |key: &str| {
        let key = format!("\"{key}\"");
        memchr::memmem::find_iter(&head, &key).any(|at| head[at + key.len()..].trim_ascii_start().starts_with(b":"))
    };
    match head.trim_ascii_start() {
        // A long header can push the events out of sight.
        [b'{', ..] => ["traceEvents", "deviceProperties", "distributedInfo"].into_iter().any(has_key),
        [b'[', rest @ ..] => rest.trim_ascii_start().starts_with(b"{") && has_key("ph") && has_key("ts"),
        _ => false,
    }
}

fn survey(input: &Input, task: &Task) -> Result<Survey> {
    let mut trace = load::load(input, task)?;
    (trace.devices, trace.is_horovod) = (xla::Devices::of(&trace), horovod::is_timeline(&trace));
    let xla_host = xla::host_from_name(input.path()).filter(|_| trace.has_device_ranks());
    let (header, summary) = (&mut trace.header, &trace.summary);
    let (named_host, named_pid) = header::origin_from_name(input.path(), summary.pid).unzip();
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
    } else if trace.has_device_ranks() {
        numbering::request(&mut capture, trace.devices.numbers.len() as i64, trace.devices.numbers[0]);
    }
    let has_several_ranks = trace.is_horovod || trace.has_device_ranks();
    Ok(Survey::new(vec![capture], move |input, task, out| {
        if has_several_ranks || task.scan.admits("rank", trace.header.rank) {
            emit::emit(&trace, input, task, out)
        } else {
            Ok(())
        }
    }))
}
