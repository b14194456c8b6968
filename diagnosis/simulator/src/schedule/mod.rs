//! What the workload of a pipeline costs: its timeline, its bubbles, and the best number of microbatches.
//!
//! A [`Schedule`] describes the pipeline, and gives a [`Plan`]. The passes are played by the engine that
//! replays recorded jobs, so stages need not be alike.

mod check;
mod plan;
mod source;
mod text;

use lagline_core::Result;
pub use lagline_diagnosis::schedule::{Direction, Order, Pass};
use serde::{Deserialize, Deserializer};

pub use plan::{Outcome, Plan, StageLoad};
pub use source::Table;

/// A pipeline to plan. Times are in any one unit, and the results are in that unit too.
///
/// As a source, and as the SQL function `schedule`, it yields one [`Table`] of its plan.
///
/// ```
/// use lagline_simulator::schedule::Schedule;
///
/// let plan = Schedule::new([1.0, 1.0, 2.0, 1.0]).microbatches(4).plan()?;
/// assert_eq!(plan.outcome.elapsed, 11.0);
///
/// let plan = Schedule::new([32.0]).backward([32.0]).stages(4).total(true).overhead(0.5).plan()?;
/// assert_eq!(plan.best_microbatches, 16);
/// # lagline_core::Result::<()>::Ok(())
/// ```
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Schedule {
    #[serde(deserialize_with = "times")]
    forward: Vec<f64>,
    #[serde(deserialize_with = "times")]
    backward: Vec<f64>,
    stages: Option<usize>,
    microbatches: Option<usize>,
    total: bool,
    overhead: f64,
    order: Order,
    sweep: Vec<usize>,
    table: Table,
}

impl Schedule {
    /// A pipeline whose stages take these times for one microbatch's forward pass.
    pub fn new(forward: impl IntoIterator<Item = f64>) -> Self {
        Self { forward: forward.into_iter().collect(), ..Self::default() }
    }

    /// The stages' times for a backward pass. Without them, the pipeline runs forward only.
    #[must_use]
    pub fn backward(self, times: impl IntoIterator<Item = f64>) -> Self {
        Self { backward: times.into_iter().collect(), ..self }
    }

    setters! {
        /// The number of stages, for when one time stands for all of them.
        stages: usize,
        /// The microbatches in a step. With [`total`](Self::total) times, the default is the best number.
        microbatches: usize,
        /// Whether the times are those of a whole step, to be split among its microbatches.
        total: bool,
        /// The time that each pass takes on top of its work, however small the microbatch. The default is 0.
        overhead: f64,
        /// The order of the passes. The default is GPipe.
        order: Order,
        /// What it yields as a source. The default is the timeline.
        table: Table,
    }

    /// The other numbers of microbatches to split the same work into. The default is the powers of two up to 128.
    #[must_use]
    pub fn sweep(self, counts: impl IntoIterator<Item = usize>) -> Self {
        Self { sweep: counts.into_iter().collect(), ..self }
    }

    /// Plays the pipeline for each number of microbatches. An error names the option that is wrong.
    pub fn plan(&self) -> Result<Plan> {
        let (workload, counts) = self.check()?;
        Ok(Plan::new(&workload, &counts, self.microbatches))
    }
}

fn times<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<f64>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a number or a list of numbers")]
    enum Times {
        One(f64),
        Many(Vec<f64>),
    }
    Ok(match Times::deserialize(deserializer)? {
        Times::One(time) => vec![time],
        Times::Many(times) => times,
    })
}
