//! What one evaluation of the latest steps shows, and how strong the evidence for each fault is.

use std::cmp::Ordering;

use lagline_core::Result;

use crate::assessment::{self, Costed};
use crate::describe::{self, Draft};
use crate::detect::{Detectors, Exclusion, Fault, Severity};
use crate::job::{Job, RankStep};
use crate::names::Name;
use crate::report::{Cause, Pattern};
use crate::stats;
use crate::tracker::{FaultRecord, Signature};

pub(super) struct Evaluation<'a> {
    pub(super) job: &'a Job<'a>,
    pub(super) observations: Vec<Observation>,
    /// Whether the job has no steps but these.
    pub(super) is_whole_job: bool,
    /// The steps that have no exclusion.
    pub(super) judged: Vec<i64>,
    /// The first and the latest steps with a checkpoint or an evaluation of the model. Only a user's detector examines those.
    pub(super) routines: Vec<i64>,
    step_times: Vec<f64>,
}

/// One candidate of an evaluation.
pub(super) struct Observation {
    costed: Costed,
    /// Its first step is that of a drift or of the current run, or else the latest occurrence.
    pub(super) signature: Signature,
    /// The judged steps that have it.
    pub(super) steps: Vec<i64>,
    /// How many of them come in a row, up to the last judged step.
    pub(super) run: usize,
    /// The time that it loses in one of its steps.
    lost_ns: f64,
    /// The share of their time that fixing it alone would save.
    pub(super) cost: f64,
    /// The same, once all other faults are fixed.
    cost_when_last: f64,
}

impl<'a> Evaluation<'a> {
    pub(super) fn of(job: &'a Job<'a>, detectors: &Detectors, is_whole_job: bool) -> Result<Self> {
        let assessment = assessment::assess(job, detectors, 0.0)?;
        let (times, is_judged) = (&assessment.step_times, |step: &usize| assessment.exclusions[*step].is_none());
        let judged = Vec::from_iter((0..job.steps.len()).filter(is_judged));
        let total_ns = stats::sum(times.iter().copied());
        let observe = |costed: Costed| {
            let candidate = &costed.candidate;
            let steps = Vec::from_iter(candidate.steps.iter().copied().filter(is_judged));
            let run = steps.iter().rev().zip(judged.iter().rev()).take_while(|(a, b)| a == b).count();
            let steps = job.step_numbers(if steps.is_empty() { &candidate.steps } else { &steps });
            let mut signature = Signature::of(job, candidate);
            let run_start = *steps.iter().nth_back(run.saturating_sub(1))?;
            signature.first_step = if signature.is_drift { signature.first_step } else { run_start };
            signature.is_lasting |= run > 1;
            let active_ns = stats::sum(candidate.steps.iter().map(|&step| times[step]));
            let share = |cost: f64| if active_ns > 0.0 { (cost * total_ns / active_ns).min(1.0) } else { 0.0 };
            let lost_ns = costed.cost * total_ns / candidate.steps.len() as f64;
            let (cost, cost_when_last) = (share(costed.cost), share(costed.cost_when_last));
            Some(Observation { costed, signature, steps, run, lost_ns, cost, cost_when_last })
        };
        // The wait for a rank whose rows are missing looks like a slow network.
        let lacks_ranks = judged.last().is_some_and(|&step| job.ranks_in_step(step).count() < job.size());
        let is_a_wait = |it: &Signature| lacks_ranks && it.cause == Cause::Communication && it.ranks.is_empty();
        let observations = assessment.candidates.into_iter().filter_map(observe);
        let observations = observations.filter(|it| !is_a_wait(&it.signature)).collect();
        let latest = |exclusion: Exclusion| {
            let steps =
                std::iter::zip(&job.steps, &assessment.exclusions).filter(move |(_, own)| **own == Some(exclusion));
            let latest = steps.clone().rev().take(job.thresholds.evaluations.routine_steps);
            steps.take(1).chain(latest).map(|(step, _)| *step)
        };
        let kinds = [Exclusion::Checkpoint, Exclusion::Evaluation].into_iter().filter(|_| !detectors.is_empty());
        let routines = kinds.flat_map(latest).collect();
        let (judged, step_times) = (job.step_numbers(&judged), assessment.step_times);
        Ok(Self { job, observations, is_whole_job, judged, routines, step_times })
    }
}

