//! Pipeline stages against each other. They run different kernels, so only their totals can be compared.

use super::breakdown::{self, Of, Profile, WorkDifference};
use super::candidate::{self, Candidate, Fault, Severity};
use super::episode::{self, Bar, Episode, at_first};
use super::{JobView, compute};
use crate::activity::row::Depth;
use crate::replay::{Adjustment, Trim};
use crate::report::Pattern;
use crate::stats;

const LEAST_EXCESS: f64 = 0.13;
/// One step, or the time between collectives, is only a rough measure of work. By that a stage has to be this long.
const LEAST_ROUGH_RATIO: f64 = 1.3;

/// Each stage's mean work in each step; nothing if the job is no pipeline, or its work cannot be known.
fn work_of_stages(view: &JobView) -> Vec<Vec<f64>> {
    let (job, work) = (view.job, view.work_after(&view.what_if_of_stages));
    let is_pipeline = job.peers.len() > 1 && job.ranks.iter().all(|rank| rank.stage.is_some());
    // Without times, sends that overlap cannot be told from the work that they leave.
    let knows_work = job.depth.sees_work() || (job.depth == Depth::Collectives && job.is_timed);
    let series = |peers: &Vec<usize>| (0..job.steps.len()).map(|step| stats::mean(work.across(peers, step))).collect();
    job.peers.iter().filter(|_| is_pipeline && knows_work).map(series).collect()
}

/// In each step: what is normal among the stages, and each stage's excess over that.
fn compared(stages: &[Vec<f64>], tolerance: f64) -> (Vec<f64>, Vec<Vec<f64>>) {
    let steps = 0..stages.first().map_or(0, Vec::len);
    let normal: Vec<f64> =
        steps.map(|step| stats::baseline(stages.iter().map(|stage| stage[step]), |work| tolerance * work)).collect();
    let excess = |stage: &Vec<f64>| std::iter::zip(stage, &normal).map(|(work, normal)| work / normal - 1.0).collect();
    let excess = stages.iter().map(excess).collect();
    (normal, excess)
}

fn scaled_down(ranks: &[usize], steps: &[usize], level: f64) -> Vec<Adjustment> {
    ranks
        .iter()
        .flat_map(|&rank| steps.iter().map(move |&step| Adjustment::ScaleWork { rank, step, by: 1.0 / (1.0 + level) }))
        .collect()
}

/// A stage that grows long from some step on has not been given more layers: its devices have slowed.
/// All stages get the same batches, so this shows even where those differ from step to step.
pub(super) fn slowing_stages(view: &JobView) -> Vec<Candidate> {
    let relative = |stage: Vec<f64>| stage.iter().map(|work| work / at_first(&stage)).collect();
    let stages: Vec<Vec<f64>> = work_of_stages(view).into_iter().map(relative).collect();
    let (_, excess) = compared(&stages, 0.04);
    let bar = Bar { noise: stats::noise(excess.iter().map(Vec::as_slice)), floor: compute::LEAST_CALL_RATIO - 1.0 };
    let slowing = |((peers, stage), excess): ((&Vec<usize>, &Vec<f64>), &Vec<f64>)| {
        let Episode { steps, level, pattern } =
            episode::find(excess, bar).filter(|episode| episode.pattern == Pattern::Onset)?;
        let before: Vec<usize> = (0..steps[0]).collect();
        let mean = |steps: &[usize]| stats::mean(steps.iter().map(|&step| stage[step]));
        let profile = |steps: &[usize]| breakdown::profile(view, peers, steps, Of::Work);
        let (slow, normal) = (profile(&steps), profile(&before));
        let difference = WorkDifference::between(view, &slow, &normal, 1.0);
        // It also stands out if the others have become faster.
        (view.job.depth.sees_work() && mean(&steps) >= (1.0 + level / 3.0) * mean(&before)).then(|| Candidate {
            ratio: 1.0 + level,
            excess: level * normal.time(),
            adjustments: scaled_down(peers, &steps, level),
            is_against_peers: false,
            names: difference.names.clone(),
            ..Candidate::of(difference.fault(), peers.clone(), steps, pattern)
        })
    };
    candidate::merged(
        std::iter::zip(&view.job.peers, &stages).zip(&excess).filter_map(slowing).collect(),
        candidate::are_alike,
    )
}

