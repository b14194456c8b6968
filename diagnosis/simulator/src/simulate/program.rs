//! What the ranks do in a step.
//!
//! All ranks of a stage run the same code, so one instruction serves them all. The stages' instructions are merged
//! so that each comes after all that it can wait for. Playing them in that order then needs no queue of events.

use super::model::{self, Kernel, Piece, Transfer};
use super::passes::{self, Pass};
use super::rng::{Purpose, Random};
use super::{Parallelism, Sharding, Simulate};

#[derive(Clone, Copy)]
pub(super) struct Instruction {
    pub(super) stage: usize,
    pub(super) microbatch: Option<usize>,
    pub(super) action: Action,
}

#[derive(Clone, Copy)]
pub(super) enum Action {
    /// Starts the step, and loads its samples.
    Load,
    /// The nth place on its stage at which the host can stall.
    MayStall(usize),
    BeginPhase,
    EndPhase(&'static str),
    Compute(Work),
    Collective(Parallelism, &'static Transfer, Needed),
    /// A collective of all stages.
    Barrier,
    AwaitPrefetch,
    AwaitGradients,
    /// Posts a send and goes on.
    Send(Channel),
    /// Waits for the channel's oldest send.
    Receive(Channel),
    /// The host waits for its device, to read the loss.
    Synchronize,
    Checkpoint,
    EndStep,
}

#[derive(Clone, Copy)]
pub(super) struct Work {
    pub(super) kernel: &'static Kernel,
    pub(super) is_backward: bool,
    /// In units of a layer's forward pass.
    pub(super) share: f64,
}

/// When computation needs a collective's result.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Needed {
    Now,
    AtNextLayer,
    AtOptimizer,
}

/// The way from one stage to the next, for activations or for gradients.
#[derive(Clone, Copy)]
pub(super) struct Channel {
    pub(super) from: usize,
    pub(super) to: usize,
    pub(super) is_backward: bool,
}

impl Channel {
    fn between(from: Pass, to: Pass) -> Self {
        Self { from: from.stage, to: to.stage, is_backward: from.is_backward }
    }

    pub(super) fn index(self) -> usize {
        2 * self.from + usize::from(self.is_backward)
    }
}

/// The instructions of a step, which ends with an evaluation or a checkpoint if asked.
pub(super) fn of_step(job: &Simulate, evaluates: bool, saves: bool) -> Vec<Instruction> {
    let loss_size = Random::new(job.seed, Purpose::Model, &[]).between(0.3, 1.0);
    let mut writer = Writer { job, loss_size, stage: 0, microbatch: None, instructions: Vec::new() };
    writer.on_each_stage(|writer| writer.push(Action::Load));
    writer.passes(true);
    writer.update();
    if evaluates {
        writer.passes(false);
        writer.push(Action::Barrier);
    }
    writer.on_each_stage(|writer| writer.push(Action::Synchronize));
    if saves {
        writer.push(Action::Checkpoint);
        writer.push(Action::Barrier);
        writer.on_each_stage(|writer| writer.push(Action::Synchronize));
    }
    writer.on_each_stage(|writer| writer.push(Action::EndStep));
    writer.instructions
}

struct Writer<'a> {
    job: &'a Simulate,
    loss_size: f64,
    stage: usize,
    microbatch: Option<usize>,
    instructions: Vec<Instruction>,
}

