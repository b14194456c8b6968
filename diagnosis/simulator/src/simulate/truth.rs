//! The right answer for a simulated job. Costs come from running it again, with the same noise.

use lagline_core::Result;
use lagline_diagnosis::Cause;
use serde::Serialize;

use super::effects::Effects;
use super::engine::Engine;
use super::fault::sorted;
use super::layout::Group;
use super::{Depth, Fault, FaultKind, Simulate};

/// What a diagnosis of a simulated job should find.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Truth {
    /// The job, with all that a random draw chose.
    pub job: Simulate,
    /// How many ranks it has.
    pub world_size: usize,
    /// Its faults, in the order given.
    pub faults: Vec<TrueFault>,
}

/// One fault, as far as the recording's depth can show it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TrueFault {
    /// What was injected.
    pub fault: Fault,
    /// `Slowdown` where the depth shows when, but not why.
    pub cause: Cause,
    /// The culprits. Empty if they cannot be known, or all ranks are alike.
    pub ranks: Vec<usize>,
    /// The first step that it affects.
    pub first_step: usize,
    /// The steps of a rare fault.
    pub steps: Vec<usize>,
    /// The share of the job's time that removing this fault alone saves.
    pub cost: f64,
    /// Its cost if the other faults were removed first.
    pub cost_alone: f64,
    /// How many times as long the steps that it affects take, against the job with it removed.
    pub step_ratio: f64,
}

/// How long a run took: in all, and in the steps that one fault affects.
#[derive(Default)]
struct Times {
    total: f64,
    struck: f64,
}

impl Simulate {
    /// Works out the right answer. This runs the job up to four times for each fault, without making events.
    pub fn truth(&self) -> Result<Truth> {
        let job = self.checked()?;
        let faults = (0..job.faults.len()).map(|index| job.true_fault(index)).collect();
        Ok(Truth { world_size: job.layout().ranks(), faults, job })
    }

    fn true_fault(&self, index: usize) -> TrueFault {
        let fault = self.as_it_appears(&self.faults[index]);
        let saving = |with: &Times, without: &Times| (1.0 - without.total / with.total).max(0.0);
        let (actual, removed) = (self.run(&fault, |_| false), self.run(&fault, |other| other == index));
        let cost = saving(&actual, &removed);
        let cost_alone = match self.faults.len() {
            1 => cost,
            _ => saving(&self.run(&fault, |other| other != index), &self.run(&fault, |_| true)),
        };
        let (cause, ranks) = match (self.depth, cause_of(fault.kind)) {
            (Depth::Steps, _) => (Cause::Slowdown, Vec::new()),
            (Depth::Collectives, cause) if cause != Cause::Communication => (Cause::Slowdown, self.culprits(&fault)),
            (_, cause) => (cause, self.culprits(&fault)),
        };
        let (first_step, step_ratio) = (fault.first_step(), actual.struck / removed.struck);
        let (steps, fault) = (fault.steps, self.faults[index].clone());
        TrueFault { fault, cause, ranks, first_step, steps, cost, cost_alone, step_ratio }
    }

    fn run(&self, watched: &Fault, is_removed: impl Fn(usize) -> bool) -> Times {
        let mut engine = Engine::new(self, Effects::new(self, is_removed));
        let mut times = Times::default();
        for step in 0..self.steps {
            while !engine.advance() {}
            let now = engine.now();
            if watched.is_active(step) {
                times.struck += now - times.total;
            }
            times.total = now;
        }
        times
    }

    pub(super) fn culprits(&self, fault: &Fault) -> Vec<usize> {
        let (layout, named) = (self.layout(), fault.ranks.iter().copied());
        let ranks = match (fault.kind, fault.of, fault.stage) {
            (_, Some(of), _) => sorted(named.flat_map(|rank| layout.group(of, rank).members())),
            (_, _, Some(stage)) => layout.stage(stage).collect(),
            (FaultKind::Link, ..) => sorted(named.flat_map(|rank| self.always_beside(rank))),
            _ => named.collect(),
        };
        if ranks.len() == layout.ranks() { Vec::new() } else { ranks }
    }

    /// The ranks that are in every transfer of this one, so that their links cannot be told from its own.
    fn always_beside(&self, rank: usize) -> Vec<usize> {
        let layout = self.layout();
        let mut groups: Vec<Group> = layout.parallelisms().map(|of| layout.group(of, rank)).collect();
        let neighbours = (0..layout.stages).filter(|stage| stage.abs_diff(layout.stage_of(rank)) == 1);
        groups.extend(neighbours.map(|stage| Group::pair(rank, layout.counterpart(rank, stage))));
        layout.world().members().filter(|&other| groups.iter().all(|group| group.contains(other))).collect()
    }
}

pub(super) fn cause_of(kind: FaultKind) -> Cause {
    match kind {
        FaultKind::Compute => Cause::Compute,
        FaultKind::Link | FaultKind::Group => Cause::Communication,
        FaultKind::Loader | FaultKind::Gc | FaultKind::Compile => Cause::Host,
        FaultKind::Stage => Cause::StageImbalance,
        FaultKind::Sequences | FaultKind::Experts => Cause::DataImbalance,
    }
}
