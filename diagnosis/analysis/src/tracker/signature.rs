//! Whether two observations are of the same fault.

use crate::detect::candidate::Candidate;
use crate::job::Job;
use crate::report::{Cause, Pattern};
use crate::table::Text;
use crate::thresholds::Thresholds;

/// What identifies a fault. It has numbers and names in place of indices, so it holds from one evaluation to the next.
#[derive(Clone)]
pub(crate) struct Signature {
    pub(crate) cause: Cause,
    /// In order.
    pub(crate) ranks: Vec<i64>,
    /// What carries the excess, most of it first.
    pub(crate) names: Vec<Text>,
    pub(crate) first_step: i64,
    pub(crate) is_lasting: bool,
    pub(crate) is_drift: bool,
}

/// How well an observation fits a known fault, the worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Match {
    Different,
    /// More steps, or the rows of more ranks, may have made the diagnosis describe the known fault in this way.
    Related,
    /// The same kind of fault, with further ranks.
    Overlaps,
    /// The same kind of fault, with no further rank.
    Contains,
}

impl Signature {
    pub(crate) fn of(job: &Job, candidate: &Candidate) -> Self {
        // A drift may have begun before the steps that are loaded.
        let of_drift = candidate.drift.as_ref().map(|drift| drift.curve.first_step());
        Self {
            cause: candidate.fault.cause(),
            ranks: job.rank_numbers(&candidate.ranks),
            names: candidate.names.iter().map(|(name, _)| job.names.text(*name).clone()).collect(),
            first_step: of_drift.or(candidate.steps.first().map(|&step| job.steps[step])).unwrap_or_default(),
            is_lasting: candidate.is_lasting(),
            is_drift: candidate.pattern == Pattern::Drift,
        }
    }

    /// How well `new` fits this fault.
    pub(crate) fn compare(&self, new: &Self, thresholds: &Thresholds) -> Match {
        let shared_ranks = new.ranks.iter().filter(|rank| self.ranks.binary_search(rank).is_ok()).count();
        if (self.cause, self.is_drift) == (new.cause, new.is_drift) {
            if self.is_stall_beside(new) || new.is_stall_beside(self) {
                return Match::Different;
            }
            if shared_ranks == new.ranks.len() && self.ranks.is_empty() == new.ranks.is_empty() {
                return Match::Contains;
            }
            // Host stalls, such as garbage collections, move from rank to rank.
            if shared_ranks > 0 || (self.cause == Cause::Host && !self.is_lasting && !new.is_lasting) {
                return Match::Overlaps;
            }
        }
        let may_share_ranks = shared_ranks > 0 || self.ranks.is_empty() || new.ranks.is_empty();
        // The start of a drift is hard to place, so it is not compared.
        let begin_together = (self.is_drift && new.is_drift)
            || self.first_step.abs_diff(new.first_step) <= thresholds.merging.max_offset_steps.unsigned_abs();
        let lacks_cause = [self.cause, new.cause].contains(&Cause::Slowdown);
        let may_share_cause = self.cause == new.cause || (lacks_cause && (shared_ranks > 0 || new.is_drift));
        let is_related = self.is_lasting && may_share_ranks && (begin_together || may_share_cause);
        if is_related { Match::Related } else { Match::Different }
    }

    /// Whether this is a rare host stall in another function than a lasting one, as a collection is beside a slow loader.
    fn is_stall_beside(&self, other: &Self) -> bool {
        let is_elsewhere = !other.names.is_empty() && self.names.first().is_some_and(|top| !other.names.contains(top));
        self.cause == Cause::Host && !self.is_lasting && other.is_lasting && is_elsewhere
    }
}

/// Takes from `observed` at most one observation for each known fault: the last that fits it.
///
/// The faults choose in their order. One gets a [`Match::Related`] observation only after all better fits are taken.
pub(crate) fn pair<K, O>(known: &[K], observed: &mut Vec<O>, compare: impl Fn(&K, &O) -> Match) -> Vec<Option<O>> {
    let mut pairs = Vec::from_iter(known.iter().map(|_| None));
    for needed in [Match::Overlaps, Match::Related] {
        for (fault, paired) in std::iter::zip(known, &mut pairs).filter(|(_, paired)| paired.is_none()) {
            *paired = observed.iter().rposition(|new| compare(fault, new) >= needed).map(|at| observed.remove(at));
        }
    }
    pairs
}

#[cfg(test)]
mod tests {
    use super::Match::{Contains, Different, Overlaps, Related};
    use super::*;

    fn lasting(cause: Cause, ranks: &[i64], name: &str, first_step: i64) -> Signature {
        let (ranks, names) = (ranks.into(), vec![name.into()]);
        Signature { cause, ranks, names, first_step, is_lasting: true, is_drift: false }
    }

    fn stall(ranks: &[i64], name: &str) -> Signature {
        Signature { is_lasting: false, ..lasting(Cause::Host, ranks, name, 90) }
    }

    fn compare(known: &Signature, new: &Signature) -> Match {
        known.compare(new, &Thresholds::default())
    }

    #[test]
    fn cause_ranks_names_and_onset_decide_the_match() {
        let loader = lasting(Cause::Host, &[1, 2], "loader", 10);
        for (new, expected) in [
            (lasting(Cause::Host, &[2], "loader", 50), Contains),
            (lasting(Cause::Host, &[2, 3], "loader", 50), Overlaps),
            (lasting(Cause::Host, &[3], "loader", 10), Different),
            (lasting(Cause::Slowdown, &[2], "step", 50), Related),
            (lasting(Cause::Compute, &[2], "gemm", 11), Related),
            (lasting(Cause::Custom("leak"), &[2], "gemm", 50), Different),
            (stall(&[2], "loader"), Contains),
            (stall(&[2], "gc"), Different),
        ] {
            assert_eq!(compare(&loader, &new), expected, "{:?} {:?}", new.cause, new.ranks);
        }
        assert_eq!(compare(&stall(&[1], "gc"), &stall(&[5], "gc")), Overlaps);
    }

    #[test]
    fn an_observation_goes_to_the_fault_that_it_fits_best() {
        let known = [lasting(Cause::Slowdown, &[2], "step", 10), lasting(Cause::Compute, &[2], "gemm", 10)];
        let mut observed = vec![lasting(Cause::Compute, &[2], "gemm", 10), stall(&[7], "gc")];
        let pairs = pair(&known, &mut observed, compare);
        assert_eq!(Vec::from_iter(pairs.iter().map(|it| it.as_ref().map(|it| it.cause))), [None, Some(Cause::Compute)]);
        assert_eq!(observed.len(), 1);
    }
}
