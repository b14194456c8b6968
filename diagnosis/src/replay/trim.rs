//! Where a long stage has its extra work: everywhere, or in a few places, such as the loss or one chunk of the model.

use crate::stats;

/// Stretches of two stages that are this close in length do the same work.
const SAME_WITHIN: f64 = 1.08;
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
    /// The stages block at different places, so only the lengths of their stretches can be compared.
    pub(super) fn factors(self, shares: &[f64], model: &[f64]) -> Option<Vec<f64>> {
        let normal = stats::sorted(model.iter().map(|share| share * self.kept));
        let are_same = |a: f64, b: f64| a.max(b) <= SAME_WITHIN * a.min(b);
        let work_where = |holds: &dyn Fn(f64) -> bool| stats::sum(shares.iter().copied().filter(|share| holds(*share)));

        // Had all stretches grown, one could pass for a longer one of the model, but none for its shortest.
        let mut below = 0.0;
        let shortest = *normal.iter().find(|share| {
            below += **share;
            below >= LEAST_SHARE * self.kept
        })?;
        let is_local = work_where(&|share| are_same(share, shortest)) >= LEAST_SHARE;

        let is_normal = |share: f64| {
            let next = normal.partition_point(|other| *other < share);
            normal[next.saturating_sub(1)..].iter().take(2).any(|other| are_same(share, *other))
        };
        let factor = 1.0 - (1.0 - self.kept) / work_where(&|share| !is_normal(share));
        (is_local && factor > 0.0)
            .then(|| shares.iter().map(|&share| if is_normal(share) { 1.0 } else { factor }).collect())
    }
}