impl Observation {
    pub(super) fn is_custom(&self) -> bool {
        self.costed.candidate.is_custom()
    }

    pub(super) fn last_step(&self) -> i64 {
        self.steps[self.steps.len() - 1]
    }

    /// Its part in the steps that `is_taken` accepts, as a record of the fault with this signature.
    pub(super) fn record(
        &self,
        signature: &Signature,
        evaluation: &Evaluation,
        is_taken: impl Fn(i64) -> bool,
    ) -> FaultRecord {
        FaultRecord::measure(signature.clone(), (evaluation.job, &evaluation.step_times), &self.costed, is_taken)
    }

    /// The cost of a drift since it began. The latest steps have more of it than the others had.
    pub(super) fn cost_of_drift(&self) -> Option<f64> {
        let curve = &self.costed.candidate.drift.as_ref()?.curve;
        let share = |excess: f64| excess / (curve.base + excess);
        Some(self.cost * share(curve.mean()) / share(self.costed.candidate.excess)).filter(|cost| *cost <= 1.0)
    }

    /// Whether the diagnosis would call it a finding, in a capture that begins at its onset.
    pub(super) fn costs_enough(&self, job: &Job, min_cost: f64) -> bool {
        let candidate = &self.costed.candidate;
        candidate.severity != Severity::Low
            && assessment::costs_enough(job, candidate, (self.cost, self.cost_when_last), min_cost)
    }

    /// Whether the diagnosis calls it a finding in these steps as they are.
    pub(super) fn is_finding(&self, job: &Job, min_cost: f64) -> bool {
        assessment::costs_enough(job, &self.costed.candidate, (self.costed.cost, self.costed.cost_when_last), min_cost)
    }

    /// Whether it is too large to be the noise that repeated evaluations are bound to find.
    pub(super) fn is_obvious(&self, Evaluation { job, judged, .. }: &Evaluation) -> bool {
        let (candidate, limits, is_noisy) = (&self.costed.candidate, &job.thresholds.early_alerts, job.runs_on_cpus());
        let has_culprit =
            !self.signature.ranks.is_empty() && (candidate.fault != Fault::Unexplained || candidate.is_against_peers);
        let is_large = self.cost >= limits.min_cost || (self.cost >= limits.min_gpu_cost && has_culprit && !is_noisy);
        if judged.len() - self.run < limits.min_steps_before || !is_large || self.run < 2 || self.signature.is_drift {
            return false;
        }
        if !has_culprit {
            return !is_noisy && self.run >= limits.min_steps;
        }
        // A scheduling delay hits one part of one step, by any amount. Two in a row on one rank are common in a long job.
        let parts = self.parts_that_stay_slow(job);
        let is_steady = |excess: &Vec<f64>| excess.windows(2).any(|pair| pair[1] <= limits.max_steady_ratio * pair[0]);
        match self.run.cmp(&limits.min_steps) {
            Ordering::Less => self.cost >= limits.min_cost && parts.len() >= 2,
            Ordering::Equal => parts.len() >= 2 || parts.iter().any(|excess| !is_noisy || is_steady(excess)),
            Ordering::Greater => !is_noisy || !parts.is_empty(),
        }
    }

