//! Steps that are slow on purpose: warm-up, evaluation and checkpoints.

use crate::job::{Cell, Job};
use crate::stats;
use crate::vocabulary::Routine;

const MOST_WARM_UP_STEPS: usize = 5;
/// A first step this much slower than the ones after it is warming up.
const WARM_UP_RATIO: f64 = 1.15;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Excuse {
    WarmUp,
    Evaluation,
    Checkpoint,
    /// Every rank made far more calls than usual, under no name that says why.
    ExtraWork,
    /// Nothing marks where the first step began, so its start is missing.
    CutShort,
}

pub(super) fn excuses(job: &Job, times: &[f64]) -> Vec<Option<Excuse>> {
    let mut excuses = vec![None; times.len()];
    let usual_time = stats::median(times.iter().copied());
    for (routine, excuse) in [
        (Routine::WarmUp, Excuse::WarmUp),
        (Routine::Evaluation, Excuse::Evaluation),
        (Routine::Checkpoint, Excuse::Checkpoint),
    ] {
        let in_cell = |cell: &Cell| {
            let shares = cell.asides.iter().filter(|share| job.names.meaning(share.name).routine == Some(routine));
            stats::max(shares.map(|share| share.time).chain([0.0]))
        };
        let spent: Vec<f64> = (0..times.len()).map(|step| stats::max(job.cells_of_step(step).map(in_cell))).collect();
        let mentions =
            |cell: &Cell| cell.asides.iter().any(|share| job.names.meaning(share.name).routine == Some(routine));
        let is_mentioned: Vec<bool> = (0..times.len()).map(|step| job.cells_of_step(step).any(mentions)).collect();
        let is_rare = 4 * is_mentioned.iter().filter(|is_mentioned| **is_mentioned).count() < 3 * times.len();
        // What comes in every step, such as activation checkpointing, excuses nothing.
        let usual = stats::quantile(spent.iter().copied(), 0.25);
        for (step, spent) in spent.iter().map(|spent| spent - usual).enumerate() {
            // A log may say that there was one, and not how long it took.
            let spent = if spent == 0.0 && is_mentioned[step] && is_rare { times[step] - usual_time } else { spent };
            if spent < (0.01 * usual_time).max(usual) || times[step] - spent >= 3.0 * usual_time.max(spent) {
                continue;
            }
            excuses[step] = Some(excuse);
            // The others may wait for it at the start of their next step.
            if times.get(step + 1).is_some_and(|next| (0.5 * spent..1.5 * spent).contains(&(next - usual_time)))
                && !job.is_timed
            {
                excuses[step + 1] = Some(excuse);
            }
        }
    }
    let is_cut_short = job.is_timed && times.len() > 4 && job.cells_of_step(0).all(|cell| cell.recorded.is_none());
    // A first step that lacks its start may have been slow without looking so.
    let after_the_first = if is_cut_short { warm_up_steps(&times[1..]) } else { 0 };
    let warm_up = if after_the_first > 0 { after_the_first + 1 } else { warm_up_steps(times) };
    excuses[..warm_up].iter_mut().for_each(|excuse| *excuse = excuse.or(Some(Excuse::WarmUp)));
    if is_cut_short {
        excuses[0] = excuses[0].or(Some(Excuse::CutShort));
    }
    excuses
}

fn warm_up_steps(times: &[f64]) -> usize {
    let most = MOST_WARM_UP_STEPS.max(times.len() / 50).min(times.len().saturating_sub(1) / 2);
    let settled = stats::median(times.iter().skip(most).take(5).copied());
    // In three steps, a slow first one is told from two fast ones only if it is much slower.
    let ratio = if times.len() > 3 { WARM_UP_RATIO } else { 2.0 };
    times[..most].iter().take_while(|time| **time > ratio * settled).count()
}
