//! Where a long stage has its extra work: everywhere, or in a few places, such as the loss or one chunk of the model.

use crate::stats;

/// Stretches of two stages that are this close in length do the same work.
const SAME_WITHIN: f64 = 1.08;
/// The step between the paces that are tried.
const PACE_STEP: f64 = 1.02;
/// Stretches that hold less than this share of the work say nothing about their stage.
const LEAST_SHARE: f64 = 0.03;

/// How a long stage is cut down to size.
#[derive(Clone, Copy)]
pub(crate) struct Trim {
    /// A rank of a normal stage.
    pub(crate) model: usize,
    /// The normal stage's work over the long one's.
    pub(crate) kept: f64,
}

impl Trim {
    /// What to multiply each stretch by, given each one's share of its stage's work; `None` if all are alike too long.
    ///
    /// The stages block at different places, so only the lengths of their stretches can be compared. At some pace
    /// most of them are the model's over again, and the others make up the difference.
    pub(super) fn factors(self, shares: &[f64], model: &[f64]) -> Option<Vec<f64>> {
        let model = stats::sorted(model.iter().map(|share| share * self.kept));
        let mut by_length: Vec<usize> = (0..shares.len()).collect();
        by_length.sort_by(|&a, &b| shares[a].total_cmp(&shares[b]));
        let paces = std::iter::successors(Some(1.0 / SAME_WITHIN), |pace| Some(pace * PACE_STEP));
        let fits = paces.take_while(|pace| *pace < 2.0 / self.kept).map(|pace| pair(shares, &by_length, &model, pace));
        let best = fits.max_by(|a, b| a.closeness.total_cmp(&b.closeness))?;

        let paired = || std::iter::zip(shares, &best.counterparts).filter_map(|(own, theirs)| Some((*own, (*theirs)?)));
        let (own, theirs) = (stats::sum(paired().map(|pair| pair.0)), stats::sum(paired().map(|pair| pair.1)));
        let rest = ((self.kept - theirs) / (1.0 - own)).max(0.0);
        let factor = |counterpart: &Option<f64>| if counterpart.is_some() { theirs / own } else { rest };
        (theirs >= 0.25 * self.kept && 1.0 - own >= LEAST_SHARE).then(|| best.counterparts.iter().map(factor).collect())
    }
}

struct Fit {
    /// For each stretch, the length of the model's that it is paired with.
    counterparts: Vec<Option<f64>>,
    /// The model's work that was paired, each stretch counting for less the more it is off.
    closeness: f64,
}

/// Pairs stretches, one to one, with those of the sorted `model` that they are `pace` times as long as.
fn pair(shares: &[f64], by_length: &[usize], model: &[f64], pace: f64) -> Fit {
    let mut fit = Fit { counterparts: vec![None; shares.len()], closeness: 0.0 };
    let mut model = model.iter().copied().peekable();
    for &stretch in by_length {
        let length = shares[stretch] / pace;
        while model.next_if(|theirs| theirs * SAME_WITHIN < length).is_some() {}
        if let Some(theirs) = model.next_if(|theirs| *theirs <= length * SAME_WITHIN && *theirs > 0.0) {
            fit.counterparts[stretch] = Some(theirs);
            fit.closeness += theirs * (1.0 - 0.5 * (length / theirs).ln().abs() / SAME_WITHIN.ln());
        }
    }
    fit
}
