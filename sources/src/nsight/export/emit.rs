//! From the records of an export to rows.

use foldhash::HashMap;
use lagline_core::events::{Clock, Event, Kind};
use lagline_core::{Notice, NoticeKind, Result};

use super::Export;
use super::record::{Activity, Record};
use super::steps::Steps;
use crate::format::{Emitter, Input, Task};
use crate::trace::comm::{CommKernels, kind_of_operation};

/// How PyTorch's range around a collective's launch begins.
const COMM_RANGE: &str = "nccl:";
/// No real one is longer, and each row has its own copy.
const MAX_OPERATION_BYTES: usize = 256;

pub(super) fn emit(export: &Export, mut steps: Steps, input: &Input, task: &Task, out: &mut Emitter<'_>) -> Result<()> {
    let report = |kind, reason: &str| task.context.report(Notice::new(kind, reason).in_file(input.path()));
    if let Some(marker) = task.options.step_marker.as_ref().filter(|_| steps.is_empty()) {
        report(NoticeKind::Dropped, &format!("the steps, as no NVTX range is named `{marker}`"));
    }
    if steps.number(&mut out.next_step) {
        report(NoticeKind::Repaired, "step numbers that fall or repeat; they were counted on from the step before");
    }
    let (first_rank, world_size) = out.numbers_of(0);
    if first_rank > 0 && export.origin.rank.is_none_or(|(rank, _)| rank != first_rank || export.ranks.count() > 1) {
        let reason = "Nsight Systems exports that do not record their ranks were numbered by host, GPU and process";
        task.context.report(Notice::new(NoticeKind::Repaired, reason));
    }
    let (links, comm_kernels) = (Links::new(export, task)?, CommKernels::new(&task.options));
    let kernel_kinds: Vec<Kind> = export.names.texts.iter().map(|name| comm_kernels.kind(name)).collect();
    let absolute = |time: i64| time.saturating_add(export.origin.base_ns.unwrap_or(0));
    export.for_each(task, |record| {
        let (name, is_on_device) = (export.names.get(record.name), record.activity.is_on_device());
        let launch = links.launch_of(record).filter(|_| is_on_device);
        let marked = steps.marked_by(record).filter(|_| !is_on_device);
        let kind = match record.activity {
            Activity::Kernel => kernel_kinds[export.names.place(record.name)],
            Activity::Graph => Kind::Kernel,
            Activity::Copy | Activity::Fill => Kind::Memory,
            _ if marked.is_some() => Kind::Step,
            Activity::Range if !is_operator(name) => Kind::Phase,
            Activity::Call | Activity::Range => Kind::Host,
        };
        let operation = launch.filter(|_| matches!(kind, Kind::Collective | Kind::P2p));
        let operation = operation.and_then(|launch| links.operation_at(record.pid, launch));
        let attrs = operation.map(|(_, operation)| ("collective", operation));
        let mut event = Event::new(operation.map_or(kind, |(kind, _)| kind), name);
        let clock = if is_on_device { Clock::Device } else { Clock::Host };
        if !task.scan.admits("kind", event.kind.as_str()) || !task.scan.admits("clock", clock.as_str()) {
            return Ok(());
        }
        (event.world_size, event.host, event.clock) = (world_size, export.origin.host.as_deref(), Some(clock));
        (event.device, event.stream, event.bytes) = (record.device, record.stream, record.bytes);
        (event.start_ns, event.duration_ns) = (Some(absolute(record.start)), Some(record.end - record.start));
        (event.launch_ns, event.attrs) = (launch.map(|launch| absolute(launch.start)), attrs.as_slice());
        event.step = marked.or_else(|| steps.at(record.pid, launch.map_or(record.start, |launch| launch.start)));
        let rank = export.ranks.of(record.pid, record.device.or_else(|| links.device_of(record)));
        // A process that drives several GPUs takes its steps on each.
        let others = export.ranks.of_process(record.pid).take_while(|_| marked.is_some()).map(Some);
        for rank in [rank].into_iter().chain(others.filter(|other| *other != rank)) {
            event.rank = rank.map(|rank| first_rank.saturating_add(rank));
            out.push(&event)?;
        }
        Ok(())
    })
}

/// Whether a range is a call of a library, such as `aten::mm` or `ncclAllReduce`, and not a user's own.
fn is_operator(name: &str) -> bool {
    let is_namespace = |text: &str| text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
    ["nccl", "cublas", "cudnn", "record_param_comms"].iter().any(|library| name.starts_with(library))
        || name.split_once("::").is_some_and(|(namespace, _)| is_namespace(namespace))
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Launch {
    /// The process and the correlation, which counts in each process.
    key: (i64, i64),
    start: i64,
    thread: i64,
}

/// What an event takes from others in its export.
#[derive(Default)]
struct Links<'a> {
    launches: Vec<Launch>,
    /// The process, thread and start of each range that names a collective; its end; and that name.
    operations: Vec<((i64, i64, i64), i64, &'a str)>,
    /// By process and thread, the one device that it launches on.
    devices: HashMap<(i64, i64), Option<i64>>,
}

impl<'a> Links<'a> {
    fn new(export: &'a Export, task: &Task) -> Result<Self> {
        let mut links = Self::default();
        export.for_each(task, |&Record { activity, name, pid, start, end, stream, correlation, .. }| {
            let thread = stream.unwrap_or(0);
            if activity == Activity::Call {
                links.launches.extend(correlation.map(|id| Launch { key: (pid, id), start, thread }));
            } else if activity == Activity::Range {
                let operation = export.names.get(name).strip_prefix(COMM_RANGE);
                links.operations.extend(operation.map(|operation| ((pid, thread, start), end, operation)));
            }
            Ok(())
        })?;
        links.launches.sort_unstable();
        links.operations.sort_unstable();
        export.for_each(task, |record| {
            if let Some(launch) = links.launch_of(record).filter(|_| record.activity == Activity::Kernel) {
                let device = links.devices.entry((record.pid, launch.thread)).or_insert(record.device);
                device.take_if(|device| Some(*device) != record.device);
            }
            Ok(())
        })?;
        Ok(links)
    }

    fn launch_of(&self, record: &Record) -> Option<Launch> {
        let key = (record.pid, record.correlation?);
        let launch = self.launches.get(self.launches.partition_point(|launch| launch.key < key))?;
        (launch.key == key).then_some(*launch)
    }

    fn device_of(&self, record: &Record) -> Option<i64> {
        *self.devices.get(&(record.pid, record.stream?))?
    }

    /// What PyTorch says that a launch was for: an all-to-all runs in the kernel of sends and receives.
    fn operation_at(&self, pid: i64, launch: Launch) -> Option<(Kind, &'a str)> {
        let after = self.operations.partition_point(|range| range.0 <= (pid, launch.thread, launch.start));
        let ((own_pid, thread, _), end, name) = self.operations[after.checked_sub(1)?];
        let is_inside = (own_pid, thread) == (pid, launch.thread) && launch.start <= end;
        Some((
            kind_of_operation(name).filter(|_| is_inside)?,
            name.split(' ').next().filter(|name| name.len() <= MAX_OPERATION_BYTES)?,
        ))
    }
}
