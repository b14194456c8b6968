//! What to do about a long pipeline stage, and what that would gain, by playing the job's stages as a schedule.

use super::finding::Subject;
use super::words::{duration, percent};
use crate::job::{Job, NamedTime, Pipeline, RankStep};
use crate::schedule::{Order, Workload};
use crate::stats;
use crate::vocabulary::Role;

/// A schedule that takes longer than this, over the measured step, is not the one that the job runs.
const MAX_MISFIT: f64 = 1.1;
/// Stages times microbatches. A larger schedule would take long to play.
const MAX_PASSES: usize = 1 << 18;

impl Subject<'_> {
    pub(super) fn long_stage_advice(&self) -> String {
        let stages = Stages::measured(self.job);
        let is_long = |stage: &usize| self.candidate.ranks.contains(&self.job.peers[*stage][0]);
        let long = stats::mean((0..self.job.peers.len()).filter(is_long).map(|stage| stages.work(stage)));
        let even = stats::mean((0..self.job.peers.len()).map(|stage| stages.work(stage)));
        if !(even.is_finite() && even < long) {
            return format!("Move layers from {} to the other stages. {}", self.stages(), self.draining());
        }
        let step = stats::median(self.job.step_times());
        let moving = format!(
            "Move {} of the work of {} to the other stages: a step would fall from {} to about {}.",
            percent(1.0 - even / long),
            self.stages(),
            duration(step),
            duration(step * (1.0 - self.costed.active_cost))
        );
        let schedule = self.job.pipeline.and_then(|pipeline| stages.more_microbatches(pipeline, step));
        Vec::from_iter([Some(moving), schedule, Some(self.draining().into())].into_iter().flatten()).join(" ")
    }

    /// Only a stage that is long on several machines rules them out.
    fn draining(&self) -> &'static str {
        match self.job.hosts_of(&self.candidate.ranks).len() > 1 {
            true => "Draining a node will not help.",
            false => {
                "Draining a node will not help a long stage. A slow machine looks the same if it runs the whole stage, \
                 as it may here: run the stage on other GPUs, and drain the node only if the delay goes away."
            }
        }
    }
}

/// Each stage's work in a usual step.
struct Stages {
    forward: Vec<f64>,
    backward: Vec<f64>,
}

impl Stages {
    fn measured(job: &Job) -> Self {
        let (forward, backward) = job.peers.iter().map(|peers| usual_passes(job, peers)).unzip();
        Self { forward, backward }
    }

    fn work(&self, stage: usize) -> f64 {
        self.forward[stage] + self.backward[stage]
    }

    fn elapsed(&self, order: Order, microbatches: usize) -> Option<f64> {
        let (forward, backward) = (self.forward.clone(), self.backward.clone());
        let is_playable = forward.iter().chain(&backward).all(|ns| *ns > 0.0)
            && (1..=MAX_PASSES).contains(&forward.len().saturating_mul(microbatches));
        let passes = is_playable.then(|| Workload { order, forward, backward, overhead: 0.0 }.play(microbatches))?;
        Some(stats::max(passes.iter().map(|pass| pass.finish)))
    }

    /// What the schedule saves is taken off the measured step, which also holds the optimizer and the transfers.
    fn more_microbatches(&self, pipeline: Pipeline, step: f64) -> Option<String> {
        let count = pipeline.microbatches?;
        if let Some(chunks) = pipeline.chunks.filter(|chunks| *chunks > 1) {
            return Some(format!(
                "The job interleaves {chunks} chunks on each stage, with {count} microbatches, so move layers out of the \
                 longest chunk."
            ));
        }
        // Both orders have the same bubbles but for uneven stages, so either will do where the recording does not say.
        let order = pipeline.order.unwrap_or(Order::OneForwardOneBackward);
        let now = self.elapsed(order, count).filter(|now| *now <= MAX_MISFIT * step)?;
        let option = order.to_string().to_lowercase();
        Some(format!(
            "{} {order}, the same batch in {} microbatches, not {count}, would at best give {}. To see the bubbles, run \
             `lagline schedule --order {option} {} --microbatches {count}`.",
            if pipeline.order.is_some() { "Under the job's" } else { "If the schedule is" },
            2 * count,
            duration(step - (now - self.elapsed(order, 2 * count)?)),
            self.options()
        ))
    }

    /// With times in milliseconds, to four significant digits.
    fn options(&self) -> String {
        let milliseconds = |ns: &f64| format!("{:.3e}", ns / 1e6).parse().unwrap_or(ns / 1e6).to_string();
        let [forward, backward] =
            [&self.forward, &self.backward].map(|times| Vec::from_iter(times.iter().map(milliseconds)).join(","));
        format!("--total --forward {forward} --backward {backward}")
    }
}

fn cells<'a>(job: &'a Job, ranks: &'a [usize]) -> impl Iterator<Item = &'a RankStep> {
    ranks.iter().flat_map(|&rank| job.ranks[rank].steps.iter().flatten()).map(Box::as_ref)
}

/// The forward and the backward work of these ranks in a step.
fn usual_passes(job: &Job, ranks: &[usize]) -> (f64, f64) {
    let named = |role: Role| {
        let is_named = |phase: &&NamedTime| job.depth.is_phases() && job.names.meaning(phase.name).is(role);
        stats::median(
            cells(job, ranks).map(|cell| stats::sum(cell.work.iter().filter(is_named).map(|phase| phase.time))),
        )
    };
    let busy = stats::median(cells(job, ranks).map(|cell| cell.busy));
    let are_whole = |&(forward, backward): &(f64, f64)| {
        forward > 0.0 && backward > 0.0 && (0.8 * busy..1.1 * busy).contains(&(forward + backward))
    };
    let recorded = Some((named(Role::Forward), named(Role::Backward)));
    let forward = busy * job.thresholds.costs.forward_share;
    recorded.filter(are_whole).unwrap_or((forward, busy - forward))
}
