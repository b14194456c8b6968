//! How long the steps would have taken with some faults removed.

pub(crate) mod dependencies;
mod recorded;
mod remedy;
mod shapes;

pub(crate) use remedy::{Fix, Remedy};

use self::recorded::Recorded;
use crate::job::{Grid, Job};
use crate::stats;

/// With fewer exchanges matched, too much waiting would be replayed as if it were work.
const LEAST_MATCHED_SHARE: f64 = 0.6;

pub(crate) struct Replay<'a> {
    job: &'a Job<'a>,
    /// `None` where the dependencies are unknown, and each step is taken to wait for its slowest rank.
    recorded: Option<Recorded>,
    unchanged: Vec<f64>,
    pub(crate) observed: Vec<f64>,
}

impl<'a> Replay<'a> {
    pub(crate) fn new(job: &'a Job<'a>) -> Self {
        let recorded = (job.is_timed && job.records_waits() && job.matched_share() >= LEAST_MATCHED_SHARE)
            .then(|| Recorded::new(job));
        let mut replay = Self { job, recorded, unchanged: Vec::new(), observed: job.step_times() };
        replay.unchanged = replay.modelled(&Remedy::new(job, []));
        replay
    }

    pub(crate) fn knows_dependencies(&self) -> bool {
        self.recorded.is_some()
    }

    /// The observed step times, less what the remedy saves.
    pub(crate) fn step_times(&self, remedy: &Remedy) -> Vec<f64> {
        let modelled = self.modelled(remedy);
        let time = |step: usize| self.observed[step] - (self.unchanged[step] - modelled[step]) - remedy.step_cut[step];
        (0..modelled.len()).map(|step| time(step).max(0.001 * self.observed[step])).collect()
    }

    fn modelled(&self, remedy: &Remedy) -> Vec<f64> {
        match &self.recorded {
            Some(recorded) => recorded.step_times(self.job, remedy),
            None => slowest_rank(self.job, remedy),
        }
    }
}

fn slowest_rank(job: &Job, remedy: &Remedy) -> Vec<f64> {
    let mut own = Grid::from_fn(job.steps.len(), job.ranks.len(), |step, rank| {
        job.cell(rank, step).map_or(f64::NAN, |cell| {
            cell.busy * remedy.work_scale[rank][step] + (cell.idle - remedy.idle_cut[rank][step]).max(0.0)
        })
    });
    for op in &job.ops {
        let Some(index) = op.matched else { continue };
        let transfer = job.matches[index].transfer;
        own[op.step][op.rank] += (op.exposed.min(transfer) - transfer * (1.0 - remedy.transfer_scale[index])).max(0.0);
    }
    (0..job.steps.len()).map(|step| stats::max(own[step].iter().copied())).collect()
}