impl Writer<'_> {
    fn push(&mut self, action: Action) {
        self.instructions.push(Instruction { stage: self.stage, microbatch: self.microbatch, action });
    }

    fn on_each_stage(&mut self, write: impl Fn(&mut Self)) {
        for stage in 0..self.job.pipeline {
            self.stage = stage;
            write(self);
        }
    }

    fn passes(&mut self, is_training: bool) {
        let mut taken = vec![0; self.job.pipeline];
        for pass in passes::in_order(self.job, is_training) {
            (self.stage, self.microbatch) = (pass.stage, Some(pass.microbatch));
            if let Some(upstream) = pass.upstream(self.job) {
                self.push(Action::Receive(Channel::between(upstream, pass)));
            }
            if is_training {
                self.push(Action::MayStall(taken[pass.stage]));
                taken[pass.stage] += 1;
            }
            self.push(Action::BeginPhase);
            self.pass(pass);
            self.push(Action::EndPhase(match (is_training, pass.is_backward) {
                (false, _) => "evaluation",
                (true, false) => "forward",
                (true, true) => "backward",
            }));
            if let Some(downstream) = pass.downstream(self.job) {
                self.push(Action::Send(Channel::between(pass, downstream)));
            }
        }
        self.microbatch = None;
    }

    fn pass(&mut self, pass: Pass) {
        let stage_work = self.job.layers as f64;
        let end =
            |towards_loss, kernel, size| pass.neighbour(self.job, towards_loss).is_none().then_some((kernel, size));
        let mut ends =
            [end(false, &model::EMBEDDING, stage_work), end(true, &model::LOSS, stage_work * self.loss_size)];
        if pass.is_backward {
            ends.reverse();
        }
        if let Some((kernel, size)) = ends[0] {
            self.compute(kernel, pass.is_backward, size);
        }
        let layers = self.job.layers / self.job.chunks();
        for layer in 0..layers {
            self.gather_weights(layer, layers);
            self.layer(pass.is_backward);
            if pass.is_backward {
                self.reduce_gradients(pass);
            }
        }
        if let Some((kernel, size)) = ends[1] {
            self.compute(kernel, pass.is_backward, size);
        }
    }

    fn layer(&mut self, is_backward: bool) {
        let mut blocks = model::blocks(self.job.expert > 1).map(<[Piece]>::to_vec);
        if is_backward {
            blocks.reverse();
            blocks.iter_mut().for_each(|block| block.reverse());
        }
        for piece in blocks.into_iter().flat_map(|block| block.into_iter().chain([model::BLOCK_END])) {
            match piece {
                Piece::Compute(kernel) => self.compute(kernel, is_backward, 1.0),
                Piece::Exchange(of, transfer) => self.collective(of, transfer, Needed::Now),
            }
        }
    }

    fn gather_weights(&mut self, layer: usize, layers: usize) {
        if self.job.sharding != Sharding::Fsdp {
            return;
        }
        if layer == 0 || !self.job.overlap {
            self.collective(Parallelism::Data, &model::WEIGHTS, Needed::Now);
        }
        self.push(Action::AwaitPrefetch);
        if self.job.overlap && layer + 1 < layers {
            self.collective(Parallelism::Data, &model::WEIGHTS, Needed::AtNextLayer);
        }
    }

    fn reduce_gradients(&mut self, pass: Pass) {
        let is_last = pass.microbatch + 1 == self.job.microbatch_count();
        let needed = if self.job.overlap { Needed::AtOptimizer } else { Needed::Now };
        match self.job.sharding {
            Sharding::Fsdp => self.collective(Parallelism::Data, &model::GRADIENT_SHARDS, needed),
            Sharding::Ddp if self.job.overlap && is_last => {
                self.collective(Parallelism::Data, &model::GRADIENTS, needed)
            }
            Sharding::Ddp => {}
        }
    }

    fn update(&mut self) {
        let job = self.job;
        self.on_each_stage(|writer| {
            writer.push(Action::BeginPhase);
            if job.sharding == Sharding::Ddp && !job.overlap {
                (0..job.layers).for_each(|_| writer.collective(Parallelism::Data, &model::GRADIENTS, Needed::Now));
            }
            writer.push(Action::AwaitGradients);
        });
        // The gradients' norm, for clipping, is summed over the stages.
        if job.pipeline > 1 {
            self.push(Action::Barrier);
        }
        self.on_each_stage(|writer| {
            writer.push(Action::EndPhase("grad_sync"));
            writer.push(Action::BeginPhase);
            writer.compute(&model::OPTIMIZER, false, job.layers as f64);
            writer.push(Action::EndPhase("optimizer"));
        });
    }

    fn compute(&mut self, kernel: &'static Kernel, is_backward: bool, size: f64) {
        let share = kernel.share * size * if is_backward { 2.0 } else { 1.0 };
        self.push(Action::Compute(Work { kernel, is_backward, share }));
    }

    fn collective(&mut self, of: Parallelism, transfer: &'static Transfer, needed: Needed) {
        if self.job.layout().group(of, 0).size > 1 {
            self.push(Action::Collective(of, transfer, needed));
        }
    }
}
