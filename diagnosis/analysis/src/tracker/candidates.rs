//! Merges the candidates of one evaluation. That comes before costing, since a fault's parts cost less than the whole.

use super::signature::{Match, Signature};
use crate::detect::candidate::{Candidate, Fault, MAX_NAMES, Severity};
use crate::job::{Drift, Job};
use crate::report::Pattern;

impl Candidate {
    /// Symptoms of one fault as one candidate.
    pub(crate) fn joined(candidates: impl IntoIterator<Item = Candidate>) -> Option<Candidate> {
        let mut candidate = candidates.into_iter().reduce(|mut sum, other| {
            sum.absorb(other);
            sum
        })?;
        for list in [&mut candidate.ranks, &mut candidate.steps] {
            list.sort_unstable();
            list.dedup();
        }
        Some(candidate)
    }

    fn absorb(&mut self, other: Candidate) {
        let share = other.adjustments.len() as f64 / (self.adjustments.len() + other.adjustments.len()).max(1) as f64;
        self.ratio += (other.ratio - self.ratio) * share;
        self.excess += (other.excess - self.excess) * share;
        self.severity = self.severity.max(other.severity);
        if other.pattern == Pattern::Persistent && other.steps.last() < self.steps.first() {
            self.pattern = Pattern::Persistent;
        }
        self.adjustments.extend(other.adjustments);
        self.handovers.extend(other.handovers);
        let known = &mut self.explanation.evidence;
        known.extend(Vec::from_iter(other.explanation.evidence.into_iter().filter(|line| !known.contains(line))));
        self.ranks.extend(other.ranks);
        self.steps.extend(other.steps);
        for name in other.names {
            if self.names.len() < MAX_NAMES && self.names.iter().all(|known| known.0 != name.0) {
                self.names.push(name);
            }
        }
    }
}

/// Adds a candidate, unless one of the first `earlier`, which are those of earlier detectors, explains it.
pub(crate) fn add(job: &Job, candidates: &mut Vec<Candidate>, earlier: usize, new: Candidate) {
    match candidates[..earlier].iter_mut().find(|known| !new.is_residual && explains(job, known, &new)) {
        // The cost of a drift has been measured, and that of a custom fault stated.
        Some(known) if known.drift.is_some() || known.is_custom() => {}
        Some(known) => known.adjustments.extend(new.adjustments),
        None => candidates.push(new),
    }
}

/// One candidate for each fault, once all detectors have run.
pub(crate) fn finish(job: &Job, candidates: Vec<Candidate>) -> Vec<Candidate> {
    let candidates = merged(candidates, |a, b| a.fault == Fault::HotExperts && coincide(job, a, b));
    let candidates = merged(candidates, |a, b| are_parts_of_one_run(job, a, b));
    // Ranks that are late for no known reason while a link is slow are only waiting for it.
    let (unexplained, mut known): (Vec<_>, Vec<_>) =
        candidates.into_iter().partition(|candidate| candidate.fault == Fault::Unexplained);
    let is_bad_link =
        |it: &Candidate| it.fault == Fault::SlowTransfer && it.ratio >= job.thresholds.merging.min_link_ratio;
    for candidate in unexplained {
        match known.iter_mut().find(|known| is_bad_link(known) && explains(job, known, &candidate)) {
            Some(link) => link.adjustments.extend(candidate.adjustments),
            None => known.push(candidate),
        }
    }
    known
}

/// Joins the candidates of one kind that `belong_together` pairs.
pub(crate) fn merged(
    candidates: Vec<Candidate>,
    belong_together: impl Fn(&Candidate, &Candidate) -> bool,
) -> Vec<Candidate> {
    let mut groups: Vec<Vec<Candidate>> = Vec::new();
    for new in candidates {
        match groups.iter_mut().find(|group| group[0].fault == new.fault && belong_together(&group[0], &new)) {
            Some(group) => group.push(new),
            None => groups.push(vec![new]),
        }
    }
    groups.into_iter().filter_map(Candidate::joined).collect()
}

/// Ranks that are slow in the same steps, and by about as much, share one fault, such as their node's.
pub(crate) fn are_alike(job: &Job, a: &Candidate, b: &Candidate) -> bool {
    // Stages of different lengths lose different times to one slowness, and hot experts are hot to different degrees.
    let are_as_slow = a.fault == Fault::SlowWork && are_close(job, a.ratio - 1.0, b.ratio - 1.0);
    coincide(job, a, b) && (are_close(job, a.excess, b.excess) || are_as_slow || a.fault == Fault::HotExperts)
}

