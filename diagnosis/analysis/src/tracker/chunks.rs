//! The faults of a long job, merged from what its chunks find.

use std::ops::Range;

use super::record::FaultRecord;
use super::signature::{Match, Signature, pair};
use crate::assessment::{Assessment, Costed};
use crate::describe::{self, Draft};
use crate::detect::Severity;
use crate::job::{Job, StepList};
use crate::report::{Cause, Finding, Pattern};
use crate::stats;
use crate::thresholds::Thresholds;

/// A later chunk's words replace an earlier one's if the fault cost this much more in it.
const CLEARER_RATIO: f64 = 2.0;

#[derive(Default)]
pub(crate) struct ChunkFaults(Vec<ChunkFault>);

/// A fault in one chunk, or in several.
struct ChunkFault {
    record: FaultRecord,
    /// The evidence needs a chunk's rows, so it is written while one is loaded.
    draft: Draft,
    /// The time that the fault cost in that chunk.
    draft_ns: f64,
    is_from_start: bool,
    is_severe: bool,
    /// Whether any chunk took it for a finding.
    is_finding: bool,
}

impl ChunkFault {
    /// `None` unless it has some of the chunk's `own` steps.
    fn new(job: &Job, costed: &Costed, own: &Range<usize>, times: &[f64]) -> Option<Self> {
        let (candidate, first, last) = (&costed.candidate, job.steps[own.start], job.steps[own.end - 1]);
        let is_own = |step| (first..=last).contains(&step);
        let mut record = FaultRecord::measure(Signature::of(job, candidate), (job, times), costed, is_own);
        let (first_own, mut draft) = (*record.steps.first()?, describe::draft(job, costed));
        if !record.signature.is_drift {
            record.signature.first_step = first_own;
            let source = format!("these figures are from steps {first} to {last}, and those around them");
            draft.finding.evidence.push(source);
        }
        Some(Self {
            draft_ns: record.lost_ns,
            record,
            draft,
            is_from_start: candidate.pattern == Pattern::Persistent && own.start == 0,
            is_severe: candidate.severity == Severity::High,
            is_finding: costed.is_finding,
        })
    }

    fn compare(&self, new: &Self, thresholds: &Thresholds) -> Match {
        self.record.signature.compare(&new.record.signature, thresholds)
    }

    fn is_drift(&self) -> bool {
        self.record.signature.is_drift
    }

    fn is_lasting(&self) -> bool {
        self.record.signature.is_lasting
    }

    fn rank_count(&self) -> usize {
        self.record.signature.ranks.len()
    }

    fn merge(&mut self, other: &Self, share: f64) {
        self.record.merge(&other.record, share);
        self.is_severe |= other.is_severe;
        self.is_finding |= other.is_finding;
    }

    /// The earlier chunk's words stay, since they show the onset, unless that chunk saw little of the fault.
    fn continue_with(&mut self, later: Self, thresholds: &Thresholds) {
        let is_clearer = later.draft_ns > CLEARER_RATIO * self.draft_ns || later.rank_count() > self.rank_count();
        let has_all_ranks = later.compare(self, thresholds) == Match::Contains;
        self.merge(&later, 1.0);
        if is_clearer && has_all_ranks {
            let (own, new) = (&mut self.record.signature, later.record.signature);
            (own.ranks, own.names, self.draft, self.draft_ns) = (new.ranks, new.names, later.draft, later.draft_ns);
        }
    }

    fn finding(mut self, all_steps: &StepList, total_ns: f64, thresholds: &Thresholds) -> Finding {
        let steps = &self.record.steps;
        let (first, last) = (steps[0], steps[steps.len() - 1]);
        let spanned = all_steps.iter().filter(|step| (first..=last).contains(step)).count();
        let is_dense = steps.len() as f64 >= thresholds.merging.min_lasting_share * spanned as f64;
        self.draft.finding.pattern = match self.is_lasting() && is_dense {
            _ if self.is_drift() => Pattern::Drift,
            true if self.is_from_start => Pattern::Persistent,
            true => Pattern::Onset,
            false => Pattern::Intermittent,
        };
        self.draft.finding.first_step = Some(self.record.signature.first_step);
        self.record.finding(self.draft, all_steps.last() == Some(last), total_ns)
    }
}

