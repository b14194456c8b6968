//! Pipeline stages against each other. They run different kernels, so only their totals can be compared.

use itertools::iproduct;

use crate::activity::row::Depth;
use crate::detect::view::JobView;
use crate::replay::Adjustment;
use crate::stats;

/// Each stage's mean work in each step; nothing if the job is no pipeline, or its work cannot be known.
pub(crate) fn work_of_stages(view: &JobView) -> Vec<Vec<f64>> {
    let (job, work) = (view.job, view.work_after(&view.what_if_of_stages));
    let is_pipeline = job.peers.len() > 1 && job.ranks.iter().all(|rank| rank.stage.is_some());
    // Without times, sends that overlap cannot be told from the work that they leave.
    let knows_work = job.depth.sees_work() || (job.depth == Depth::Collectives && job.is_timed);
    let series = |peers: &Vec<usize>| (0..job.steps.len()).map(|step| stats::mean(work.across(peers, step))).collect();
    job.peers.iter().filter(|_| is_pipeline && knows_work).map(series).collect()
}

/// In each step: what is normal among the stages, and each stage's excess over that.
pub(crate) fn compared(stages: &[Vec<f64>], tolerance: f64) -> (Vec<f64>, Vec<Vec<f64>>) {
    let steps = 0..stages.first().map_or(0, Vec::len);
    let normal: Vec<f64> =
        steps.map(|step| stats::baseline(stages.iter().map(|stage| stage[step]), |work| tolerance * work)).collect();
    let excess = |stage: &Vec<f64>| std::iter::zip(stage, &normal).map(|(work, normal)| work / normal - 1.0).collect();
    let excess = stages.iter().map(excess).collect();
    (normal, excess)
}

pub(crate) fn scaled_down(ranks: &[usize], steps: &[usize], level: f64) -> Vec<Adjustment> {
    let by = 1.0 / (1.0 + level);
    iproduct!(ranks, steps).map(|(&rank, &step)| Adjustment::ScaleWork { rank, step, by }).collect()
}