    /// The culprit's kernels, phases or functions that are slow in each step of the run, with their excess, smallest first.
    fn parts_that_stay_slow(&self, job: &Job) -> Vec<Vec<f64>> {
        let (candidate, limits) = (&self.costed.candidate, &job.thresholds.early_alerts);
        let rank_steps = |is_slow: bool| {
            let is_taken = move |step: &usize| match is_slow {
                true => self.steps[self.steps.len() - self.run..].contains(&job.steps[*step]),
                false => job.steps[*step] < self.signature.first_step,
            };
            (0..job.steps.len()).filter(is_taken).filter_map(|step| job.rank_step(candidate.ranks[0], step))
        };
        let excess = |time: &dyn Fn(&RankStep) -> f64, typical: f64| {
            let usual = stats::median(rank_steps(false).map(time));
            let excess = stats::sorted(rank_steps(true).map(|it| time(it) - usual));
            (excess.len() == self.run && excess[0] >= limits.min_excess_share * typical).then_some(excess)
        };
        if candidate.names.is_empty() || candidate.fault == Fault::SlowTransfer {
            return Vec::from_iter(excess(&|it| it.length - it.slack(), candidate.excess));
        }
        let of_name = |&(name, typical): &(Name, f64)| {
            let time = |it: &RankStep| {
                let shares = if candidate.fault == Fault::LateHost { &it.stalls } else { &it.work };
                shares.iter().find(|share| share.name == name).map_or(0.0, |share| share.time)
            };
            excess(&time, typical)
        };
        // A stall is counted both under its function and under that one's caller.
        let max_parts = if candidate.fault == Fault::LateHost { 1 } else { usize::MAX };
        let min_ns = job.thresholds.attribution.min_name_share * candidate.names[0].1;
        let large = candidate.names.iter().filter(|(_, ns)| *ns >= min_ns);
        large.filter_map(of_name).take(max_parts).collect()
    }

    /// The share of the time that it has to cost if it is rare. A window has too few epochs to weigh the waits at their starts.
    pub(super) fn min_rare_cost(&self, job: &Job, min_cost: f64) -> f64 {
        let is_epoch_wait = self.costed.candidate.pause == Some((Exclusion::EpochStart, 0.0));
        if is_epoch_wait { min_cost.max(job.thresholds.pauses.min_epoch_cost) } else { min_cost }
    }

    /// Whether single steps of it are more than scheduling delays. On a CPU, any rank is slow now and then.
    pub(super) fn is_explained(&self, job: &Job) -> bool {
        let candidate = &self.costed.candidate;
        match candidate.fault {
            _ if candidate.pause.is_some() => true,
            Fault::LateHost => {
                candidate.overhead(job).is_some() || (!job.runs_on_cpus() && !candidate.names.is_empty())
            }
            Fault::Unexplained | Fault::MoreWork => false,
            Fault::Custom(_) => true,
            _ => !job.runs_on_cpus() && !self.signature.ranks.is_empty(),
        }
    }

    pub(super) fn is_long_stall(&self, job: &Job) -> bool {
        let is_severe =
            self.costed.candidate.severity == Severity::High && self.lost_ns >= job.thresholds.alerts.long_stall_ns;
        is_severe && !self.signature.ranks.is_empty() && self.costed.candidate.overhead(job).is_some()
    }

    /// Its words, for a fault that began in step `first` and has this cost.
    pub(super) fn draft(mut self, job: &Job, first: i64, cost: f64) -> Draft {
        let candidate = &mut self.costed.candidate;
        let is_from_the_start = candidate.pattern == Pattern::Persistent && self.steps[0] >= first;
        if !is_from_the_start && candidate.pattern != Pattern::Drift && self.steps.last() >= Some(&first) {
            candidate.steps.retain(|&step| job.steps[step] >= first);
            if (self.run >= 2 && self.signature.first_step <= first) || candidate.pattern == Pattern::Persistent {
                candidate.pattern = Pattern::Onset;
            }
        }
        let scale = if self.cost > 0.0 { (cost / self.cost).min(1.0) } else { 1.0 };
        (self.costed.cost, self.costed.cost_when_last) = (cost, self.cost_when_last * scale);
        describe::draft(job, &self.costed)
    }
}
