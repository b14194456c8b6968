//! What each label of a trace means in the columns of an event.

use foldhash::HashMap;
use lagline_core::events::{Clock, Kind};

use super::Trace;
use super::comm::kind_of_operation;
use super::horovod;
use super::label::{Category, Label};
use super::wanted::{COMM_CALL, Wanted};
use super::xla::Lanes;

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
    /// Horovod's name for the process.
    pub(super) tensor: Option<TextId>,
    /// Which of the trace's ranks it is on, where each device is one.
    pub(super) rank: Option<i64>,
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
            let (kind, clock) = classify(label, lanes, trace, wanted);
            let device = if label.category.is_on_device() { label.lane.pid } else { lanes.device() };
            let is_tensor = trace.is_horovod && label.lane.tid.is_none();
            let meaning = Meaning {
                category: label.category,
                kind,
                clock,
                name: meanings.text(&label.name),
                device: device.filter(|device| *device >= 0),
                stream: if is_tensor { label.lane.pid } else { label.lane.tid },
                tensor: (is_tensor && !lanes.process.is_empty()).then(|| meanings.text(lanes.process)),
                rank: trace.devices.place(device),
                step: wanted.step_number(&label.name),
                pid: label
                    .lane
                    .pid
                    .filter(|_| has_several_pids && label.category == Category::Other && !lanes.is_xla() && !is_tensor),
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

fn classify(label: &Label, lanes: &Lanes<'_>, trace: &Trace, wanted: &Wanted) -> (Option<Kind>, Clock) {
    let name = label.name.as_str();
    let on_host = |kind| (Some(kind), Clock::Host);
    match label.category {
        Category::NoWork => (None, Clock::Host),
        Category::Kernel => (Some(kernel_kind(label, wanted)), Clock::Device),
        Category::Copy => (Some(Kind::Memory), Clock::Device),
        Category::DeviceAnnotation => (Some(Kind::Phase), Clock::Device),
        Category::Other if lanes.device().is_some() => (lanes.kind(label, &trace.devices, wanted), Clock::Device),
        _ if trace.is_horovod && horovod::rank_of(label).is_some() => (None, Clock::Host),
        _ if label.marks_step && lanes.is_xla() && trace.devices.follow_host_steps() && !wanted.has_step_marker => {
            on_host(Kind::Step)
        }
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
