//! What a remedy saves where the dependencies are not known: a step is taken to wait for its slowest rank.

use super::Remedy;
use crate::job::{Cell, Grid, Job};
use crate::stats;

/// The forward pass's share of a stage's work.
const FORWARD_SHARE: f64 = 1.0 / 3.0;

/// What each step gains in its slowest ranks' transfers.
pub(super) fn saved_in_transfers(job: &Job, remedy: &Remedy) -> Vec<f64> {
    let mut saved = Grid::from_fn(job.steps.len(), job.ranks.len(), |_, _| 0.0);
    for (op, index) in job.ops.iter().filter_map(|op| Some((op, op.matched?))) {
        saved[op.step][op.rank] += op.exposed.min(job.matches[index].transfer * (1.0 - remedy.transfer_scale[index]));
    }
    (0..job.steps.len()).map(|step| stats::max(saved[step].iter().copied())).collect()
}

/// What each step gains in its slowest ranks' idle time, and in their work if it `counts_work`.
pub(super) fn saved_in_own_time(job: &Job, remedy: &Remedy, counts_work: bool) -> Vec<f64> {
    let saved = |step: usize| {
        let before = stages(job, step, |_, cell| (cell.busy, cell.idle));
        let after = stages(job, step, |rank, cell| {
            let work = if counts_work { remedy.work(rank, step, cell) } else { cell.busy };
            (work, (cell.idle - remedy.idle_cut[rank][step]).max(0.0))
        });
        // The bubbles show how much of the other stages a step has to wait for.
        let length = stats::median(job.cells_of_step(step).map(|cell| cell.length - cell.transfer));
        let (least, most) = (pipeline_time(&before, 0.0), pipeline_time(&before, 1.0));
        let in_series = if most > least { ((length - least) / (most - least)).clamp(0.0, 1.0) } else { 0.0 };
        pipeline_time(&before, in_series) - pipeline_time(&after, in_series)
    };
    (0..job.steps.len()).map(saved).collect()
}

/// The most work of any of a stage's ranks, and how much longer its slowest one takes with its idle time.
struct Stage {
    work: f64,
    delay: f64,
}

fn stages(job: &Job, step: usize, work_and_idle: impl Fn(usize, &Cell) -> (f64, f64)) -> Vec<Stage> {
    let stage = |peers: &Vec<usize>| {
        let times = || peers.iter().filter_map(|&rank| Some(work_and_idle(rank, job.cell(rank, step)?)));
        let work = stats::max(times().map(|(work, _)| work));
        work.is_finite().then(|| Stage { work, delay: stats::max(times().map(|(work, idle)| work + idle)) - work })
    };
    job.peers.iter().filter_map(stage).collect()
}

/// A pipeline runs at the pace of its longest stage, and fills and drains through the share `in_series` of the others.
/// Its stages load their batches side by side, and the later ones have until it has filled.
fn pipeline_time(stages: &[Stage], in_series: f64) -> f64 {
    let (longest, total) =
        (stats::max(stages.iter().map(|stage| stage.work)), stats::sum(stages.iter().map(|stage| stage.work)));
    let mut filling = 0.0;
    let delays = stages.iter().map(|stage| {
        let late = stage.delay - filling;
        filling += in_series * FORWARD_SHARE * stage.work;
        late
    });
    stats::max(delays) + longest + in_series * (total - longest)
}
