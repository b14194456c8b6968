//! A detector with a cause of its own: a checkpoint that takes longer each time.
//!
//! The built-in detectors expect a step with a checkpoint to be slow, so they do not see it grow.

use lagline::Result;
use lagline::diagnosis::model::NamedTime;
use lagline::diagnosis::{Candidate, Cause, Detector, JobView, Role};
use lagline::operators::Slope;

/// The last checkpoint has to take this many times as long as the first.
const MIN_GROWTH: f64 = 1.5;
/// The accepted chance that noise alone gives so clear a trend.
const MAX_P_VALUE: f64 = 0.001;

/// Finds the ranks whose checkpoints keep getting longer.
#[derive(Debug)]
pub struct GrowingCheckpoint;

impl Detector for GrowingCheckpoint {
    fn name(&self) -> &str {
        "growing_checkpoint"
    }

    fn detect(&self, job: &JobView) -> Result<Vec<Candidate>> {
        Ok((0..job.ranks().len()).filter_map(|rank| on_rank(job, rank)).collect())
    }
}

fn on_rank(job: &JobView, rank: usize) -> Option<Candidate> {
    let checkpoint = |step: usize| {
        let overheads = job.rank_step(rank, step)?.overheads;
        Some((step, overheads.into_iter().find(|overhead| overhead.is(Role::Checkpoint))?))
    };
    let checkpoints: Vec<(usize, NamedTime)> = (0..job.steps().len()).filter_map(checkpoint).collect();
    let points = Vec::from_iter(checkpoints.iter().map(|(step, save)| (job.steps()[*step] as f64, save.ns)));
    let trend = Slope::of(&points).filter(|it| it.p_value <= MAX_P_VALUE && it.end >= MIN_GROWTH * it.start)?;

    let ((_, first), later) = checkpoints.split_first()?;
    let (_, last) = later.last()?;
    let candidate = Candidate::new(Cause::Custom("growing_checkpoint"), [rank], later.iter().map(|(step, _)| *step))
        .name(last.name, last.ns - first.ns)
        .ratio(trend.end / trend.start.max(first.ns))
        .summary("each checkpoint takes longer than the one before")
        .evidence(format!("a checkpoint took {:.2} s at first, and {:.2} s at last", first.ns / 1e9, last.ns / 1e9))
        .advice("Look for state that is saved and keeps growing, or for a disk that is filling up.");
    // The cost is what the job would save if every checkpoint were as quick as the first.
    Some(later.iter().fold(candidate, |candidate, (step, save)| candidate.cut_idle(rank, *step, save.ns - first.ns)))
}
