//! Who comes last to the collectives. It needs no model and no common clock, and it works on a single step.

use itertools::Itertools;
use statrs::distribution::{Binomial, DiscreteCDF};

use super::{Job, Op};

/// How often some ranks came last.
#[derive(Clone, Copy, Default)]
pub(crate) struct Arrivals {
    /// The collectives that they shared with other ranks.
    pub(crate) total: u64,
    /// Those to which one of them came last.
    pub(crate) last: u64,
    /// How many that would be if all members were alike.
    pub(crate) by_chance: f64,
}

impl Arrivals {
    /// `ranks` and `steps` have to be sorted.
    pub(crate) fn of(job: &Job, ranks: &[usize], steps: &[usize]) -> Self {
        let is_theirs = |rank: usize| ranks.binary_search(&rank).is_ok();
        let counts = |op: &&Op| !op.is_p2p && steps.binary_search(&op.step).is_ok();
        let ops = ranks.iter().flat_map(|&rank| job.ops_of(rank));
        let matches = ops.filter(counts).filter_map(|op| op.matched).sorted_unstable();
        let mut arrivals = Self::default();
        for (theirs, index) in matches.dedup_with_count() {
            let matched = &job.matches[index];
            if theirs < matched.ops.len() {
                arrivals.total += 1;
                arrivals.last += u64::from(is_theirs(job.last_arrival(matched)));
                arrivals.by_chance += theirs as f64 / matched.ops.len() as f64;
            }
        }
        arrivals
    }

    /// The probability of coming last at least so often, if all members were alike and each arrival a new draw.
    pub(crate) fn p_value(&self) -> f64 {
        let draws = Binomial::new(self.by_chance / self.total as f64, self.total).ok();
        draws.zip(self.last.checked_sub(1)).map_or(1.0, |(draws, fewer)| draws.sf(fewer))
    }
}
