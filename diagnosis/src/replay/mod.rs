//! How long the steps would have taken with some faults removed.

pub(crate) mod dependencies;
mod recorded;
mod remedy;
mod shapes;
mod stretches;
mod trim;

pub(crate) use remedy::{Fix, Remedy};
pub(crate) use shapes::Shape;
pub(crate) use trim::Trim;

use self::recorded::Recorded;
use crate::job::{Cell, Grid, Job};
use crate::stats;

/// With fewer exchanges matched, too much waiting would be replayed as if it were work.
const LEAST_MATCHED_SHARE: f64 = 0.6;

pub(crate) struct Replay<'a> {
    job: &'a Job<'a>,
    /// The dependencies where they are known, with the step times that they give unchanged.
    recorded: Option<(Recorded, Vec<f64>)>,
    pub(crate) observed: Vec<f64>,
}

impl<'a> Replay<'a> {
    pub(crate) fn new(job: &'a Job<'a>) -> Self {
        let is_matched = job.ops.is_empty() || job.matched_share() >= LEAST_MATCHED_SHARE;
        let recorded = (job.is_timed && is_matched && (job.records_waits() || job.follows_microbatches())).then(|| {
            let recorded = Recorded::new(job);
            let unchanged = recorded.step_times(job, &Remedy::new(job, []));
            (recorded, unchanged)
        });
        Self { job, recorded, observed: job.step_times() }
    }

    pub(crate) fn knows_dependencies(&self) -> bool {
        self.recorded.is_some() && !self.job.lacks_ranks()
    }

    /// The observed step times, less what the remedy saves.
    pub(crate) fn step_times(&self, remedy: &Remedy) -> Vec<f64> {
        let replayed: Option<Vec<f64>> = self.recorded.as_ref().map(|(recorded, unchanged)| {
            std::iter::zip(unchanged, recorded.step_times(self.job, remedy))
                .map(|(before, after)| before - after)
                .collect()
        });
        // The time that a missing rank passed on cannot be replayed away, so the replay may save too little.
        let estimated = (!self.knows_dependencies()).then(|| saved_on_the_slowest_rank(self.job, remedy));
        let time = |step: usize| {
            let saved = stats::max([&replayed, &estimated].into_iter().flatten().map(|saved| saved[step]));
            (self.observed[step] - saved - remedy.step_cut[step]).max(0.001 * self.observed[step])
        };
        (0..self.observed.len()).map(time).collect()
    }
}

/// What each step would save if it took as long as its slowest rank's own time, plus the slowest transfers.
fn saved_on_the_slowest_rank(job: &Job, remedy: &Remedy) -> Vec<f64> {
    let mut transfer_saved = Grid::from_fn(job.steps.len(), job.ranks.len(), |_, _| 0.0);
    for (op, index) in job.ops.iter().filter_map(|op| Some((op, op.matched?))) {
        transfer_saved[op.step][op.rank] +=
            op.exposed.min(job.matches[index].transfer * (1.0 - remedy.transfer_scale[index]));
    }
    let saved = |step: usize| {
        let stages = |own_time: &dyn Fn(usize, &Cell) -> f64| {
            let slowest = |peers: &Vec<usize>| {
                stats::max(peers.iter().filter_map(|&rank| Some(own_time(rank, job.cell(rank, step)?))))
            };
            (stats::max(job.peers.iter().map(slowest)), stats::sum(job.peers.iter().map(slowest)))
        };
        let (longest, total) = stages(&|_, cell| cell.busy + cell.idle);
        let (longest_after, total_after) =
            stages(&|rank, cell| remedy.work(rank, step, cell) + (cell.idle - remedy.idle_cut[rank][step]).max(0.0));
        // A pipeline fills and drains through all its stages. The bubbles show how much of them a step has to wait for.
        let length = stats::median(job.cells_of_step(step).map(|cell| cell.length - cell.transfer));
        let in_series = if total > longest { ((length - longest) / (total - longest)).clamp(0.0, 1.0) } else { 0.0 };
        let own = (1.0 - in_series) * (longest - longest_after) + in_series * (total - total_after);
        own + stats::max(transfer_saved[step].iter().copied())
    };
    (0..job.steps.len()).map(saved).collect()
}
