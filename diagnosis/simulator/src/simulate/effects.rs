//! What the faults do to kernels, transfers and hosts.

use super::layout::{Group, Layout};
use super::model::{self, Role};
use super::program::Work;
use super::rng::{Purpose, Random};
use super::span::Comm;
use super::{Fault, FaultKind, Parallelism, Part, Simulate};

/// A fault in a run. A removed imbalance still has its work, but spread evenly.
struct Injected {
    fault: Fault,
    factor: f64,
    is_removed: bool,
}

pub(super) struct Effects {
    seed: u64,
    layout: Layout,
    layers: usize,
    microbatches: usize,
    passes: usize,
    faults: Vec<Injected>,
    step: usize,
    /// For each replica and microbatch of this step, how far its length lies towards the longest; and their mean.
    lengths: Vec<f64>,
    mean_length: f64,
}

impl Effects {
    /// `is_removed` takes a fault's index.
    pub(super) fn new(job: &Simulate, is_removed: impl Fn(usize) -> bool) -> Self {
        let inject = |(index, fault): (usize, &Fault)| {
            let fault = job.as_it_appears(fault);
            Injected { factor: fault.factor.unwrap_or(1.0), fault, is_removed: is_removed(index) }
        };
        let faults = job.faults.iter().enumerate().map(inject).collect();
        let (layout, microbatches) = (job.layout(), job.microbatch_count());
        let is_uneven = job.faults.iter().any(|fault| fault.kind == FaultKind::Sequences);
        let lengths = vec![0.0; if is_uneven { job.data * microbatches } else { 0 }];
        let (seed, layers, passes) = (job.seed, job.layers, 2 * microbatches * job.chunks());
        Self { seed, layout, layers, microbatches, passes, faults, step: 0, lengths, mean_length: 0.0 }
    }

    pub(super) fn begin_step(&mut self, step: usize) {
        self.step = step;
        for Injected { fault, factor, .. } in self.faults.iter_mut().filter(|injected| injected.fault.ramp.is_some()) {
            *factor = 1.0 + (fault.factor.unwrap_or(1.0) - 1.0) * fault.strength(step);
        }
        // Most sequences are short.
        let mut rng = Random::new(self.seed, Purpose::Length, &[step]);
        self.lengths.fill_with(|| rng.between(0.0, 1.0).powi(2));
        self.mean_length = self.lengths.iter().sum::<f64>() / self.lengths.len().max(1) as f64;
    }

    fn active(&self) -> impl Iterator<Item = &Injected> {
        self.faults.iter().filter(|injected| injected.fault.is_active(self.step))
    }

    fn unmended(&self) -> impl Iterator<Item = &Injected> {
        self.active().filter(|injected| !injected.is_removed)
    }

    pub(super) fn kernel_factor(&self, rank: usize, work: Work, microbatch: Option<usize>) -> f64 {
        let factor = |injected: &Injected| {
            let Injected { fault, factor, is_removed } = injected;
            match (fault.kind, microbatch) {
                (FaultKind::Stage, Some(_)) => self.stage_factor(injected, rank, work),
                _ if !is_in(fault.part, work) => 1.0,
                (FaultKind::Compute, _) if !is_removed && fault.strikes(rank) => *factor,
                (FaultKind::Sequences, Some(_)) if *is_removed => 1.0 + (factor - 1.0) * self.mean_length,
                (FaultKind::Sequences, Some(microbatch)) => {
                    1.0 + (factor - 1.0) * self.lengths[self.layout.replica_of(rank) * self.microbatches + microbatch]
                }
                (FaultKind::Experts, _) if !is_removed && work.kernel.role == Role::Expert => {
                    self.token_share(injected, rank)
                }
                _ => 1.0,
            }
        };
        self.active().map(factor).product()
    }

