//! What one look at the latest steps shows, and how sure it is.

use lagline_core::Result;

use crate::assessment::{self, Costed};
use crate::describe;
use crate::detect::{Detectors, Fault, Severity};
use crate::job::{Job, RankStep};
use crate::names::Name;
use crate::report::{Cause, Finding, Pattern};
use crate::stats;

/// A fault that begins after fewer steps may be part of warming up.
const LEAST_STEPS_BEFORE: usize = 4;
/// The cost at which a few slow steps are enough; and the same for one device.
const PLAIN_COST: f64 = 0.15;
const CLEAR_COST: f64 = 0.08;
/// Excesses that differ by less than this factor are no hiccups.
const LEVEL_WITHIN: f64 = 1.15;
/// One stall is told if it has a culprit and a name, and lost this much.
const LONG_STALL_NS: f64 = 1e9;

pub(super) struct Look<'a> {
    pub(super) job: &'a Job<'a>,
    pub(super) sightings: Vec<Sighting>,
    /// Whether the job has no steps but these.
    pub(super) is_whole_job: bool,
    /// The steps that have no exclusion.
    pub(super) judged: Vec<i64>,
}

/// One candidate of the diagnosis.
pub(super) struct Sighting {
    costed: Costed,
    pub(super) cause: Cause,
    pub(super) ranks: Vec<i64>,
    /// The judged steps that have it.
    pub(super) steps: Vec<i64>,
    /// How many of them come in a row, up to the last judged step.
    pub(super) run: usize,
    /// The time that it loses in one of them.
    pub(super) lost_ns: f64,
    /// Its share of their time: alone, and once all else is fixed.
    pub(super) costs: (f64, f64),
    has_steps_before: bool,
}

impl<'a> Look<'a> {
    pub(super) fn at(job: &'a Job<'a>, detectors: &Detectors, is_whole_job: bool) -> Result<Self> {
        let assessment = assessment::assess(job, detectors, 0.0)?;
        let (times, exclusions) = (&assessment.step_times, &assessment.exclusions);
        let judged: Vec<usize> = (0..job.steps.len()).filter(|&step| exclusions[step].is_none()).collect();
        let whole = stats::sum(times.iter().copied());
        let sight = |costed: Costed| {
            let candidate = &costed.candidate;
            let steps: Vec<usize> =
                candidate.steps.iter().copied().filter(|&step| exclusions[step].is_none()).collect();
            let run = steps.iter().rev().zip(judged.iter().rev()).take_while(|(a, b)| a == b).count();
            let struck = stats::sum(candidate.steps.iter().map(|&step| times[step]));
            let share = |cost: f64| if struck > 0.0 { (cost * whole / struck).min(1.0) } else { 0.0 };
            Sighting {
                cause: candidate.fault.cause(),
                ranks: job.rank_numbers(&candidate.ranks),
                steps: job.step_numbers(if steps.is_empty() { &candidate.steps } else { &steps }),
                run,
                lost_ns: costed.cost * whole / candidate.steps.len().max(1) as f64,
                costs: (share(costed.cost), share(costed.cost_when_last)),
                has_steps_before: judged.len() - run >= LEAST_STEPS_BEFORE,
                costed,
            }
        };
        let mut sightings: Vec<Sighting> = assessment.candidates.into_iter().map(sight).collect();
        // The wait for a rank whose rows are missing looks like a slow network.
        let lacks_ranks = judged.last().is_some_and(|&step| job.ranks_in_step(step).count() < job.size());
        let is_a_wait = |it: &Sighting| lacks_ranks && it.cause == Cause::Communication && it.ranks.is_empty();
        sightings.retain(|sighting| !sighting.steps.is_empty() && !is_a_wait(sighting));
        Ok(Self { job, sightings, is_whole_job, judged: job.step_numbers(&judged) })
    }
}

impl Sighting {
    /// The first step of a drift or of the run that is going on, or else its last step.
    pub(super) fn onset(&self) -> i64 {
        let of_drift = self.costed.candidate.drift.as_ref().map(|drift| drift.curve.first_step());
        of_drift.unwrap_or(self.steps[self.steps.len() - self.run.max(1)])
    }

    pub(super) fn is_drift(&self) -> bool {
        self.costed.candidate.pattern == Pattern::Drift
    }

    /// The cost of a drift since it began. The latest steps have more of it than the others had.
    pub(super) fn cost_of_drift(&self) -> Option<f64> {
        let curve = &self.costed.candidate.drift.as_ref()?.curve;
        let share = |excess: f64| excess / (curve.base + excess);
        Some(self.costs.0 * share(curve.mean()) / share(self.costed.candidate.excess)).filter(|cost| *cost <= 1.0)
    }

    pub(super) fn last_step(&self) -> i64 {
        self.steps[self.steps.len() - 1]
    }

    pub(super) fn is_rare(&self) -> bool {
        self.costed.candidate.pattern == Pattern::Intermittent && self.run < 2
    }

    /// Whether the diagnosis would call it a finding, in a capture that begins at its onset.
    pub(super) fn costs_enough(&self, job: &Job, min_cost: f64) -> bool {
        let candidate = &self.costed.candidate;
        candidate.severity != Severity::Low && assessment::costs_enough(job, candidate, self.costs, min_cost)
    }

