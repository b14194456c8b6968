//! Host overheads that are known by their name, such as garbage collection.

use super::sampling::{MAX_SAMPLED_STEPS, sample};
use crate::detect::candidate::{Candidate, Fault};
use crate::detect::view::JobView;
use crate::job::NamedTime;
use crate::names::Name;
use crate::stats;

pub(crate) fn time_in(shares: &[NamedTime], function: Name) -> f64 {
    shares.iter().find(|share| share.name == function).map_or(0.0, |share| share.time)
}

/// Whether every rank spends most of `ns` more in this function during `steps` than otherwise.
///
/// In a pipeline, a stall that every rank has leaves only those stages idle that were not waiting anyway.
pub(crate) fn strikes_every_rank(
    view: &JobView,
    function: Name,
    steps: &[usize],
    otherwise: &[usize],
    ns: f64,
) -> bool {
    let (steps, otherwise) = (sample(steps, MAX_SAMPLED_STEPS), sample(otherwise, MAX_SAMPLED_STEPS));
    let typical = |rank: usize, steps: &[usize]| {
        let cells = steps.iter().filter_map(|&step| view.job.rank_step(rank, step));
        stats::median(cells.map(|cell| time_in(&cell.auxiliary, function))).max(0.0)
    };
    (0..view.job.ranks.len()).all(|rank| {
        typical(rank, &steps) - typical(rank, &otherwise) >= view.thresholds().detection.dominant_share * ns
    })
}

/// Whether one of its leading names is a known host overhead.
pub(crate) fn names_an_overhead(view: &JobView, candidate: &Candidate) -> bool {
    candidate.fault == Fault::LateHost && candidate.overhead(view.job).is_some()
}
