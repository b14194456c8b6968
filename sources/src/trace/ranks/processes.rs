//! What each process of a trace does, and which rank it says it is.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;
use lagline_core::Result;
use lagline_jobs::widen;

use crate::format::Task;
use crate::rank_name::rank_in;
use crate::trace::Trace;
use crate::trace::comm::Call;
use crate::trace::label::{Category, Label, Lane};
use crate::trace::record::Field;
use crate::trace::wanted::Wanted;

/// In another producer's span, one of these shows that its process trains.
const TRAINING_WORDS: [&str; 7] = ["forward", "backward", "fwd", "bwd", "optimizer", "allreduce", "all_reduce"];

/// How sure it is that a process trains, and is no loader's worker or other helper. The least sure comes first.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    #[default]
    Idle,
    Device,
    /// Another producer's process.
    Other,
    OtherTrainer,
    /// PyTorch's.
    Host,
    Launcher,
    /// It has steps, or communicates.
    Trainer,
}

#[derive(Default)]
pub(super) struct Process<'a> {
    pub(super) role: Role,
    /// The text of its `pid`, if that is no number.
    pub(super) id: &'a str,
    pub(super) name: &'a str,
    pub(super) span_names: HashSet<&'a str>,
    /// The ranks that its spans give, by an argument or by their thread's name.
    pub(super) span_ranks: BTreeSet<i64>,
    /// How many more of its labels give a rank than do not.
    coverage: i64,
    pub(super) time: Option<(i64, i64)>,
    /// The first device whose work follows its events in the file.
    pub(super) device: Option<i64>,
}

impl Process<'_> {
    pub(super) fn named_rank(&self) -> Option<i64> {
        rank_in(self.id).or_else(|| rank_in(self.name))
    }

    /// Its one rank, if it has just one.
    pub(super) fn rank(&self) -> Option<i64> {
        self.named_rank().or(self.span_ranks.first().copied().filter(|_| self.span_ranks.len() == 1))
    }
}

pub(super) struct Processes<'a> {
    pub(super) by_pid: BTreeMap<Option<i64>, Process<'a>>,
    /// By label, the rank that its spans give.
    pub(super) span_ranks: Vec<Option<i64>>,
}

impl<'a> Processes<'a> {
    /// All that the labels tell.
    pub(super) fn new(trace: &'a Trace, wanted: &Wanted) -> Self {
        let name = |lane: Lane| trace.lane_names.get(&lane).map_or("", String::as_str);
        let text = |id: Option<i64>| id.and_then(|id| trace.id_texts.get(&id)).map_or("", String::as_str);
        let (mut by_pid, mut span_ranks) = (BTreeMap::<_, Process<'_>>::new(), Vec::new());
        for label in &trace.labels {
            let Lane { pid, tid } = label.lane;
            let of_thread = || rank_in(text(tid)).or_else(|| tid.and_then(|_| rank_in(name(label.lane))));
            let rank = label.rank.or_else(of_thread);
            span_ranks.push(rank);
            let process = by_pid.entry(pid).or_default();
            (process.id, process.name) = (text(pid), name(Lane { pid, tid: None }));
            process.role = process.role.max(role(label, wanted));
            process.span_ranks.extend(rank);
            // An end has no name, and the arguments of PyTorch's other events are not always read.
            let is_telling = !label.name.is_empty() && matches!(label.category, Category::Other | Category::Annotation);
            process.coverage += if rank.is_some() { 1 } else { -i64::from(is_telling) };
            if is_telling {
                process.span_names.insert(&label.name);
            }
        }
        // An argument that few spans have is about something else, such as a peer or the root of a broadcast.
        by_pid.values_mut().filter(|process| process.coverage < 0).for_each(|process| process.span_ranks.clear());
        Self { by_pid, span_ranks }
    }

    /// Adds what only the records tell.
    pub(super) fn read_records(&mut self, trace: &Trace, task: &Task) -> Result<()> {
        trace.for_each(task, |record| {
            let process = self.by_pid.entry(trace.labels[record.label as usize].lane.pid).or_default();
            widen(&mut process.time, Some((record.start, record.end())));
            if process.role == Role::Other && [Field::Stage, Field::Microbatch].iter().any(|f| record.get(*f).is_some())
            {
                process.role = Role::OtherTrainer;
            }
            Ok(())
        })
    }

    /// The ranks that the trace records.
    pub(super) fn recorded_ranks(&self) -> BTreeSet<i64> {
        let of =
            |process: &Process<'_>| process.named_rank().map_or_else(|| process.span_ranks.clone(), |r| [r].into());
        self.by_pid.values().filter(|process| process.role != Role::Idle).flat_map(of).collect()
    }

    /// The pids of the processes that are most surely trainers, and their role.
    pub(super) fn trainers(&self) -> (Vec<Option<i64>>, Role) {
        let role = self.by_pid.values().map(|process| process.role).max().unwrap_or_default();
        (self.with_role(role), role)
    }

    /// In the order of their ids.
    pub(super) fn with_role(&self, role: Role) -> Vec<Option<i64>> {
        let mut pids: Vec<_> = self.by_pid.iter().filter(|(_, p)| p.role == role).map(|(pid, _)| *pid).collect();
        pids.sort_by_cached_key(|pid| lagline_jobs::assign::numbering::natural(self.by_pid[pid].id));
        pids
    }
}

fn role(label: &Label, wanted: &Wanted) -> Role {
    let name = label.name.as_str();
    match label.category {
        Category::NoWork => Role::Idle,
        Category::Kernel | Category::Copy | Category::DeviceAnnotation => Role::Device,
        Category::Other => {
            let lower = name.to_ascii_lowercase();
            let trains = wanted.is_step(name) || TRAINING_WORDS.iter().any(|word| lower.contains(word));
            if trains { Role::OtherTrainer } else { Role::Other }
        }
        _ if wanted.is_step(name) || name.starts_with("gloo:") || Call::of(name.as_bytes()).is_some() => Role::Trainer,
        Category::Launch => Role::Launcher,
        Category::Operator | Category::Annotation => Role::Host,
    }
}