    /// Whether the diagnosis calls it a finding in these steps as they are.
    pub(super) fn is_finding(&self, job: &Job, min_cost: f64) -> bool {
        assessment::costs_enough(job, &self.costed.candidate, (self.costed.cost, self.costed.cost_when_last), min_cost)
    }

    /// Whether it is too large to be the noise that looking at every step is bound to find.
    pub(super) fn is_plain(&self, job: &Job) -> bool {
        let candidate = &self.costed.candidate;
        let has_culprit =
            !self.ranks.is_empty() && (candidate.fault != Fault::Unexplained || candidate.is_against_peers);
        let (cost, is_noisy) = (self.costs.0, job.runs_on_cpus());
        let is_large = cost >= PLAIN_COST || (cost >= CLEAR_COST && has_culprit && !is_noisy);
        if !self.has_steps_before || !is_large || self.run < 2 || self.is_drift() {
            return false;
        }
        if !has_culprit {
            return !is_noisy && self.run >= 3;
        }
        // A hiccup strikes one part of one step, by any amount. Two in a row on one rank are common in a long job.
        let parts = self.parts_that_stay_slow(job);
        let is_level = |excess: &Vec<f64>| excess.windows(2).any(|pair| pair[1] <= LEVEL_WITHIN * pair[0]);
        match self.run {
            2 => cost >= PLAIN_COST && parts.len() >= 2,
            3 => parts.len() >= 2 || parts.iter().any(|excess| !is_noisy || is_level(excess)),
            _ => !is_noisy || !parts.is_empty(),
        }
    }

    /// The culprit's kernels, phases or functions that are slow in each step of the run, with their excess, least first.
    fn parts_that_stay_slow(&self, job: &Job) -> Vec<Vec<f64>> {
        let candidate = &self.costed.candidate;
        let cells = |is_slow: bool| {
            let is_taken = move |step: &usize| match is_slow {
                true => self.steps[self.steps.len() - self.run..].contains(&job.steps[*step]),
                false => job.steps[*step] < self.onset(),
            };
            (0..job.steps.len()).filter(is_taken).filter_map(|step| job.rank_step(candidate.ranks[0], step))
        };
        let excess = |time: &dyn Fn(&RankStep) -> f64, typical: f64| {
            let usual = stats::median(cells(false).map(time));
            let excess = stats::sorted(cells(true).map(|cell| time(cell) - usual));
            (excess.len() == self.run && excess[0] >= 0.4 * typical).then_some(excess)
        };
        if candidate.names.is_empty() || candidate.fault == Fault::SlowTransfer {
            return Vec::from_iter(excess(&|cell| cell.length - cell.slack(), candidate.excess));
        }
        let of_name = |&(name, typical): &(Name, f64)| {
            let time = |cell: &RankStep| {
                let shares = if candidate.fault == Fault::LateHost { &cell.stalls } else { &cell.work };
                shares.iter().find(|share| share.name == name).map_or(0.0, |share| share.time)
            };
            excess(&time, typical)
        };
        // A stall is counted both under its function and under that one's caller.
        let most = if candidate.fault == Fault::LateHost { 1 } else { usize::MAX };
        let large = candidate.names.iter().filter(|(_, ns)| *ns >= 0.15 * candidate.names[0].1);
        large.filter_map(of_name).take(most).collect()
    }

    /// Whether single steps of it are more than hiccups. On a CPU, any rank is slow now and then.
    pub(super) fn is_explained(&self, job: &Job) -> bool {
        let candidate = &self.costed.candidate;
        match candidate.fault {
            Fault::LateHost => self.names_a_chore(job) || (!job.runs_on_cpus() && !candidate.names.is_empty()),
            Fault::Unexplained | Fault::MoreWork => false,
            Fault::Custom(_) => true,
            _ => !job.runs_on_cpus() && !self.ranks.is_empty(),
        }
    }

    pub(super) fn is_long_stall(&self, job: &Job) -> bool {
        let is_severe = self.costed.candidate.severity == Severity::High && self.lost_ns >= LONG_STALL_NS;
        is_severe && !self.ranks.is_empty() && self.names_a_chore(job)
    }

    fn names_a_chore(&self, job: &Job) -> bool {
        self.costed.candidate.names.iter().take(2).any(|(name, _)| job.names.meaning(*name).overhead.is_some())
    }

    /// The finding from step `first` on, at this cost.
    pub(super) fn finding(mut self, job: &Job, first: i64, cost: f64) -> Finding {
        let candidate = &mut self.costed.candidate;
        let is_from_the_start = candidate.pattern == Pattern::Persistent && self.steps[0] >= first;
        if !is_from_the_start && candidate.pattern != Pattern::Drift && self.steps.last() >= Some(&first) {
            candidate.steps.retain(|&step| job.steps[step] >= first);
            let is_one_run = self.run >= 2 && self.steps[self.steps.len() - self.run] <= first;
            if is_one_run || candidate.pattern == Pattern::Persistent {
                candidate.pattern = Pattern::Onset;
            }
        }
        (self.costed.cost, self.costed.cost_when_last) = (cost, self.costs.1.min(1.0) * scale(cost, self.costs.0));
        self.costed.active_cost = if self.costed.candidate.is_lasting() { cost } else { self.costs.0 };
        describe::finding(job, &self.costed)
    }
}

fn scale(to: f64, from: f64) -> f64 {
    if from > 0.0 { (to / from).min(1.0) } else { 1.0 }
}