    fn stage_factor(&self, injected: &Injected, rank: usize, work: Work) -> f64 {
        let (part, extra) = (injected.fault.part, injected.factor - 1.0);
        let is_long = injected.fault.stage == Some(self.layout.stage_of(rank));
        let is_loss = work.kernel.role == Role::Loss;
        match (part == Some(Part::Loss), injected.is_removed) {
            // The loss kernel alone takes what the other stages lack: `extra` times their layers' work.
            (true, false) if is_loss => {
                1.0 + extra * self.layers as f64 * if work.is_backward { 2.0 } else { 1.0 } / work.share
            }
            (true, true) if !is_loss => 1.0 + extra / self.layout.stages as f64,
            (false, true) if is_in(part, work) => 1.0 + extra / self.layout.stages as f64,
            (false, false) if is_in(part, work) && is_long => injected.factor,
            _ => 1.0,
        }
    }

    /// A group's tokens stay the same in total, so the other experts get as much less as a hot one gets more.
    fn token_share(&self, injected: &Injected, rank: usize) -> f64 {
        let weight = |rank| if injected.fault.strikes(rank) { injected.factor } else { 1.0 };
        let group = self.layout.group(Parallelism::Expert, rank);
        weight(rank) * group.size as f64 / group.members().map(weight).sum::<f64>()
    }

    pub(super) fn transfer_factor(&self, comm: Comm, group: Group) -> f64 {
        let is_hit = |fault: &Fault| {
            let applies = match (fault.kind, comm) {
                (FaultKind::Group, Comm::Group(of)) => fault.of == Some(of),
                (kind, _) => kind == FaultKind::Link,
            };
            applies && group.members().any(|rank| fault.strikes(rank))
        };
        self.unmended().filter(|injected| is_hit(&injected.fault)).map(|injected| injected.factor).product()
    }

    pub(super) fn loader_delay_ns(&self, rank: usize) -> f64 {
        let faults = self.unmended().map(|injected| &injected.fault);
        let loaders = faults.filter(|fault| fault.kind == FaultKind::Loader && fault.strikes(rank));
        loaders.map(|fault| delay_ns(fault) * fault.strength(self.step)).sum()
    }

    /// The host functions that hold a rank up before its nth pass, and for how long.
    pub(super) fn stalls(&self, rank: usize, pass: usize) -> impl Iterator<Item = (&'static str, f64)> {
        self.unmended().filter(move |injected| injected.fault.strikes(rank)).filter_map(move |injected| {
            let (name, place) = match injected.fault.kind {
                FaultKind::Compile => (model::COMPILER, 0),
                FaultKind::Gc => {
                    (model::COLLECTOR, Random::new(self.seed, Purpose::Stall, &[self.step]).below(self.passes))
                }
                _ => return None,
            };
            (place == pass).then(|| (name, delay_ns(&injected.fault)))
        })
    }
}

impl Simulate {
    /// Kernels that are slow on exactly one whole stage, and always were, are a long stage: nothing tells them apart.
    pub(super) fn as_it_appears(&self, fault: &Fault) -> Fault {
        let layout = self.layout();
        let stage = layout.stage_of(fault.ranks.first().copied().unwrap_or(0));
        let is_stage = self.pipeline > 1 && fault.ranks.iter().copied().eq(layout.stage(stage));
        let always_was = fault.first_step() == 0 && fault.ramp.is_none();
        if is_stage && fault.kind == FaultKind::Compute && always_was && fault.part != Some(Part::Loss) {
            return Fault { kind: FaultKind::Stage, stage: Some(stage), ..fault.clone() };
        }
        fault.clone()
    }
}

fn delay_ns(fault: &Fault) -> f64 {
    1e6 * fault.ms.unwrap_or(0.0)
}

fn is_in(part: Option<Part>, work: Work) -> bool {
    let role = work.kernel.role;
    part.is_none_or(|part| match part {
        Part::Forward => !work.is_backward && role != Role::Optimizer,
        Part::Backward => work.is_backward,
        Part::Attention => role == Role::Attention,
        Part::Gemm => matches!(role, Role::Gemm | Role::Expert),
        Part::Loss => role == Role::Loss,
    })
}
