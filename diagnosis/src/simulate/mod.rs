//! Simulated training jobs with known faults, in which ranks really wait for each other.
//!
//! [`Simulate`] describes a job, and is a source of its events. [`Simulate::truth`] is what a diagnosis should find.
//!
//! ```
//! use lagline_core::Pipeline;
//! use lagline_diagnosis::simulate::{Fault, FaultKind, Simulate};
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
mod dice;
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
mod span;
mod truth;

use lagline_core::{Context, Result, Source, SourceFactory};

pub use fault::{Fault, FaultKind, Parallelism, Part};
pub use options::{Backend, Depth, Label, Schedule, Sharding, Simulate};
pub use truth::{TrueFault, Truth};

impl SourceFactory for Simulate {
    const NAME: &'static str = "simulate";
    const ABOUT: &'static str = "The events of a simulated training job with known faults.";
    const IN_SQL: bool = true;

    fn build(self, context: &Context) -> Result<Box<dyn Source>> {
        Ok(Box::new(recorder::Recorder::new(self.checked()?, context.settings().batch_rows)))
    }
}
