//! How far a job has come, when its ranks' rows do not come together.

use crate::job::Front;
use crate::thresholds::faults::Evaluations;

/// A rank that lags by more steps is not waited for, however short they are. It bounds the rows that are held.
const MAX_LAG: i64 = 1024;

pub(super) struct Pace {
    /// The last step that all ranks have, but for the silent ones.
    pub(super) whole: Option<i64>,
    pub(super) has_ended: bool,
}

/// `first` is the first step that any rank has; `step_ns` is about how long one takes.
pub(super) fn of(fronts: &[Front], first: i64, step_ns: f64, limits: &Evaluations) -> Pace {
    let Some(lead) = fronts.iter().filter_map(|front| front.step).max() else {
        return Pace { whole: None, has_ended: false };
    };
    let patience = ((limits.max_lag_ns / step_ns).ceil() as i64).max(limits.max_lag_steps).min(MAX_LAG);
    let is_awaited = |step: Option<i64>| lead.saturating_sub(step.unwrap_or(first.saturating_sub(1))) <= patience;
    let running = fronts.iter().filter(|front| !front.has_ended).map(|front| front.step);
    // Ranks that have sent nothing yet, and where the job's size is unknown, any that there may be.
    let size = fronts.iter().filter_map(|front| front.world_size).max();
    let unheard = size.is_none_or(|size| size > fronts.len() as i64).then_some(None);
    let slowest = running.chain(unheard).filter(|step| is_awaited(*step)).min();
    Pace { whole: slowest.unwrap_or(Some(lead)), has_ended: slowest.is_none() }
}