/// Stages with more work than the others, from the first step on.
pub(super) fn long_stages(view: &JobView) -> Vec<Candidate> {
    let (normal, excess) = compared(&work_of_stages(view), 0.1);
    let bar = Bar { noise: stats::noise(excess.iter().map(Vec::as_slice)), floor: LEAST_EXCESS };
    let steps: Vec<usize> = (0..view.job.steps.len()).collect();
    let mut candidate = Candidate::of(Fault::LongStage, Vec::new(), steps, Pattern::Persistent);
    let (mut others, mut long) = (Vec::new(), Vec::new());
    for (peers, excess) in std::iter::zip(&view.job.peers, &excess) {
        match episode::find(excess, bar).filter(|_| at_first(excess) >= LEAST_EXCESS) {
            Some(Episode { level, .. }) => long.push((peers, level)),
            None => others.extend(peers),
        }
    }
    let profile = |ranks: &[usize]| breakdown::profile(view, ranks, &view.judged, Of::Work);
    let (usual, work, unmended) =
        (profile(&others), view.work_after(&view.what_if_of_stages), view.job.grid(|cell| cell.busy));
    // More layers in one chunk of a stage lengthen all its kernels, but only some of its passes.
    let is_interleaved = view.job.pipeline.is_some_and(|pipeline| pipeline.chunks > Some(1));
    for (peers, level) in long {
        candidate.ranks.extend(peers);
        candidate.ratio = candidate.ratio.max(1.0 + level);
        // A stage in the middle has neither the embedding nor the loss.
        let is_even = !is_interleaved && is_longer_throughout(&profile(peers), &usual, level);
        let model = others.get(others.len() / 2).filter(|_| !is_even);
        let Some(&model) = model else {
            candidate.adjustments.extend(scaled_down(peers, &candidate.steps, level));
            continue;
        };
        let usual_work = stats::mean(peers.iter().flat_map(|&rank| work.along(rank, &view.judged)));
        for &rank in peers {
            // What else slows a rank need not slow the extra work too, which is then less of its time.
            let slowness = stats::mean(unmended.along(rank, &view.judged)) / usual_work;
            let by = 1.0 - level / (1.0 + level) / if slowness >= 1.0 + LEAST_EXCESS { slowness } else { 1.0 };
            let trim = Trim { model, kept: 1.0 / (1.0 + level) };
            let adjustments =
                |&step: &usize| [Adjustment::ScaleWork { rank, step, by }, Adjustment::Trim { rank, step, trim }];
            candidate.adjustments.extend(candidate.steps.iter().flat_map(adjustments));
        }
    }
    if candidate.ranks.is_empty() {
        return Vec::new();
    }
    candidate.ranks.sort_unstable();
    if (!view.job.depth.sees_work() || view.judged.len() < 2) && candidate.ratio < LEAST_ROUGH_RATIO {
        candidate.severity = Severity::Low;
    }
    candidate.names = breakdown::carriers(breakdown::excesses(&profile(&candidate.ranks), &usual));
    candidate.excess = (candidate.ratio - 1.0) * stats::median(normal);
    vec![candidate]
}

/// Whether nearly all of the work that both have is longer by most of `level`, as it is with more layers.
/// Two or three phases cannot show that.
fn is_longer_throughout(own: &Profile, usual: &Profile, level: f64) -> bool {
    let shared = || own.names.iter().filter_map(|(name, own)| Some((own.time, usual.names.get(name)?.time)));
    let longer = shared().filter(|(own, usual)| *own >= usual * (1.0 + 0.6 * level));
    shared().count() > 3
        && stats::sum(longer.map(|(_, usual)| usual)) >= 0.85 * stats::sum(shared().map(|(_, usual)| usual))
}
