//! What playing a schedule shows.

use lagline_diagnosis::schedule::{Direction, Order, Pass, Workload};
use serde::Serialize;

/// Step times closer than this share differ only by rounding.
const TIE: f64 = 1e-9;

/// A pipeline, played. It prints as `lagline schedule` does, and serializes as its JSON.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Plan {
    /// The order of the passes.
    pub order: Order,
    /// The step as a whole.
    #[serde(flatten)]
    pub outcome: Outcome,
    /// The number in `sweep` with the shortest step; of equals, the smallest.
    pub best_microbatches: usize,
    /// Each stage's part in the step.
    pub stages: Vec<StageLoad>,
    /// The same work in other numbers of microbatches, and in this one.
    pub sweep: Vec<Outcome>,
    /// All passes, by stage and then by start.
    pub timeline: Vec<Pass>,
}

/// One step with one number of microbatches.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Outcome {
    /// How many microbatches the work is split into.
    pub microbatches: usize,
    /// What each pass takes on top of its work.
    pub overhead: f64,
    /// The mean time of a pass, with its overhead.
    pub duration_per_operation: f64,
    /// The time of the step.
    pub elapsed: f64,
    /// The share of the stages' time spent in passes.
    pub utilization: f64,
    /// The share spent on the work itself, without the overhead.
    pub compute_utilization: f64,
    /// The share spent waiting.
    pub bubble_share: f64,
}

/// One stage in one step.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct StageLoad {
    /// Its place, from 0.
    pub stage: usize,
    /// Its time in passes.
    pub busy: f64,
    /// Its time waiting, also before its first pass and after its last.
    pub bubble: f64,
    /// The most microbatches whose activations it holds at once for a backward pass.
    pub most_in_flight: usize,
}

impl Plan {
    /// `counts` is in order and not empty. Without `chosen`, the timeline is that of the best of them.
    pub(super) fn new(workload: &Workload, counts: &[usize], chosen: Option<usize>) -> Self {
        let sweep: Vec<Outcome> =
            counts.iter().map(|&count| Outcome::new(workload, count, &workload.play(count))).collect();
        let shortest = sweep.iter().map(|outcome| outcome.elapsed).fold(f64::INFINITY, f64::min);
        let best = sweep.iter().position(|outcome| outcome.elapsed <= shortest * (1.0 + TIE));
        let best_microbatches = counts[best.unwrap_or(0)];
        let microbatches = chosen.unwrap_or(best_microbatches);
        let timeline = workload.play(microbatches);
        let outcome = Outcome::new(workload, microbatches, &timeline);
        let stages = by_stage(&timeline).map(|passes| StageLoad::new(passes, outcome.elapsed)).collect();
        Self { order: workload.order, outcome, best_microbatches, stages, sweep, timeline }
    }
}

pub(super) fn by_stage(timeline: &[Pass]) -> impl Iterator<Item = &[Pass]> {
    timeline.chunk_by(|a, b| a.stage == b.stage)
}

impl Outcome {
    fn new(workload: &Workload, microbatches: usize, passes: &[Pass]) -> Self {
        let elapsed = passes.iter().map(|pass| pass.finish).fold(0.0, f64::max);
        let (busy, available) =
            (workload.work() + workload.overhead * passes.len() as f64, elapsed * workload.stages() as f64);
        let utilization = (busy / available).min(1.0);
        Self {
            microbatches,
            overhead: workload.overhead,
            duration_per_operation: busy / passes.len() as f64,
            elapsed,
            utilization,
            compute_utilization: (workload.work() / available).min(1.0),
            bubble_share: 1.0 - utilization,
        }
    }
}

impl StageLoad {
    fn new(passes: &[Pass], elapsed: f64) -> Self {
        let last = passes[passes.len() - 1];
        let bubble = passes.iter().fold(0.0, |sum, pass| sum + pass.bubble_before) + (elapsed - last.finish);
        let (mut in_flight, mut most_in_flight) = (0, 0);
        for pass in passes {
            match pass.direction {
                Direction::Forward => in_flight += 1,
                Direction::Backward => (most_in_flight, in_flight) = (most_in_flight.max(in_flight), in_flight - 1),
            }
        }
        Self { stage: last.stage, busy: elapsed - bubble, bubble, most_in_flight }
    }
}
