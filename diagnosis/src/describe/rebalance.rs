//! What to do about a long pipeline stage, and what that would gain, by playing the job's stages as a schedule.

use super::finding::Subject;
use super::words::{duration, percent};
use crate::job::{Cell, Job, Share};
use crate::schedule::{Order, Schedule};
use crate::stats;

/// Where the passes have no names, a backward pass is taken to last twice as long as a forward pass.
const USUAL_FORWARD_SHARE: f64 = 1.0 / 3.0;
/// A schedule that takes longer than this, over the measured step, is not the one that the job runs.
const MOST_MISFIT: f64 = 1.1;
/// The share of a step by which the schedule's saving can exceed the finding's cost without a word on why.
const MOST_OVERSTATEMENT: f64 = 0.05;

impl Subject<'_> {
    pub(super) fn long_stage_advice(&self) -> String {
        let stages = Stages::measured(self.job);
        let is_long = |stage: &usize| self.signal.ranks.contains(&self.job.peers[*stage][0]);
        let long = stats::mean((0..self.job.peers.len()).filter(is_long).map(|stage| stages.work(stage)));
        let even = stages.balanced().work(0);
        if !(even.is_finite() && even < long) {
            return format!("Move layers from {} to the other stages. {}", self.stages(), self.draining());
        }
        let moving =
            format!("Move {} of the work of {} to the other stages", percent(1.0 - even / long), self.stages());
        let step = stats::median(self.job.step_times());
        let gain = microbatches(self.job).and_then(|count| stages.gain(step, count, self.weighed.cost)).unwrap_or_else(|| {
            format!(
                "each would then work {} a step, in place of up to {}. The input does not show how the microbatches are \
                 scheduled; to compare numbers of them, run `{}`.",
                duration(even),
                duration(long),
                stages.command()
            )
        });
        format!("{moving}: {gain} {}", self.draining())
    }

    fn draining(&self) -> &'static str {
        match self.signal.ranks.len() == 1 || self.job.hosts_of(&self.signal.ranks).len() == 1 {
            true => {
                "Draining a node will not help a long stage. A slow machine looks the same if it runs the whole stage, \
                 as here: run the stage on other GPUs, and drain the node only if the delay goes away."
            }
            false => "Draining a node will not help.",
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

    fn balanced(&self) -> Self {
        let even = |times: &[f64]| vec![times.iter().sum::<f64>() / times.len() as f64; times.len()];
        Self { forward: even(&self.forward), backward: even(&self.backward) }
    }

    fn work(&self, stage: usize) -> f64 {
        self.forward[stage] + self.backward[stage]
    }

    fn elapsed(&self, microbatches: usize) -> Option<f64> {
        let schedule = Schedule::new(self.forward.clone()).backward(self.backward.clone()).total(true);
        let plan = schedule.order(Order::OneForwardOneBackward).sweep([microbatches]).plan();
        Some(plan.ok()?.outcome.elapsed)
    }

    /// What the schedule saves is taken off the measured step, which also holds the optimizer and the transfers.
    fn gain(&self, step: f64, microbatches: usize, cost: f64) -> Option<String> {
        let now = self.elapsed(microbatches).filter(|now| *now <= MOST_MISFIT * step)?;
        let shortened = |stages: &Self, count| Some(duration(step - (now - stages.elapsed(count)?)));
        let (balanced, doubled) = (self.balanced(), 2 * microbatches);
        let is_hidden = (now - balanced.elapsed(microbatches)?) / step > cost + MOST_OVERSTATEMENT;
        let caveat = if is_hidden { " Other delays hide part of these gains until they are fixed too." } else { "" };
        Some(format!(
            "under 1F1B, a step would fall from {} to about {}. The same batch in {doubled} microbatches, not \
             {microbatches}, would at best give {}, and both changes {}.{caveat} To see the bubbles, run `{} --microbatches \
             {microbatches}`.",
            duration(step),
            shortened(&balanced, microbatches)?,
            shortened(self, doubled)?,
            shortened(&balanced, doubled)?,
            self.command()
        ))
    }

    /// With times in milliseconds, to four significant digits.
    fn command(&self) -> String {
        let milliseconds = |ns: &f64| format!("{:.3e}", ns / 1e6).parse().unwrap_or(ns / 1e6).to_string();
        let [forward, backward] =
            [&self.forward, &self.backward].map(|times| Vec::from_iter(times.iter().map(milliseconds)).join(","));
        format!("lagline schedule --order 1f1b --total --forward {forward} --backward {backward}")
    }
}

fn cells<'a>(job: &'a Job, ranks: &'a [usize]) -> impl Iterator<Item = &'a Cell> {
    ranks.iter().flat_map(|&rank| job.ranks[rank].cells.iter().flatten()).map(Box::as_ref)
}

/// The phases with this word in their name.
fn phases<'a>(job: &'a Job, cell: &'a Cell, word: &'a str) -> impl Iterator<Item = &'a Share> {
    let is_named = move |share: &&Share| job.names.text(share.name).to_lowercase().contains(word);
    cell.work.iter().filter(|_| job.depth.is_phases()).filter(is_named)
}

/// The forward and the backward work of these ranks in a step.
fn usual_passes(job: &Job, ranks: &[usize]) -> (f64, f64) {
    let named =
        |word| stats::median(cells(job, ranks).map(|cell| stats::sum(phases(job, cell, word).map(|share| share.time))));
    let busy = stats::median(cells(job, ranks).map(|cell| cell.busy));
    let are_whole = |&(forward, backward): &(f64, f64)| {
        forward > 0.0 && backward > 0.0 && (0.8 * busy..1.1 * busy).contains(&(forward + backward))
    };
    let recorded = Some((named("forward"), named("backward")));
    recorded.filter(are_whole).unwrap_or((busy * USUAL_FORWARD_SHARE, busy * (1.0 - USUAL_FORWARD_SHARE)))
}

/// How many microbatches a step has, by the last stage's numbers for them, its forward phases, or its exchanges.
fn microbatches(job: &Job) -> Option<usize> {
    let last_stage = &job.peers.last()?[..1];
    let numbered =
        |cell: &Cell| cell.pieces.iter().filter_map(|piece| piece.microbatch).collect::<foldhash::HashSet<_>>().len();
    let forward_phases = |cell: &Cell| stats::min(phases(job, cell, "forward").map(|share| share.count)) as usize;
    let mut exchanges = vec![0; job.steps.len()];
    let ops = &job.ops[job.ranks[last_stage[0]].ops.clone()];
    ops.iter().filter(|op| op.is_p2p).for_each(|op| exchanges[op.step] += 1);
    let counts = [
        stats::mode(cells(job, last_stage).map(numbered)),
        // A single phase may well be the sum of all microbatches.
        stats::mode(cells(job, last_stage).map(forward_phases)).filter(|&count| count > 1),
        // It receives each microbatch, and sends its gradient back.
        stats::mode(exchanges).map(|count: usize| count / 2),
    ];
    counts.into_iter().flatten().find(|&count| count > 0)
}
