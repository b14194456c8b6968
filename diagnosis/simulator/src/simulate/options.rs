//! The description of a job: its layout, what is recorded of it, and its faults.

use serde::{Deserialize, Serialize};

use super::Fault;

/// What runs the job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Backend {
    /// The host launches kernels ahead of its device.
    Gpu,
    /// The host computes, and collectives run on worker threads.
    Gloo,
}

/// How data-parallel ranks hold the model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Sharding {
    /// Each has all of it, and gradients are all-reduced in a bucket for each layer.
    Ddp,
    /// Each layer is gathered before use, and its gradients are reduce-scattered.
    Fsdp,
}

/// The order of a pipeline stage's passes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Order {
    /// All forward passes, then all backward passes.
    GPipe,
    /// One forward, one backward.
    #[serde(rename = "1f1b")]
    OneForwardOneBackward,
    /// 1F1B with two chunks of the model on each stage.
    Interleaved,
}

/// Which events are recorded, beside steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Depth {
    /// All that a profiler sees: kernels, communication, host functions and phases.
    Kernels,
    /// Loading, the forward and backward passes, the wait for gradients, and the optimizer.
    Phases,
    /// Collectives, sends and receives.
    Collectives,
    /// Nothing else.
    Steps,
}

/// What a recording can lack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Label {
    /// Process groups: `comm`, `seq`, `peer`, `bytes` and the `member` rows.
    Groups,
    /// `seq`.
    Sequence,
    /// `stage` and `microbatch`.
    Stages,
    /// `step`, and the rows of steps.
    Steps,
    /// `host` and `device`.
    Hosts,
    /// `start_ns` and `launch_ns`.
    Starts,
}

/// A simulated job. The same options give the same events.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Simulate {
    pub(super) seed: u64,
    #[serde(skip_serializing)]
    pub(super) random: bool,
    pub(super) steps: usize,
    pub(super) tensor: usize,
    pub(super) data: usize,
    pub(super) pipeline: usize,
    pub(super) expert: usize,
    pub(super) sharding: Sharding,
    pub(super) schedule: Order,
    pub(super) microbatches: Option<usize>,
    pub(super) layers: usize,
    pub(super) layer_ms: f64,
    pub(super) traffic: f64,
    pub(super) overlap: bool,
    pub(super) backend: Backend,
    pub(super) ranks_per_host: usize,
    pub(super) noise: Option<f64>,
    pub(super) warmup: usize,
    pub(super) eval_every: usize,
    pub(super) checkpoint_every: usize,
    pub(super) depth: Depth,
    pub(super) omit: Vec<Label>,
    pub(super) skew_ms: f64,
    pub(super) end_jitter_us: Option<f64>,
    pub(super) missing: Vec<usize>,
    pub(super) faults: Vec<Fault>,
}

impl Default for Simulate {
    fn default() -> Self {
        Self {
            seed: 0,
            random: false,
            steps: 30,
            tensor: 1,
            data: 8,
            pipeline: 1,
            expert: 1,
            sharding: Sharding::Ddp,
            schedule: Order::OneForwardOneBackward,
            microbatches: None,
            layers: 4,
            layer_ms: 8.0,
            traffic: 1.0,
            overlap: true,
            backend: Backend::Gpu,
            ranks_per_host: 8,
            noise: None,
            warmup: 0,
            eval_every: 0,
            checkpoint_every: 0,
            depth: Depth::Kernels,
            omit: Vec::new(),
            skew_ms: 0.0,
            end_jitter_us: None,
            missing: Vec::new(),
            faults: Vec::new(),
        }
    }
}

impl Simulate {
    /// A healthy job of 8 data-parallel GPUs and 30 steps, recorded in full.
    pub fn new(seed: u64) -> Self {
        Self { seed, ..Self::default() }
    }

    setters! {
        /// How many steps it runs, numbered from 0.
        steps: usize,
        /// The ranks in a tensor-parallel group.
        tensor: usize,
        /// The ranks in a data-parallel group.
        data: usize,
        /// The pipeline's stages.
        pipeline: usize,
        /// The ranks in an expert-parallel group, which is part of a data-parallel one.
        expert: usize,
        /// How data-parallel ranks hold the model.
        sharding: Sharding,
        /// The order of a stage's passes.
        schedule: Order,
        /// The microbatches in a step: by default 1, or twice the stages of a pipeline.
        microbatches: usize,
        /// The layers on each stage.
        layers: usize,
        /// The time of one layer's forward pass.
        layer_ms: f64,
        /// Multiplies every payload.
        traffic: f64,
        /// Whether data-parallel communication runs beside computation.
        overlap: bool,
        /// What runs the job.
        backend: Backend,
        /// How many consecutive ranks share a machine.
        ranks_per_host: usize,
        /// The relative standard deviation of one call: by default 0.015, or 0.06 on gloo.
        noise: f64,
        /// How many steps at the start are slow on every rank.
        warmup: usize,
        /// Evaluates at the end of every so many steps; 0 for never.
        eval_every: usize,
        /// Saves a checkpoint at the end of every so many steps; 0 for never.
        checkpoint_every: usize,
        /// Which events are recorded.
        depth: Depth,
        /// The most by which a machine's clock is wrong, either way.
        skew_ms: f64,
        /// The most by which the members' ends of one collective differ: by default 3, or 100 on gloo.
        end_jitter_us: f64,
    }

    /// Leaves a label out of the recording.
    #[must_use]
    pub fn omit(mut self, label: Label) -> Self {
        self.omit.push(label);
        self
    }

    /// Leaves these ranks out of the recording. They still take part in the job.
    #[must_use]
    pub fn missing(mut self, ranks: impl IntoIterator<Item = usize>) -> Self {
        self.missing.extend(ranks);
        self
    }

    /// Adds a fault.
    #[must_use]
    pub fn fault(mut self, fault: Fault) -> Self {
        self.faults.push(fault);
        self
    }

    pub(super) fn records(&self, label: Label) -> bool {
        !self.omit.contains(&label)
    }

    pub(super) fn is_on_gpu(&self) -> bool {
        self.backend == Backend::Gpu
    }

    pub(super) fn microbatch_count(&self) -> usize {
        self.microbatches.unwrap_or(if self.pipeline > 1 { 2 * self.pipeline } else { 1 })
    }

    pub(super) fn chunks(&self) -> usize {
        if self.pipeline > 1 && self.schedule == Order::Interleaved { 2 } else { 1 }
    }

    pub(super) fn call_noise(&self) -> f64 {
        self.noise.unwrap_or(if self.is_on_gpu() { 0.015 } else { 0.06 })
    }

    pub(super) fn end_jitter_ns(&self) -> f64 {
        1e3 * self.end_jitter_us.unwrap_or(if self.is_on_gpu() { 3.0 } else { 100.0 })
    }

    pub(super) fn layer_ns(&self) -> f64 {
        1e6 * self.layer_ms
    }

    /// About what a healthy step takes, communication aside.
    pub(super) fn nominal_step_ns(&self) -> f64 {
        let passes = self.microbatch_count() as f64 + (self.pipeline - 1) as f64 / self.chunks() as f64;
        3.0 * self.layer_ns() * self.layers as f64 * passes
    }
}
