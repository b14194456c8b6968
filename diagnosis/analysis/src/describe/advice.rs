//! What to do about a fault.

use super::finding::Subject;
use super::words::listed;
use crate::activity::row::Depth;
use crate::detect::Fault;
use crate::vocabulary::Role;

const RECORD_MORE: &str =
    "Record a few of these steps with the PyTorch profiler on every rank, and diagnose those traces.";

impl Subject<'_> {
    pub(super) fn advice(&self) -> String {
        let has_culprit = !self.candidate.ranks.is_empty();
        let machine = self.machine();
        match self.candidate.fault {
Fault::Custom(_) => self.candidate.explanation.advice.clone().unwrap_or_else(|| RECORD_MORE.into()),
            Fault::SlowWork if !has_culprit && !self.clears_the_machines() => format!(
                "These times may include waiting for other ranks, so one slow rank would look the same. {RECORD_MORE} Do not \
                 drain a node on this evidence alone, and do not rule one out."
            ),
            Fault::SlowWork if !has_culprit => {
                "All ranks slowed together, so draining a node will not help. Look for a change in \
                the job at that step (sequence length, batch size), or in the cluster's power or cooling."
                    .into()
            }
            Fault::SlowWork if self.has_device() => format!(
                "On {machine}, check the GPU's clocks, temperature, power limit and memory errors (nvidia-smi -q, or \
                 rocm-smi), and whether another process shares it. If nothing there explains it, draining the node should help."
            ),
            Fault::SlowWork => format!(
                "On {machine}, check for other processes on the same cores, CPU frequency and thread settings. If nothing \
                 there explains it, draining the node should help."
            ),
            Fault::LateDevice => format!(
                "On {machine}, check whether another process shares the GPU (nvidia-smi, or rocm-smi --showpids), or whether \
                 several ranks were put on it."
            ),
            Fault::MoreWork => {
                "Share the work out evenly: look at how batches, layers or embedding tables are assigned. \
                Draining a node will not help."
                    .into()
            }
            Fault::HotExperts => {
                "The router sends these experts more tokens. Strengthen its load balancing, cap the experts' \
                capacity, or place hot experts apart. Draining a node will not help."
                    .into()
            }
            Fault::UnevenData => {
                "Give ranks and microbatches equal work: pack sequences by the sum of their squared lengths, \
                or balance the experts' load. Draining a node will not help."
                    .into()
            }
            Fault::LongStage => self.long_stage_advice(),
            Fault::LateHost => self.host_advice(&machine),
            Fault::SlowTransfer if has_culprit => format!(
                "Test the links of {machine}: run nccl-tests there, and check link speed and error counters \
                 (ibstat, nvidia-smi nvlink -e). Drain a node once the test confirms that its link is slow."
            ),
            Fault::SlowTransfer => {
                "A single slow link would slow the whole group, so this does not show where it is. Check the fabric for \
                congestion and link errors, and run nccl-tests on halves of the job before draining anything."
                    .into()
            }
            Fault::Unexplained if self.job.lacks_ranks() && self.job.depth != Depth::Steps => {
                "The cause may be on a rank that was not recorded. Record every rank before draining anything.".into()
            }
            Fault::Unexplained if self.job.is_seen_as_a_whole() || self.job.depth == Depth::Steps => {
                format!("{} Do not drain a node on this evidence alone.", self.job.how_to_name_the_rank())
            }
            Fault::Unexplained => format!("{RECORD_MORE} Do not drain a node on this evidence alone."),
        }
    }

    /// Whether a fault that shows on all ranks cannot be the wait for one of them.
    fn clears_the_machines(&self) -> bool {
        let job = self.job;
        let tells_waits_apart = job.records_waits() || job.depth == Depth::Kernels;
        let is_a_chore = self.candidate.names.iter().any(|(name, _)| job.names.meaning(*name).overhead.is_some());
        job.ranks.len() > 1 && !job.may_lack_ranks() && (tells_waits_apart || is_a_chore)
    }

    fn machine(&self) -> String {
        match self.job.hosts_of(&self.candidate.ranks) {
            hosts if (1..=4).contains(&hosts.len()) => listed(hosts),
            _ if self.candidate.ranks.len() == 1 => "its machine".into(),
            _ => "their machines".into(),
        }
    }

    fn host_advice(&self, machine: &str) -> String {
        let is_local = !self.candidate.ranks.is_empty() && self.candidate.is_against_peers;
        let advice = match self.candidate.overhead(self.job).and_then(|name| self.job.names.meaning(name).overhead) {
            Some(Role::Loading) if is_local => {
                format!(
                    "Check the storage, the data shard and the CPU load on {machine}. More loader workers and prefetching can hide it."
                )
            }
            Some(Role::Loading) => {
                "Speed up the input: more loader workers, more prefetching, or faster storage.".into()
            }
            Some(Role::GarbageCollection) => {
                "Turn automatic garbage collection off, and collect on all ranks in the same step.".into()
            }
            Some(Role::Compilation) => {
                "Find what recompiles (TORCH_LOGS=recompiles), and fix or pad the shapes that change.".into()
            }
            Some(Role::Allocation) => {
                "The allocator is returning memory to the driver and asking for it again. Lower the peak, or \
                set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True."
                    .into()
            }
            _ => match self.candidate.names.first() {
                Some(&(name, _)) => format!(
                    "Look at what {} does there, with py-spy or the profiler's with_stack=True.",
                    self.job.short_name(name)
                ),
                None => "Find what the host does then, with py-spy or the profiler's with_stack=True.".into(),
            },
        };
        let draining = match is_local {
            true => "Draining the node helps only if its CPU or storage is at fault.".into(),
            false if self.job.is_seen_as_a_whole() => self.job.how_to_name_the_rank(),
            false if self.candidate.ranks.is_empty() && self.clears_the_machines() => {
                "Draining a node will not help.".into()
            }
            false => return advice,
        };
        format!("{advice} {draining}")
    }
}
