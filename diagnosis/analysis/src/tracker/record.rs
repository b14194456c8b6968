//! A fault over several evaluations, as data.

use super::signature::Signature;
use crate::assessment::Costed;
use crate::describe::{Draft, words};
use crate::job::Job;
use crate::report::{Finding, Pattern};
use crate::stats;

pub(crate) struct FaultRecord {
    pub(crate) signature: Signature,
    /// The steps that have it, in order.
    pub(crate) steps: Vec<i64>,
    /// The time that it has cost.
    pub(crate) lost_ns: f64,
    /// The time of its steps.
    pub(crate) active_ns: f64,
}

impl FaultRecord {
    pub(crate) fn new(signature: Signature) -> Self {
        Self { signature, steps: Vec::new(), lost_ns: 0.0, active_ns: 0.0 }
    }

    /// The part of a candidate that lies in the steps whose numbers `is_taken` accepts. `times` has all loaded steps.
    pub(crate) fn measure(
        signature: Signature,
        (job, times): (&Job, &[f64]),
        Costed { candidate, cost, .. }: &Costed,
        is_taken: impl Fn(i64) -> bool,
    ) -> Self {
        let taken = Vec::from_iter(candidate.steps.iter().copied().filter(|&step| is_taken(job.steps[step])));
        let weight = |&step: &usize| {
            job.mean_of(step) as f64 * candidate.drift.as_ref().map_or(1.0, |drift| drift.curve.at(job.steps[step]))
        };
        let of_all = stats::sum(candidate.steps.iter().map(weight));
        let share = if of_all > 0.0 { stats::sum(taken.iter().map(weight)) / of_all } else { 0.0 };
        Self {
            signature,
            steps: job.step_numbers(&taken),
            lost_ns: cost * stats::sum(times.iter().copied()) * share,
            active_ns: stats::sum(taken.iter().map(|&step| times[step])),
        }
    }

    /// Adds the steps of another observation of this fault, and this `share` of the time that it lost.
    pub(crate) fn merge(&mut self, other: &Self, share: f64) {
        let is_in_order = self.steps.last() < other.steps.first();
        self.steps.extend(&other.steps);
        if !is_in_order {
            self.steps.sort();
            self.steps.dedup();
        }
        self.lost_ns += share * other.lost_ns;
        self.active_ns += other.active_ns;
        self.signature.first_step = self.signature.first_step.min(other.signature.first_step);
        self.signature.is_lasting |= other.signature.is_lasting;
    }

    /// The share of `total_ns` that it has cost.
    pub(crate) fn cost(&self, total_ns: f64) -> f64 {
        (self.lost_ns / total_ns.max(1.0)).clamp(0.0, 1.0)
    }

    /// Completes a draft with this record's steps and costs. The draft gives the pattern and the first step.
    ///
    /// `goes_on` says that the job's last step has the fault.
    pub(crate) fn finding(&self, Draft { mut finding, says_when }: Draft, goes_on: bool, total_ns: f64) -> Finding {
        if let Some(first) = finding.first_step.filter(|_| says_when) {
            let ranges = words::numbered("step", &self.steps);
            finding.summary += &words::when(finding.pattern, first, &self.steps, &ranges, goes_on);
        }
        Finding {
            last_step: self.steps.last().copied(),
            steps: if finding.pattern == Pattern::Intermittent { self.steps.clone() } else { Vec::new() },
            cost: self.cost(total_ns),
            active_cost: self.cost(self.active_ns.min(total_ns)),
            ..finding
        }
    }
}
