//! A hang in words.

use std::collections::BTreeSet;

use super::HangView;
use super::comm_state::Op;
use super::root::{self, Reason};
use super::waits::Wait;
use crate::describe::words::{counted, duration, listed, numbered, short_name};
use crate::report::{Cause, Finding, Pattern};

const MAX_WAITS_SHOWN: usize = 3;

/// The ranks, and the form of a verb that goes with them.
pub(super) fn subject(ranks: &[i64], one: &str, many: &str) -> String {
    format!("{} {}", numbered("rank", ranks), if ranks.len() == 1 { one } else { many })
}

impl HangView<'_> {
    /// The ranks that the finding names.
    pub(super) fn culprits(&self) -> &[i64] {
        if self.root.is_hang && self.root.reason != Reason::Unknown { &self.root.ranks } else { &[] }
    }

    pub(super) fn evidence_waits(&self) -> impl Iterator<Item = &Wait<'_>> {
        self.root.waits.iter().map(|index| &self.waits.all[*index])
    }

    pub(super) fn finding(&self) -> Option<Finding> {
        let (job, ranks) = (self.job, self.culprits());
        let first = self.evidence_waits().next().filter(|_| self.root.is_hang)?;
        let places: Vec<usize> = ranks.iter().filter_map(|rank| job.rank_numbered(*rank)).collect();
        let are_placed = !ranks.is_empty() && places.len() == ranks.len();
        Some(Finding {
            job: job.id.name.clone(),
            job_run: job.id.run,
            cause: Cause::Hang,
            reason: None,
            ranks: ranks.to_vec(),
            hosts: job.hosts_of(&places),
            devices: if are_placed { job.devices_of(&places) } else { Vec::new() },
            first_step: None,
            last_step: None,
            steps: Vec::new(),
            pattern: Pattern::Onset,
            rate_ms_per_step: None,
            names: vec![first.op().name.to_string()],
            ratio: 1.0,
            cost: 1.0,
            active_cost: 1.0,
            summary: format!("the job hangs: {}", self.what_happened(first)),
            evidence: self.evidence(first),
            ruled_out: self.ruled_out(),
            sql: format!(
                "SELECT rank, role, name, comm, seq, state, waits_for FROM waits WHERE {} ORDER BY rank",
                job.id.condition()
            ),
            advice: self.advice().into(),
        })
    }

    fn group(&self, op: &Op) -> String {
        let description = self.comms.groups.get(&op.comm).and_then(|group| group.description());
        description.map_or(format!("group {}", op.comm), |description| format!("group {} ({description})", op.comm))
    }

    pub(super) fn operation(&self, op: &Op) -> String {
        let number = if op.is_p2p { String::new() } else { format!(" #{}", op.seq) };
        format!("{}{number} of {}", short_name(&op.name), self.group(op))
    }

    /// The ranks, with their machines if the finding names them.
    fn who(&self, ranks: &[i64]) -> String {
        let places: Option<Vec<usize>> = ranks.iter().map(|rank| self.job.rank_numbered(*rank)).collect();
        match places.filter(|_| !self.culprits().is_empty()) {
            Some(places) => self.job.ranks_with_places(&places),
            None => numbered("rank", ranks),
        }
    }

    /// The ranks at the root that are not behind.
    fn leading(&self) -> Vec<i64> {
        self.root.ranks.iter().copied().filter(|rank| self.root.behind.binary_search(rank).is_err()).collect()
    }

    fn never_finished(&self) -> String {
        let (ranks, who) = (&self.root.behind, self.who(&self.root.behind));
        let holds_one = |wait: &&Wait<'_>| !wait.finished.is_empty() && wait.absent.is_empty();
        match self.evidence_waits().find(holds_one).filter(|wait| wait.waiting() == *ranks) {
            Some(wait) => format!("{who} never finished {}, though the other members did", self.operation(wait.op())),
            None if ranks.len() == 1 => format!("{who} never finished an operation that its partners did"),
            None => format!("{who} never finished operations that their partners did"),
        }
    }

    /// A send or receive that seems to lack its other end may have finished, unseen by a GPU that failed.
    fn is_circle_of_sends(&self) -> bool {
        self.root.reason == Reason::Cycle && self.evidence_waits().any(|wait| wait.op().is_p2p)
    }

    pub(super) fn what_happened(&self, first: &Wait<'_>) -> String {
        let (op, leading) = (first.op(), self.leading());
        let (operation, who, named) = (self.operation(op), self.who(&leading), leading.len());
        let is_one_place = || leading.iter().all(|rank| first.absent.binary_search(rank).is_ok());
        let others = if is_one_place() { "" } else { " or at the others below" };
        match self.root.reason {
            Reason::Absent if self.root.behind.is_empty() => format!("{who} never arrived at {operation}{others}"),
            Reason::Absent => format!("{who} never arrived at {operation}{others}; {}", self.never_finished()),
            Reason::Mismatch if named == 0 => {
                format!("the ranks disagree on collective #{} of {}", op.seq, self.group(op))
            }
            Reason::Mismatch => format!("{who} made a different call at collective #{} of {}", op.seq, self.group(op)),
            Reason::Unrecorded if self.comms.stood_at.is_some() => format!("nothing has been heard of {who}"),
            Reason::Unrecorded if leading.iter().any(|rank| self.comms.empty.contains(rank)) => {
                format!("suspect {who}, with a dump that is empty or missing")
            }
            Reason::Unrecorded if named == 1 => format!("the suspect is {who}, which left no dump"),
            Reason::Unrecorded => format!("the suspects are {who}, which left no dumps"),
            Reason::NotStarted => format!("{who} enqueued {operation}, but the GPU never began it"),
            Reason::LeftBehind => self.never_finished(),
            Reason::Cycle => format!("a deadlock, in which {who} and the ranks waited for are in different operations"),
            Reason::Unknown => {
                format!("no rank can be named, as the waiting leads to {who}, of which too little is known")
            }
            _ => format!("no rank can be named, as all members are in {operation} and it does not finish"),
        }
    }

    fn evidence(&self, first: &Wait<'_>) -> Vec<String> {
        let mut evidence = Vec::new();
        if self.root.reason == Reason::Mismatch {
            evidence.extend(root::calls(first).iter().take(MAX_WAITS_SHOWN).map(|(op, ranks)| {
                let size = op.bytes.map_or(String::new(), |bytes| format!(" with {bytes} bytes"));
                format!("{} called {}{size}", numbered("rank", ranks), short_name(&op.name))
            }));
        } else {
            // What is only queued behind another wait says little, unless it is the only sign of some rank.
            let mut unmentioned: BTreeSet<i64> = self.root.ranks.iter().copied().collect();
            let adds = |wait: &&Wait<'_>| {
                let before = unmentioned.len();
                let is_behind = |rank: &i64| self.root.behind.binary_search(rank).is_ok();
                wait.lacks().filter(|rank| !is_behind(rank)).for_each(|rank| _ = unmentioned.remove(&rank));
                wait.waiting()
                    .into_iter()
                    .filter(|_| !wait.finished.is_empty())
                    .for_each(|rank| _ = unmentioned.remove(&rank));
                !matches!(self.root.reason, Reason::Absent | Reason::LeftBehind) || unmentioned.len() < before
            };
            let shown: Vec<String> =
                self.evidence_waits().filter(adds).take(MAX_WAITS_SHOWN).map(|wait| self.describe(wait)).collect();
            let more = self.root.waits.len() - shown.len();
            evidence.extend(shown);
            evidence.extend((more > 0).then(|| format!("the same goes for {}", counted(more, "more operation"))));
        }
        if self.root.reason == Reason::Absent {
            let idle = subject(&self.leading(), "has", "have");
            let last = first.absent.iter().filter(|rank| !first.op().is_p2p && self.comms.is_idle(**rank));
            let members = self.comms.groups.get(&first.op().comm).map(|group| &group.members);
            let last = last.filter_map(|rank| members?.get(rank)?.counter).max();
            let since = last.map_or(String::new(), |seq| format!(", and got no further than #{seq} there"));
            evidence.push(format!("{idle} nothing unfinished in any group{since}: the stop is outside communication"));
        }
        let phases =
            self.culprits().iter().filter_map(|rank| Some((rank, self.comms.ranks.get(rank)?.phase.as_ref()?)));
        evidence.extend(phases.take(MAX_WAITS_SHOWN).map(|(rank, (phase, ns))| {
            format!("rank {rank} has been in {} for {}", short_name(phase), duration(*ns as f64))
        }));
        let timed_out = self.comms.unfinished().filter(|op| op.is("timed out")).count();
        evidence.extend((timed_out > 0).then(|| format!("{} timed out", counted(timed_out, "operation"))));
        evidence
    }

    pub(super) fn describe(&self, wait: &Wait<'_>) -> String {
        let finished: Vec<i64> = wait.finished.iter().map(|(rank, _)| *rank).collect();
        let started: Vec<i64> = wait.waiters.iter().filter(|(_, op)| op.is("started")).map(|(rank, _)| *rank).collect();
        let parts = [
            (&wait.absent, "never enqueued it", "never enqueued it"),
            (&wait.ahead, "has no record of it", "have no record of it"),
            (&wait.queued, "has it queued behind another operation", "have it queued behind another operation"),
            match self.comms.stood_at {
                Some(_) => (&wait.unknown, "is silent", "are silent"),
                None => (&wait.unknown, "has no dump that shows it", "have no dump that shows it"),
            },
            (&finished, "finished it", "finished it"),
            (&started, "began it", "began it"),
        ];
        let parts = parts.into_iter().filter(|(ranks, ..)| !ranks.is_empty());
        let rest = listed(parts.map(|(ranks, one, many)| subject(ranks, one, many)));
        let waiting = format!("{} in {}", subject(&wait.waiting(), "waits", "wait"), self.operation(wait.op()));
        if rest.is_empty() { waiting } else { format!("{waiting}; {rest}") }
    }

    fn ruled_out(&self) -> Vec<String> {
        let mut involved: BTreeSet<i64> = self.culprits().iter().copied().collect();
        if involved.is_empty() || self.root.reason == Reason::Cycle {
            involved.extend(self.evidence_waits().flat_map(Wait::waiting).chain(self.root.ranks.iter().copied()));
        }
        let victims: Vec<i64> = self.waits.of_rank.keys().copied().filter(|rank| !involved.contains(rank)).collect();
        let waiting = subject(&victims, "only waits", "only wait");
        let text = format!("{waiting}, directly or through other ranks; a timeout there is a symptom");
        if victims.is_empty() { Vec::new() } else { vec![text] }
    }

    fn advice(&self) -> &'static str {
        match self.root.reason {
            Reason::Absent | Reason::Unrecorded | Reason::Unknown if self.comms.stood_at.is_some() => {
                "If those ranks still run, `py-spy dump --pid PID` shows where. If not, read the last lines that they \
                 logged, and `dmesg` on their machines for Xid errors and the OOM killer. A branch that only some ranks \
                 take, an exception or a stuck data loader are common. Drain a machine only if it has errors or does it again."
            }
            Reason::Absent => {
                "The dumps do not say why. Read the last lines that the named ranks logged, and `dmesg` on their machines \
                 for Xid errors; if they still run, `py-spy dump --pid PID` shows where. A branch that only some ranks \
                 take, an exception or a stuck data loader are common. Drain a machine only if it has errors or does it again."
            }
            Reason::Mismatch => {
                "This is a fault in the program, so draining a machine will not help. All members have to call the same \
                 collectives in the same order, with the same sizes and types. Look for a branch or a shape that depends \
                 on the rank or its data; `TORCH_DISTRIBUTED_DEBUG=DETAIL` checks each call."
            }
            Reason::Cycle if self.is_circle_of_sends() => {
                "Each send needs its receive, in the same order at both ends: look for a branch that depends on the rank. \
                 A GPU that failed during a send or receive looks the same, so check the logs of these ranks for a CUDA \
                 error, and `dmesg` for Xid errors."
            }
            Reason::Cycle => {
                "This is a fault in the program, so draining a machine will not help. Ranks that share groups have to use \
                 them in the same order, and each send needs its receive. Look for a branch that depends on the rank."
            }
            Reason::Unrecorded => {
                "A rank that leaves no dump has often crashed or been killed, or lost its machine. Read the last lines of \
                 its log, and `dmesg` for Xid errors and the OOM killer. If a dump was only not copied, add it and run again."
            }
            Reason::Unknown => "Get whole dumps of those ranks, and run again.",
            Reason::LeftBehind => {
                "A rank stops seeing its operations finish after a CUDA error, or when its GPU or network adapter fails. \
                 Read the last lines that the named ranks logged, and check `dmesg` for Xid errors and `nvidia-smi`. Drain \
                 a machine if those show a hardware fault; an illegal access or a device-side assert is the program's."
            }
            Reason::NotStarted => {
                "Suspect the GPU of the named ranks, a kernel on it that never ends, or their network adapter. Check \
                 `dmesg` for Xid errors and `nvidia-smi`, and drain the machine if it shows any."
            }
            _ => {
                "Suspect the network between the members, or a GPU that died. Check `dmesg` for Xid errors on their \
                 machines, and their logs with `NCCL_DEBUG=WARN`. With `TORCH_NCCL_ENABLE_TIMING=1`, the next dumps \
                 show whose GPU never began the operation."
            }
        }
    }
}