/// Whether both begin and end at about the same steps.
pub(crate) fn coincide(job: &Job, a: &Candidate, b: &Candidate) -> bool {
    let limits = &job.thresholds.merging;
    let max_offset = (limits.max_offset_steps as f64).max(limits.max_offset_share * a.steps.len() as f64);
    let near =
        |a: Option<&usize>, b: Option<&usize>| a.zip(b).is_some_and(|(a, b)| a.abs_diff(*b) as f64 <= max_offset);
    near(a.steps.first(), b.steps.first()) && near(a.steps.last(), b.steps.last())
}

fn are_close(job: &Job, a: f64, b: f64) -> bool {
    a.max(b) <= job.thresholds.merging.max_excess_ratio * a.min(b)
}

fn contains(job: &Job, outer: &Candidate, inner: &Candidate) -> bool {
    Signature::of(job, outer).compare(&Signature::of(job, inner), job.thresholds) == Match::Contains
}

/// Whether `later` is a symptom of `known`, or a leftover: a part of it that its what-if did not remove.
fn explains(job: &Job, known: &Candidate, later: &Candidate) -> bool {
    // A loader that is too slow in every step is slower still in some.
    let overhead = known.overhead(job).filter(|_| job.shows_only_pace() && known.severity != Severity::Low);
    if overhead.is_some() && overhead == later.overhead(job) && known.is_lasting() && !later.is_lasting() {
        return true;
    }
    if let Some(drift) = &known.drift {
        return is_leftover_of_drift(job, known, drift, later);
    }
    let is_leftover = || {
        (later.fault == known.fault && !later.ranks.is_empty())
            && (later.excess < known.excess || later.is_lasting())
            && later.steps.iter().all(|step| known.has_step(*step))
            && contains(job, known, later)
    };
    let begins_with_it = known.pattern != Pattern::Persistent
        && coincide(job, known, later)
        && later.steps[0].abs_diff(known.steps[0]) <= 1;
    let is_vague = later.fault == Fault::Unexplained || (later.names.is_empty() && later.ranks.is_empty());
    let is_wider_link = || {
        [known.fault, later.fault] == [Fault::SlowTransfer; 2]
            && (later.ranks.is_empty() || known.ranks.is_empty() || contains(job, later, known))
    };
    known.severity != Severity::Low
        && (!known.is_custom() || known.is_as_large_as(job, later))
        && (is_leftover() || (begins_with_it && (is_vague || is_wider_link())))
}

/// The same for a drift. A jump on top of a drift is a second fault.
fn is_leftover_of_drift(job: &Job, known: &Candidate, drift: &Drift, later: &Candidate) -> bool {
    let is_within = |inner: &Candidate, outer: &Candidate| inner.ranks.iter().all(|rank| outer.ranks.contains(rank));
    let may_be_it = [known.fault, Fault::Unexplained].contains(&later.fault)
        && (is_within(later, known) || (later.fault == Fault::SlowTransfer && is_within(known, later)));
    // Work can hide a transfer's growth from the step time, and then the curve does not reach back to its start.
    let may_be_hidden_start = [known.fault, later.fault] == [Fault::SlowTransfer; 2];
    let begins_in_it = later.pattern == Pattern::Onset && later.steps.first() >= known.steps.first();
    let is_small = later.excess < job.thresholds.merging.max_drift_leftover * (drift.curve.base + drift.curve.peak);
    may_be_it && later.is_lasting() && (is_small || ((begins_in_it || may_be_hidden_start) && !drift.curve.has_jumped))
}

/// Whether noise has cut a lasting fault in two: one part begins where the other ends, and is about as large.
fn are_parts_of_one_run(job: &Job, a: &Candidate, b: &Candidate) -> bool {
    let meet = |a: &Candidate, b: &Candidate| a.steps.last().map(|last| last + 1) == b.steps.first().copied();
    [a, b].iter().all(|candidate| matches!(candidate.pattern, Pattern::Persistent | Pattern::Onset))
        && (meet(a, b) || meet(b, a))
        && are_close(job, a.excess, b.excess)
        && (contains(job, a, b) && contains(job, b, a))
}
