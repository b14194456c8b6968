//! The order in which a pipeline's stages take their forward and backward passes.

use std::collections::VecDeque;

use foldhash::HashSet;

use super::{Order, Simulate};

/// One microbatch through one chunk of the model, in one direction.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Pass {
    pub(super) stage: usize,
    pub(super) chunk: usize,
    pub(super) microbatch: usize,
    pub(super) is_backward: bool,
}

impl Pass {
    /// The pass that sends this one its input.
    pub(super) fn upstream(self, job: &Simulate) -> Option<Self> {
        self.neighbour(job, self.is_backward)
    }

    pub(super) fn downstream(self, job: &Simulate) -> Option<Self> {
        self.neighbour(job, !self.is_backward)
    }

    pub(super) fn neighbour(self, job: &Simulate, towards_loss: bool) -> Option<Self> {
        let place = (self.chunk * job.pipeline + self.stage).checked_add_signed(if towards_loss { 1 } else { -1 })?;
        let (chunk, stage) = (place / job.pipeline, place % job.pipeline);
        (chunk < job.chunks()).then_some(Self { stage, chunk, ..self })
    }
}

/// All passes of a step: each stage's in its own order, and each after the one that feeds it.
pub(super) fn in_order(job: &Simulate, is_training: bool) -> Vec<Pass> {
    let mut stages: Vec<VecDeque<Pass>> = (0..job.pipeline).map(|stage| of_stage(job, stage)).collect();
    stages.iter_mut().for_each(|passes| passes.retain(|pass| is_training || !pass.is_backward));
    let (mut order, mut done) = (Vec::new(), HashSet::default());
    loop {
        let before = order.len();
        for passes in &mut stages {
            if let Some(pass) = passes.pop_front_if(|pass| pass.upstream(job).is_none_or(|feed| done.contains(&feed))) {
                done.insert(pass);
                order.push(pass);
            }
        }
        if order.len() == before {
            debug_assert!(stages.iter().all(VecDeque::is_empty), "the schedule deadlocks");
            return order;
        }
    }
}

fn of_stage(job: &Simulate, stage: usize) -> VecDeque<Pass> {
    let (stages, chunks) = (job.pipeline, job.chunks());
    let (count, later_stages) = (job.microbatch_count() * chunks, stages - 1 - stage);
    let lead = count.min(match job.schedule {
        _ if stages == 1 => 0,
        Order::GPipe => count,
        Order::OneForwardOneBackward => later_stages,
        Order::Interleaved => 2 * later_stages + stages,
    });
    // Microbatches go in rounds of as many as there are stages, and a round goes through each chunk in turn.
    let nth = |index: usize, is_backward: bool| {
        let (turn, microbatch) = (index / stages % chunks, index / (stages * chunks) * stages + index % stages);
        Pass { stage, chunk: if is_backward { chunks - 1 - turn } else { turn }, microbatch, is_backward }
    };
    let filling = (0..lead).map(|index| nth(index, false));
    let steady = (lead..count).flat_map(|index| [nth(index, false), nth(index - lead, true)]);
    filling.chain(steady).chain((count - lead..count).map(|index| nth(index, true))).collect()
}
