//! How long the steps would have taken with some faults removed.

mod absent;
pub(crate) mod dependencies;
mod estimate;
mod recorded;
mod remedy;
mod sends;
mod shapes;
mod stretches;
mod trim;

pub(crate) use remedy::{Fix, Remedy};
pub(crate) use shapes::Shape;
pub(crate) use trim::Trim;

use self::recorded::Recorded;
use crate::job::Job;
use crate::stats;

/// With fewer exchanges matched, too much waiting would be replayed as if it were work.
const LEAST_MATCHED_SHARE: f64 = 0.6;
/// With fewer of the ranks recorded, too much of a delay travels through the others.
const LEAST_SEEN_SHARE: f64 = 0.75;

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
        self.recorded.is_some() && self.job.ranks.len() as f64 >= LEAST_SEEN_SHARE * self.job.size() as f64
    }

    /// The observed step times, less what the remedy saves.
    pub(crate) fn step_times(&self, remedy: &Remedy) -> Vec<f64> {
        let replayed: Option<Vec<f64>> = self.recorded.as_ref().map(|(recorded, unchanged)| {
            std::iter::zip(unchanged, recorded.step_times(self.job, remedy))
                .map(|(before, after)| before - after)
                .collect()
        });
        // A delay that a missing rank passed on cannot always be replayed away, so the replay may save too little.
        // For a pipeline's work it is still the better guess.
        let estimated = match (self.knows_dependencies(), self.job.may_lack_ranks()) {
            (true, false) => None,
            (true, true) => Some(estimate::saved_in_own_time(self.job, remedy, self.job.peers.len() == 1)),
            (false, _) => {
                let own = estimate::saved_in_own_time(self.job, remedy, true);
                Some(std::iter::zip(own, estimate::saved_in_transfers(self.job, remedy)).map(|(a, b)| a + b).collect())
            }
        };
        let time = |step: usize| {
            let saved = stats::max([&replayed, &estimated].into_iter().flatten().map(|saved| saved[step]));
            (self.observed[step] - saved - remedy.step_cut[step]).max(0.001 * self.observed[step])
        };
        (0..self.observed.len()).map(time).collect()
    }
}
