//! Stalls that are known by their name, such as garbage collection, where the step's time does not show them.

use super::candidate::{Candidate, Fault};
use super::{Exclusion, JobView, sample};
use crate::job::{NamedTime, RankStep};
use crate::names::Name;
use crate::replay::Adjustment;
use crate::report::Pattern;
use crate::stats;
use crate::vocabulary::Overhead;

const MOST_STEPS: usize = 64;

pub(super) fn time_in(shares: &[NamedTime], function: Name) -> f64 {
    shares.iter().find(|share| share.name == function).map_or(0.0, |share| share.time)
}

/// Whether every rank spends half of `ns` more in this function during `steps` than otherwise.
///
/// In a pipeline, a stall that every rank has leaves only those stages idle that were not waiting anyway.
pub(super) fn strikes_every_rank(
    view: &JobView,
    function: Name,
    steps: &[usize],
    otherwise: &[usize],
    ns: f64,
) -> bool {
    let (steps, otherwise) = (sample(steps, MOST_STEPS), sample(otherwise, MOST_STEPS));
    let typical = |rank: usize, steps: &[usize]| {
        let cells = steps.iter().filter_map(|&step| view.job.rank_step(rank, step));
        stats::median(cells.map(|cell| time_in(&cell.auxiliary, function))).max(0.0)
    };
    (0..view.job.ranks.len()).all(|rank| typical(rank, &steps) - typical(rank, &otherwise) >= 0.5 * ns)
}

/// The longest stall of each step with an evaluation or a checkpoint, if it is no part of those.
pub(super) fn beside_routines(view: &JobView) -> Vec<Candidate> {
    let has_routine =
        |step: &usize| matches!(view.exclusions[*step], Some(Exclusion::Evaluation | Exclusion::Checkpoint));
    (0..view.job.steps.len()).filter(has_routine).filter_map(|step| beside_routine(view, step)).collect()
}

fn beside_routine(view: &JobView, step: usize) -> Option<Candidate> {
    let (job, usual_steps) = (view.job, sample(&view.judged, MOST_STEPS));
    // An evaluation loads and allocates by itself.
    let is_foreign = |share: &&NamedTime| {
        matches!(job.names.meaning(share.name).overhead, Some(Overhead::GarbageCollection | Overhead::Compilation))
    };
    let longest = job.ranks_in_step(step).flat_map(|cell| &cell.stalls).filter(is_foreign);
    let function = longest.max_by(|a, b| a.time.total_cmp(&b.time))?.name;
    let in_routine = |cell: &RankStep| {
        let routines = cell.stalls.iter().filter(|share| job.names.meaning(share.name).routine.is_some());
        stats::max(routines.map(|share| share.time).chain([0.0]))
    };
    let excess_of = |rank: usize| {
        let usual = usual_steps.iter().filter_map(|&step| Some(time_in(&job.rank_step(rank, step)?.stalls, function)));
        let Some(cell) = job.rank_step(rank, step) else { return 0.0 };
        let own = time_in(&cell.stalls, function) - stats::median(usual);
        // A routine's idle time includes that of all it calls.
        let may_be_inside = in_routine(cell) >= own && cell.idle < in_routine(cell) + 0.9 * own;
        if may_be_inside { 0.0 } else { own }
    };
    let excesses: Vec<f64> = (0..job.ranks.len()).map(excess_of).collect();
    let most = Some(stats::max(excesses.iter().copied())).filter(|most| *most > 0.0)?;
    let is_everywhere = strikes_every_rank(view, function, &[step], &usual_steps, most);
    let ranks: Vec<usize> = (0..excesses.len()).filter(|&rank| is_everywhere || excesses[rank] >= 0.4 * most).collect();
    Some(Candidate {
        names: vec![(function, most)],
        ratio: 1.0 + most / view.step_time,
        excess: most,
        is_against_peers: false,
        adjustments: ranks.iter().map(|&rank| Adjustment::CutIdle { rank, step, ns: excesses[rank] }).collect(),
        ..Candidate::of(Fault::LateHost, ranks, vec![step], Pattern::Intermittent)
    })
}
