//! What each label of a trace means in the columns of an event.

use foldhash::HashMap;
use lagline_core::events::{Clock, Kind};

use super::Trace;
use super::comm::{Call, kind_of_operation, kind_of_span, operation_in};
use super::horovod;
use super::label::{Category, Label};
use super::wanted::Wanted;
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
    /// Set if it issues communication, or repeats such a call on the device.
    pub(super) call: Option<Call>,
    pub(super) group: Group,
}

impl Meaning {
    pub(super) fn is_comm(&self) -> bool {
        matches!(self.kind, Some(Kind::Collective | Kind::P2p))
    }
}

/// What a collective was, and among whom.
#[derive(Clone, Copy, Default)]
pub(super) struct Group {
    pub(super) comm: Option<TextId>,
    pub(super) collective: Option<TextId>,
    pub(super) size: Option<i64>,
    /// What the collective's name says it is.
    pub(super) kind: Option<Kind>,
    /// The other rank, in a listed group of two.
    pub(super) peer: Option<i64>,
}

impl Group {
    /// With what it lacks taken from `other`.
    pub(super) fn or(self, other: Self) -> Self {
        let is_less_clear = self.kind.is_none() && (other.kind.is_some() || self.collective.is_none());
        let named = if is_less_clear { other } else { self };
        Self { comm: self.comm.or(other.comm), size: self.size.or(other.size), peer: self.peer, ..named }
    }

    /// What both agree on.
    pub(super) fn shared_with(self, other: Self) -> Self {
        Self {
            comm: agreed(self.comm, other.comm),
            collective: agreed(self.collective, other.collective),
            size: agreed(self.size, other.size),
            kind: agreed(self.kind, other.kind),
            peer: agreed(self.peer, other.peer),
        }
    }
}

#[derive(Default)]
pub(super) struct Meanings<'a> {
    /// By label.
    pub(super) list: Vec<Meaning>,
    pub(super) texts: Vec<&'a str>,
    /// The name of a batch that has both.
    pub(super) sends_and_receives: TextId,
    ids: HashMap<&'a str, TextId>,
}

impl<'a> Meanings<'a> {
    pub(super) fn new(trace: &'a Trace, wanted: &Wanted) -> Self {
        let has_several_pids = trace.summary.other_pids.is_some_and(|(low, high)| low < high);
        let mut meanings = Self::default();
        meanings.sends_and_receives = meanings.text("batch_isend_irecv");
        // A merger may have changed the pids, and only kernels and copies name their device.
        let mut devices = HashMap::default();
        for label in trace.labels.iter().filter(|label| label.category.is_on_device() && label.device.is_some()) {
            devices.entry(label.lane.pid).and_modify(|one| *one = agreed(*one, label.device)).or_insert(label.device);
        }
        for label in &trace.labels {
            let lanes = &Lanes::of(label, trace);
            let (kind, clock) = classify(label, lanes, trace, wanted);
            let device = if label.category.is_on_device() {
                label.device.or_else(|| *devices.get(&label.lane.pid)?).or(label.lane.pid)
            } else {
                lanes.device()
            };
            let call = Call::of(label.name.as_bytes()).filter(|_| matches!(kind, Some(Kind::Host | Kind::Phase)));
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
                is_call: label.category == Category::Annotation || (call.is_some() && clock == Clock::Host),
                call,
                group: if call.is_some() || matches!(kind, Some(Kind::Collective | Kind::P2p)) {
                    meanings.group(label)
                } else {
                    Group::default()
                },
            };
            meanings.list.push(meaning);
        }
        meanings
    }

    fn group(&mut self, label: &'a Label) -> Group {
        let collective =
            label.operation.as_deref().or_else(|| operation_in(&label.name)).filter(|name| *name != "wait");
        let members: Option<Vec<i64>> = label.comm.as_deref().and_then(|comm| serde_json::from_str(comm).ok());
        Group {
            comm: label.comm.as_deref().map(|comm| self.text(comm)),
            collective: collective.map(|name| self.text(name)),
            size: label.group_size.or(members.as_ref().map(|members| members.len() as i64)),
            kind: collective.and_then(kind_of_operation),
            peer: match (members.as_deref(), label.rank) {
                (Some(&[one, other]), Some(own)) => Some(if one == own { other } else { one }),
                _ => None,
            },
        }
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
        Category::Other if label.comm.is_some() => on_host(kind_of_span(name).unwrap_or(Kind::Phase)),
        Category::Annotation | Category::Other => on_host(Kind::Phase),
    }
}

fn kernel_kind(label: &Label, wanted: &Wanted) -> Kind {
    match wanted.comm_kernels.kind(&label.name) {
        Kind::Kernel => Kind::Kernel,
        by_name => label.operation.as_deref().and_then(kind_of_operation).unwrap_or(by_name),
    }
}

/// The value, if both have the same.
pub(super) fn agreed<T: PartialEq>(one: Option<T>, other: Option<T>) -> Option<T> {
    if one == other { one } else { None }
}
