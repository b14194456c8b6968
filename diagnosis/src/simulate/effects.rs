//! What the faults do to kernels, transfers and hosts.

use super::dice::{Dice, Purpose};
use super::layout::{Group, Layout};
use super::model::{self, Role};
use super::program::Work;
use super::span::Comm;
use super::{Fault, FaultKind, Part, Simulate};

/// The mean of the square of a uniform number, which is how far a sequence lies towards the longest.
const MEAN_EXCESS_LENGTH: f64 = 1.0 / 3.0;

/// A fault in a run. A mended imbalance still has its work, but spread evenly.
struct Injected {
    fault: Fault,
    factor: f64,
    is_mended: bool,
}

pub(super) struct Effects {
    seed: u64,
    layout: Layout,
    layers: usize,
    passes: usize,
    faults: Vec<Injected>,
}

impl Effects {
    /// `is_mended` takes a fault's index.
    pub(super) fn new(job: &Simulate, is_mended: impl Fn(usize) -> bool) -> Self {
        let inject = |(index, fault): (usize, &Fault)| {
            let fault = job.as_it_appears(fault);
            Injected { factor: fault.factor.unwrap_or(1.0), fault, is_mended: is_mended(index) }
        };
        let faults = job.faults.iter().enumerate().map(inject).collect();
        let passes = 2 * job.microbatch_count() * job.chunks();
        Self { seed: job.seed, layout: job.layout(), layers: job.layers, passes, faults }
    }

    fn at(&self, step: usize) -> impl Iterator<Item = &Injected> {
        self.faults.iter().filter(move |injected| injected.fault.is_active(step))
    }

    fn unmended_at(&self, step: usize) -> impl Iterator<Item = &Injected> {
        self.at(step).filter(|injected| !injected.is_mended)
    }

    pub(super) fn kernel_factor(&self, step: usize, rank: usize, work: Work, microbatch: Option<usize>) -> f64 {
        let factor = |injected: &Injected| {
            let Injected { fault, factor, is_mended } = injected;
            match (fault.kind, microbatch) {
                (FaultKind::Stage, Some(_)) => self.stage_factor(injected, rank, work),
                _ if !is_in(fault.part, work) => 1.0,
                (FaultKind::Compute, _) if !is_mended && fault.strikes(rank) => *factor,
                (FaultKind::Sequences, Some(_)) if *is_mended => 1.0 + (factor - 1.0) * MEAN_EXCESS_LENGTH,
                (FaultKind::Sequences, Some(microbatch)) => {
                    let keys = [step, self.layout.replica_of(rank), microbatch];
                    1.0 + (factor - 1.0) * Dice::new(self.seed, Purpose::Length, &keys).between(0.0, 1.0).powi(2)
                }
                (FaultKind::Experts, _) if !is_mended && work.kernel.role == Role::Expert => {
                    self.token_share(injected, rank)
                }
                _ => 1.0,
            }
        };
        self.at(step).map(factor).product()
    }

    fn stage_factor(&self, injected: &Injected, rank: usize, work: Work) -> f64 {
        let (part, extra) = (injected.fault.part, injected.factor - 1.0);
        let is_long = injected.fault.stage == Some(self.layout.stage_of(rank));
        let is_loss = work.kernel.role == Role::Loss;
        match (part == Some(Part::Loss), injected.is_mended) {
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

    /// A group has as many tokens as ever, so what a hot expert gets, the others lack.
    fn token_share(&self, injected: &Injected, rank: usize) -> f64 {
        let weight = |rank| if injected.fault.strikes(rank) { injected.factor } else { 1.0 };
        let group = self.layout.group(super::Parallelism::Expert, rank);
        weight(rank) * group.size as f64 / group.members().map(weight).sum::<f64>()
    }

    pub(super) fn transfer_factor(&self, step: usize, comm: Comm, group: Group) -> f64 {
        let is_hit = |fault: &Fault| {
            let applies = match (fault.kind, comm) {
                (FaultKind::Group, Comm::Group(of)) => fault.of == Some(of),
                (kind, _) => kind == FaultKind::Link,
            };
            applies && group.members().any(|rank| fault.strikes(rank))
        };
        self.unmended_at(step).filter(|injected| is_hit(&injected.fault)).map(|injected| injected.factor).product()
    }

    pub(super) fn loader_delay_ns(&self, step: usize, rank: usize) -> f64 {
        let faults = self.unmended_at(step).map(|injected| &injected.fault);
        faults.filter(|fault| fault.kind == FaultKind::Loader && fault.strikes(rank)).map(delay_ns).sum()
    }

    /// The host functions that hold a rank up before its nth pass, and for how long.
    pub(super) fn stalls(&self, step: usize, rank: usize, pass: usize) -> impl Iterator<Item = (&'static str, f64)> {
        self.unmended_at(step).filter(move |injected| injected.fault.strikes(rank)).filter_map(move |injected| {
            let (name, place) = match injected.fault.kind {
                FaultKind::Compile => (model::COMPILER, 0),
                FaultKind::Gc => (model::COLLECTOR, Dice::new(self.seed, Purpose::Stall, &[step]).below(self.passes)),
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
        if is_stage && fault.kind == FaultKind::Compute && fault.first_step() == 0 && fault.part != Some(Part::Loss) {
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
