//! Where a long stage has its extra work: everywhere, or in a few places, such as the loss or one chunk of the model.

use crate::stats;
use crate::thresholds::Thresholds;

/// The paces that are tried.
const PACE_STEP: f64 = 1.02;
const MAX_PACE: f64 = 16.0;

/// How a long stage is cut down to size.
#[derive(Clone, Copy)]
pub(crate) struct Trim {
    /// A rank of a normal stage.
    pub(crate) model: usize,
    /// The normal stage's work over the long one's.
    pub(crate) kept: f64,
}

/// What to multiply each of a long stage's segments by, to have as much work as the `model`'s segments.
///
/// The stages block at different places, so only the lengths of their segments can be compared. At some pace most
/// of them are the model's over again, and the others make up the difference. Else all are alike too long.
pub(super) fn factors(thresholds: &Thresholds, lengths: &[f64], model: impl Iterator<Item = f64>) -> Vec<f64> {
    let work_segments = &thresholds.work_segments;
    let model = stats::sorted(model);
    let (total, goal) = (stats::sum(lengths.iter().copied()), stats::sum(model.iter().copied()));
    let even = if total > 0.0 { goal / total } else { 1.0 };
    let mut by_length: Vec<usize> = (0..lengths.len()).collect();
    by_length.sort_by(|&a, &b| lengths[a].total_cmp(&lengths[b]));
    let paces = std::iter::successors(Some(1.0 / work_segments.same_work_within), |pace| Some(pace * PACE_STEP));
    let fits = paces.take_while(|pace| *pace < MAX_PACE.min(2.0 / even));
    let best = fits
        .map(|pace| pair(lengths, &by_length, &model, pace, work_segments.same_work_within))
        .max_by(|a, b| a.closeness.total_cmp(&b.closeness));
    let counterparts = best.map_or(Vec::new(), |best| best.counterparts);

    let paired = || std::iter::zip(lengths, &counterparts).filter_map(|(own, theirs)| Some((*own, (*theirs)?)));
    let (own, theirs) = (stats::sum(paired().map(|pair| pair.0)), stats::sum(paired().map(|pair| pair.1)));
    if theirs <= work_segments.min_paired_share * goal || total - own < work_segments.min_unpaired_share * total {
        return vec![even; lengths.len()];
    }
    let rest = (goal - theirs) / (total - own);
    counterparts.iter().map(|counterpart| if counterpart.is_some() { theirs / own } else { rest }).collect()
}

struct Fit {
    /// For each segment, the length of the model's that it is paired with.
    counterparts: Vec<Option<f64>>,
    /// The model's work that was paired, each segment counting for less the more it is off.
    closeness: f64,
}

/// Pairs segments, one to one, with those of the sorted `model` that they are `pace` times as long as.
fn pair(lengths: &[f64], by_length: &[usize], model: &[f64], pace: f64, within: f64) -> Fit {
    let mut fit = Fit { counterparts: vec![None; lengths.len()], closeness: 0.0 };
    let mut model = model.iter().copied().peekable();
    for &segment in by_length {
        let length = lengths[segment] / pace;
        while model.next_if(|theirs| theirs * within < length).is_some() {}
        if let Some(theirs) = model.next_if(|theirs| *theirs <= length * within && *theirs > 0.0) {
            fit.counterparts[segment] = Some(theirs);
            fit.closeness += theirs * (1.0 - 0.5 * (length / theirs).ln().abs() / within.ln());
        }
    }
    fit
}