impl ChunkFaults {
    /// Adds what a chunk has found in its `own` steps. Returns the time that those faults cost there, one by one.
    pub(crate) fn add(&mut self, job: &Job, assessment: &Assessment, own: &Range<usize>) -> f64 {
        // A drift is followed while it is still too small for a finding.
        let kept = assessment.candidates.iter().filter(|costed| costed.is_finding || costed.candidate.drift.is_some());
        let observed = kept.filter_map(|costed| ChunkFault::new(job, costed, own, &assessment.step_times));
        let (drifts, others): (Vec<_>, Vec<_>) = observed.partition(ChunkFault::is_drift);
        let lost_ns = stats::sum(drifts.iter().chain(&others).map(|fault| fault.record.lost_ns));
        others.into_iter().for_each(|new| self.add_one(new, job.thresholds));
        self.add_drifts(drifts, job.thresholds);
        lost_ns
    }

    fn add_one(&mut self, new: ChunkFault, thresholds: &Thresholds) {
        let contains = |outer: &ChunkFault, inner: &ChunkFault| outer.compare(inner, thresholds) == Match::Contains;
        let containing = self.0.iter_mut().filter(|known| contains(known, &new));
        if let Some(known) = containing.min_by_key(|known| known.rank_count()) {
            return known.continue_with(new, thresholds);
        }
        // Ranks that slowed down at different times look like one fault once all of them are slow.
        let mut parts = Vec::from_iter(self.0.iter_mut().filter(|known| contains(&new, known)));
        let covered: usize = parts.iter().map(|part| part.rank_count()).sum();
        match &mut parts[..] {
            [_, _, ..] if covered >= new.rank_count() => {
                parts.iter_mut().for_each(|part| part.merge(&new, part.rank_count() as f64 / covered as f64));
            }
            [only] if !(only.is_lasting() && new.is_lasting()) || new.draft.finding.cause == Cause::Communication => {
                only.continue_with(new, thresholds);
            }
            _ => self.0.push(new),
        }
    }

    /// The latest chunk's words stay, since its drift is fitted to all steps so far.
    fn add_drifts(&mut self, mut drifts: Vec<ChunkFault>, thresholds: &Thresholds) {
        let pairs = pair(&self.0, &mut drifts, |known, new| {
            let (own, theirs) = (&known.record, &new.record.signature);
            let may_be_one = own.signature.cause == theirs.cause || own.steps.last() >= Some(&theirs.first_step);
            if known.is_drift() && may_be_one { known.compare(new, thresholds) } else { Match::Different }
        });
        for (known, new) in std::iter::zip(&mut self.0, pairs) {
            let Some(new) = new else { continue };
            let earlier = std::mem::replace(known, new);
            known.merge(&earlier, 1.0);
        }
        self.0.extend(drifts);
    }

    /// The findings of a job with these steps, which took `total_ns`; and the faults that cost too little for one.
    pub(crate) fn findings(
        mut self,
        (steps, total_ns): (&StepList, f64),
        min_cost: f64,
        thresholds: &Thresholds,
    ) -> [Vec<Finding>; 2] {
        // Until a drift has shown as one, it can look like an onset. A true onset goes on beside the drift.
        let mut drifts = Vec::from_iter(self.0.extract_if(.., |fault| fault.is_drift()));
        for drift in &mut drifts {
            let is_its_beginning = |known: &mut ChunkFault| {
                known.compare(drift, thresholds) == Match::Related
                    && known.record.signature.first_step >= drift.record.signature.first_step
                    && known.record.steps.last() < drift.record.steps.first()
            };
            Vec::from_iter(self.0.extract_if(.., is_its_beginning)).iter().for_each(|known| drift.merge(known, 1.0));
        }
        let (mut findings, mut small) = (Vec::new(), Vec::new());
        for fault in self.0.into_iter().chain(drifts) {
            let (is_severe, is_finding) = (fault.is_severe, fault.is_finding);
            let finding = fault.finding(steps, total_ns, thresholds);
            let cost = if finding.pattern == Pattern::Intermittent { finding.cost } else { finding.active_cost };
            if is_severe || (is_finding && cost >= min_cost) { &mut findings } else { &mut small }.push(finding);
        }
        [&mut findings, &mut small].into_iter().for_each(|list| list.sort_by(|a, b| b.cost.total_cmp(&a.cost)));
        [findings, small]
    }
}
