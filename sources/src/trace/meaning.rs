//! What each label of a trace means in the columns of an event.

use foldhash::HashMap;
use lagline_core::events::{Clock, Kind};

use super::Trace;
use super::comm::kind_of_operation;
use super::label::{Category, Label, Lane};
use super::wanted::{COMM_CALL, Wanted};

/// How XLA's categories of communication begin.
const XLA_COLLECTIVES: [&str; 6] =
    ["all-reduce", "all-gather", "all-to-all", "ragged-all-to-all", "reduce-scatter", "collective-"];

/// A text's place in [`Meanings::texts`].
pub(super) type TextId = u32;

#[derive(Clone, Copy)]
pub(super) struct Meaning {
    pub(super) category: Category,
    /// `None` for what is no work.
    pub(super) kind: Option<Kind>,
    pub(super) clock: Clock,
    pub(super) name: TextId,
    pub(super) device: Option<i64>,
    pub(super) stream: Option<i64>,
    /// The step that its name gives.
    pub(super) step: Option<i64>,
    /// The process, in a trace of several.
    pub(super) pid: Option<i64>,
    /// Whether device work can point to it.
    pub(super) is_call: bool,
    pub(super) group: Option<Group>,
}

/// What a collective was, and among whom.
#[derive(Clone, Copy)]
pub(super) struct Group {
    pub(super) comm: Option<TextId>,
    pub(super) collective: Option<TextId>,
    pub(super) size: Option<i64>,
    /// What the collective's name says it is.
    pub(super) kind: Option<Kind>,
}

#[derive(Default)]
pub(super) struct Meanings<'a> {
    /// By label.
    pub(super) list: Vec<Meaning>,
    pub(super) texts: Vec<&'a str>,
    ids: HashMap<&'a str, TextId>,
}

impl<'a> Meanings<'a> {
    pub(super) fn new(trace: &'a Trace, wanted: &Wanted) -> Self {
        let has_several_pids = trace.summary.other_pids.is_some_and(|(low, high)| low < high);
        let mut meanings = Self::default();
        for label in &trace.labels {
            let lanes = &Lanes::of(label, trace);
            let (kind, clock) = classify(label, lanes, wanted);
            let device = if label.category.is_on_device() { label.lane.pid } else { lanes.xla_device() };
            let meaning = Meaning {
                category: label.category,
                kind,
                clock,
                name: meanings.text(&label.name),
                device: device.filter(|device| *device >= 0),
                stream: label.lane.tid,
                step: wanted.step_number(&label.name),
                pid: label
                    .lane
                    .pid
                    .filter(|_| has_several_pids && label.category == Category::Other && !lanes.is_xla()),
                is_call: label.category == Category::Annotation || label.name.as_bytes() == COMM_CALL,
                group: meanings.group(label, kind),
            };
            meanings.list.push(meaning);
        }
        meanings
    }

    fn group(&mut self, label: &'a Label, kind: Option<Kind>) -> Option<Group> {
        let is_comm = matches!(kind, Some(Kind::Collective | Kind::P2p)) || label.name.as_bytes() == COMM_CALL;
        let collective = label.operation.as_deref().filter(|name| *name != "wait");
        (is_comm && (label.comm.is_some() || collective.is_some())).then(|| Group {
            comm: label.comm.as_deref().map(|comm| self.text(comm)),
            collective: collective.map(|name| self.text(name)),
            size: label.group_size,
            kind: collective.and_then(kind_of_operation),
        })
    }

    fn text(&mut self, text: &'a str) -> TextId {
        *self.ids.entry(text).or_insert_with(|| {
            self.texts.push(text);
            self.texts.len() as TextId - 1
        })
    }
}

/// The names of a label's process and thread.
struct Lanes<'a> {
    process: &'a str,
    thread: &'a str,
}

impl<'a> Lanes<'a> {
    fn of(label: &Label, trace: &'a Trace) -> Self {
        let name = |lane: Lane| trace.lane_names.get(&lane).map_or("", String::as_str);
        Self { process: name(Lane { tid: None, ..label.lane }), thread: name(label.lane) }
    }

    fn is_xla(&self) -> bool {
        self.process.contains("/host:") || self.xla_device().is_some()
    }

    /// The 1 of `/device:TPU:1`.
    fn xla_device(&self) -> Option<i64> {
        let (_, number) = self.process.split_once("/device:")?.1.split_once(':')?;
        number.split(|character: char| !character.is_ascii_digit()).next()?.parse().ok()
    }
}

fn classify(label: &Label, lanes: &Lanes<'_>, wanted: &Wanted) -> (Option<Kind>, Clock) {
    let name = label.name.as_str();
    let on_host = |kind| (Some(kind), Clock::Host);
    match label.category {
        Category::NoWork => (None, Clock::Host),
        Category::Kernel => (Some(kernel_kind(label, wanted)), Clock::Device),
        Category::Copy => (Some(Kind::Memory), Clock::Device),
        Category::DeviceAnnotation => (Some(Kind::Phase), Clock::Device),
        Category::Other if lanes.xla_device().is_some() => (xla_kind(label, lanes.thread, wanted), Clock::Device),
        _ if wanted.is_step(name) => on_host(Kind::Step),
        _ if name.starts_with("gloo:") => {
            on_host(kind_of_operation(&name["gloo:".len()..]).unwrap_or(Kind::Collective))
        }
        _ if name.starts_with("nccl:") => on_host(Kind::Host),
        Category::Operator | Category::Launch => on_host(Kind::Host),
        Category::Other if lanes.is_xla() => on_host(Kind::Host),
        Category::Annotation | Category::Other => on_host(Kind::Phase),
    }
}

fn kernel_kind(label: &Label, wanted: &Wanted) -> Kind {
    match wanted.comm_kernels.kind(&label.name) {
        Kind::Kernel => Kind::Kernel,
        by_name => label.operation.as_deref().and_then(kind_of_operation).unwrap_or(by_name),
    }
}

/// The other threads of a device cover the same time again.
fn xla_kind(label: &Label, thread: &str, wanted: &Wanted) -> Option<Kind> {
    let category = label.operation.as_deref().unwrap_or_default();
    Some(match thread {
        "_counters_" => return None,
        "XLA Ops" if XLA_COLLECTIVES.iter().any(|prefix| category.starts_with(prefix)) => Kind::Collective,
        "XLA Ops" if matches!(category, "send" | "recv" | "send-done" | "recv-done") => Kind::P2p,
        "XLA Ops" => Kind::Kernel,
        _ if !thread.starts_with("Stream #") => Kind::Phase,
        _ if label.name.starts_with("Memcpy") || label.name.starts_with("Memset") => Kind::Memory,
        _ => kernel_kind(label, wanted),
    })
}
