//! Simulated training jobs with known faults, in which ranks really wait for each other.
//!
//! [`Simulate`] describes a job, and is a source of its events. [`Simulate::truth`] is what a diagnosis should find.
//!
//! ```
//! use lagline_core::Pipeline;
//! use lagline_simulator::simulate::{Fault, FaultKind, Simulate};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> lagline_core::Result<()> {
//! let slow_gpu = Fault::new(FaultKind::Compute).ranks([2]).factor(1.5).from_step(5);
//! let job = Simulate::new(1).data(4).steps(10).fault(slow_gpu);
//! assert!(job.truth()?.faults[0].cost > 0.1);
//!
//! let mut pipeline = Pipeline::new();
//! let events = pipeline.source("job", job)?;
//! assert!(!pipeline.collect(events).await?.is_empty());
//! # Ok(()) }
//! ```

mod check;
mod effects;
mod engine;
mod exchange;
mod fault;
mod layout;
mod model;
mod options;
mod passes;
mod program;
mod random;
mod recorder;
mod rng;
mod span;
mod truth;

use lagline_core::{Context, Result, Source, SourceFactory};

pub use fault::{Fault, FaultKind, Parallelism, Part};
pub use options::{Backend, Depth, Label, Order, Sharding, Simulate};
pub use truth::{TrueFault, Truth};

impl SourceFactory for Simulate {
    const NAME: &'static str = "simulate";
    const ABOUT: &'static str = "The events of a simulated training job with known faults.";
    const OPTION_DOCS: &'static [(&'static str, &'static str)] = &[
        ("seed", "Fixes all noise; by default 0."),
        ("random", "Whether to draw the whole job from `seed`, with no other option; by default false."),
        ("steps", "How many steps, numbered from 0; by default 30."),
        ("tensor", "The size of a tensor-parallel group; by default 1."),
        ("data", "The size of a data-parallel group; by default 8."),
        ("pipeline", "The number of pipeline stages; by default 1."),
        ("expert", "The ranks of an expert group, which has to divide `data`; by default 1."),
        ("sharding", "`'ddp'`, the default, all-reduces a bucket a layer; `'fsdp'` gathers and reduce-scatters each."),
        ("schedule", "`'1f1b'`, the default, `'gpipe'`, or `'interleaved'` with two chunks a stage."),
        ("microbatches", "The microbatches in a step; by default 1, or twice the stages."),
        ("layers", "The layers on a stage; by default 4."),
        ("layer_ms", "One layer's forward time, and half its backward time; by default 8."),
        ("traffic", "Multiplies every payload; by default 1."),
        ("overlap", "Whether sharding's traffic runs beside computation, FSDP's one layer ahead; by default true."),
        ("backend", "`'gpu'`, the default, or `'gloo'`."),
        ("ranks_per_host", "The consecutive ranks that share a machine; by default 8."),
        ("noise", "A kernel's relative standard deviation, and half a transfer's; by default 0.015, on gloo 0.06."),
        ("warmup", "The slow steps at the start; by default 0."),
        ("eval_every", "Ends every Nth step with an evaluation; by default never."),
        ("checkpoint_every", "Ends every Nth step with a checkpoint that rank 0 writes; by default never."),
        ("depth", "What is recorded: `'kernels'`, the default, `'phases'`, `'collectives'` or `'steps'`."),
        ("omit", "A list of the labels that the recording lacks, such as `'groups'` or `'hosts'`; by default none."),
        ("skew_ms", "The most by which a machine's clock is wrong; by default 0."),
        ("end_jitter_us", "The most by which the members' ends of a collective differ; by default 3, on gloo 100."),
        ("missing", "A list of ranks that take part but are not recorded; by default none."),
        ("faults", "A list of faults, such as `'compute:ranks=5,factor=1.5,from=15'`; by default none."),
    ];
    const IN_SQL: bool = true;

    fn build(self, context: &Context) -> Result<Box<dyn Source>> {
        Ok(Box::new(recorder::Recorder::new(self.checked()?, context.settings().batch_rows)))
    }
}
