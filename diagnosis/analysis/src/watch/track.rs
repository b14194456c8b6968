//! One fault over time: when it is sure enough to be told, and when it is over.

use super::alert::{Alert, Change};
use super::faults::{Now, Open};
use super::sighting::{Look, Sighting};
use super::steps::WINDOW;
use crate::report::{Cause, Finding, Pattern};

/// A fault that is not plain has to last for so many steps, on a device and on a CPU.
const LASTING_STEPS: [usize; 2] = [8, 12];
/// It also has to have lost the time of so many steps, or else to fill most of the window.
const LEAST_LOST_STEPS: f64 = 1.0;
/// And to be seen in each look over so many steps. So has another cause or culprit of an open fault.
const STEADY_STEPS: usize = 3;
/// A lasting fault is over after so many steps without it.
const CALM_STEPS: usize = 8;
/// A rare fault has to strike so often, and is over when it has not struck for so many steps.
const LEAST_STRIKES: usize = 3;
const RARE_CALM_STEPS: usize = 200;
/// The hiccups of a busy CPU can add up to this share of the time, and for a while to more: to so many steps in all.
const COST_OF_HICCUPS: f64 = 0.05;
const STEPS_LOST_TO_HICCUPS: f64 = 16.0;
const MOST_STRIKES_LISTED: usize = 64;
/// A drift that was reset takes a while to show again. It is over when it has been gone for this share of its age.
const DRIFT_CALM_SHARE: f64 = 0.25;

/// What an alert says that a fault is.
#[derive(Clone, PartialEq)]
struct Identity {
    cause: Cause,
    ranks: Vec<i64>,
    is_drift: bool,
}

impl Identity {
    fn of(sighting: &Sighting) -> Self {
        Self { cause: sighting.cause, ranks: sighting.ranks.clone(), is_drift: sighting.is_drift() }
    }
}

pub(super) struct Track {
    pub(super) open: Option<Open>,
    what: Identity,
    first_step: i64,
    last_step: i64,
    /// When it was first and last seen to strike.
    began: Now,
    struck: Now,
    /// Since when each look has found it going on.
    steady_since: Option<usize>,
    /// Whether the last look found it at all, though perhaps in the past.
    is_in_sight: bool,
    is_lasting: bool,
    /// Its share of the time since its onset, and how many steps that is the mean of.
    cost: (f64, usize),
    /// The single steps in which it has struck, and what they lost.
    strikes: Vec<i64>,
    lost_ns: f64,
    /// What it has been told as before, and since when it has looked like something else.
    told: Vec<Identity>,
    otherwise: Option<(Identity, usize)>,
}

impl Track {
    pub(super) fn new(sighting: &Sighting, now: Now) -> Self {
        Self {
            open: None,
            what: Identity::of(sighting),
            first_step: sighting.onset(),
            last_step: i64::MIN,
            began: now,
            struck: now,
            steady_since: None,
            is_in_sight: true,
            is_lasting: false,
            cost: (0.0, 0),
            strikes: Vec::new(),
            lost_ns: 0.0,
            told: Vec::new(),
            otherwise: None,
        }
    }

    pub(super) fn onset(&self) -> Option<i64> {
        self.is_lasting.then_some(self.first_step)
    }

    fn shares_ranks(&self, sighting: &Sighting) -> bool {
        sighting.ranks.iter().any(|rank| self.what.ranks.binary_search(rank).is_ok())
    }

    pub(super) fn is_same(&self, sighting: &Sighting) -> bool {
        // A stall is one fault wherever it strikes.
        let are_stalls = self.what.cause == Cause::Host && !self.is_lasting && sighting.is_rare();
        let is_of_its_kind = self.open.is_none() || self.is_lasting || sighting.run < LASTING_STEPS[0];
        self.what.cause == sighting.cause
            && self.what.is_drift == sighting.is_drift()
            && is_of_its_kind
            && (are_stalls || self.what.ranks == sighting.ranks || self.shares_ranks(sighting))
    }

    /// Whether more steps, or the rows of more ranks, may have made the diagnosis say this instead.
    pub(super) fn may_be_same(&self, sighting: &Sighting) -> bool {
        let may_share_ranks = self.what.ranks.is_empty() || sighting.ranks.is_empty() || self.shares_ranks(sighting);
        // The start of a drift is hard to place, so two views of one need only overlap.
        let are_drifts = self.what.is_drift && sighting.is_drift();
        let begins_with_it = are_drifts || sighting.onset().abs_diff(self.first_step) <= 2;
        let is_vague = [self.what.cause, sighting.cause].contains(&Cause::Slowdown);
        let is_akin = self.what.cause == sighting.cause || (is_vague && self.shares_ranks(sighting));
        self.is_lasting && sighting.run > 0 && may_share_ranks && (begins_with_it || is_akin)
    }

    pub(super) fn miss(&mut self) {
        (self.steady_since, self.is_in_sight) = (None, false);
    }

    pub(super) fn see(&mut self, sighting: &Sighting, look: &Look<'_>, min_cost: f64, now: Now) {
        let is_going_on = sighting.run > 0 && sighting.costs_enough(look.job, min_cost);
        (self.steady_since, self.is_in_sight) = (self.steady_since.or(Some(now.count)).filter(|_| is_going_on), true);
        if sighting.last_step() <= self.last_step {
            return;
        }
        if self.open.is_none() {
            self.what = Identity::of(sighting);
            self.is_lasting = sighting.run > 1;
            let is_rare = !self.is_lasting && !self.strikes.is_empty();
            self.first_step = if is_rare { self.strikes[0] } else { sighting.onset() };
        }
        if self.is_lasting {
            self.add_lasting(sighting, now);
        } else if sighting.is_rare() && sighting.costs_enough(look.job, min_cost) && sighting.is_explained(look.job) {
            let new =
                sighting.steps.iter().filter(|step| **step > self.last_step.max(self.first_step.saturating_sub(1)));
            if self.strikes.is_empty() {
                self.began = now;
            }
            self.lost_ns += sighting.lost_ns * new.clone().count() as f64;
            self.strikes.extend(new);
            self.strikes.drain(..self.strikes.len().saturating_sub(MOST_STRIKES_LISTED));
            let first_strike = sighting.lost_ns / sighting.costs.0.max(f64::EPSILON);
            self.cost.0 = (self.lost_ns / (now.elapsed - self.began.elapsed + first_strike).max(1.0)).min(1.0);
        }
        (self.last_step, self.struck) = (sighting.last_step(), now);
    }

    /// While its onset is among the latest steps, the diagnosis has its whole cost. Later, each look adds to the mean.
    fn add_lasting(&mut self, sighting: &Sighting, now: Now) {
        let ((cost, steps), new) = (self.cost, now.count - self.struck.count);
        self.cost = match sighting.cost_of_drift() {
            Some(cost) => (cost, steps + new),
            None if self.open.is_none() || steps + new <= WINDOW => (sighting.costs.0, sighting.run.max(steps + new)),
            None => (cost + (sighting.costs.0 - cost) * new as f64 / (steps + new) as f64, steps + new),
        };
    }

    pub(super) fn is_sure(&self, sighting: &Sighting, look: &Look<'_>, min_cost: f64, may_be_a_symptom: bool) -> bool {
        let job = look.job;
        if !sighting.costs_enough(look.job, min_cost) {
            return false;
        }
        if !self.is_lasting {
            let lost_steps = self.lost_ns * self.struck.count as f64 / self.struck.elapsed;
            let may_be_hiccups =
                job.runs_on_cpus() && (self.cost.0 < COST_OF_HICCUPS || lost_steps < STEPS_LOST_TO_HICCUPS);
            let is_frequent = self.strikes.len() >= LEAST_STRIKES && self.cost.0 >= min_cost && !may_be_hiccups;
            // A fault that goes on is told in its next step, as what it is.
            let has_passed = sighting.run == 0 || !job.is_running;
            return has_passed && (is_frequent || (!self.strikes.is_empty() && sighting.is_long_stall(job)));
        }
        let is_steady = self.steady_since.is_some_and(|since| self.struck.count - since >= STEADY_STEPS);
        let has_lost_enough =
            sighting.costs.0 * sighting.run as f64 >= LEAST_LOST_STEPS || 4 * sighting.run >= 3 * WINDOW;
        let has_lasted = sighting.run >= LASTING_STEPS[usize::from(job.runs_on_cpus())] && has_lost_enough;
        // There is no chance of a false alarm to add up in a job so short.
        let is_last_look =
            !job.is_running && look.is_whole_job && sighting.is_finding(job, min_cost) && sighting.run >= 3;
        is_last_look || (has_lasted && is_steady) || (sighting.is_plain(job) && !may_be_a_symptom)
    }

    pub(super) fn finding(&self, sighting: Sighting, look: &Look<'_>) -> Finding {
        let mut finding = sighting.finding(look.job, self.first_step, self.cost.0);
        if let Some(open) = self.open.as_ref().filter(|_| !self.what.is_drift) {
            finding.first_step = open.finding.first_step;
        }
        if !self.is_lasting {
            (finding.first_step, finding.steps) = (Some(self.first_step), self.strikes.clone());
            finding.pattern = Pattern::Intermittent;
        }
        finding
    }

    /// Keeps an open fault's finding up to date, and tells if it has turned out to be something else for good.
    pub(super) fn update(&mut self, sighting: Sighting, look: &Look<'_>, now: Now) -> Option<Alert> {
        let seen_as = Identity::of(&sighting);
        if seen_as == self.what || !self.is_lasting {
            self.otherwise = None;
            if sighting.last_step() >= self.last_step {
                let finding = self.finding(sighting, look);
                self.open.as_mut()?.finding = finding;
            }
            return None;
        }
        let earlier = self.otherwise.take().filter(|(what, _)| *what == seen_as);
        let since = earlier.map_or(now.count, |(_, since)| since);
        let is_vaguer =
            sighting.cause == Cause::Slowdown && sighting.ranks.is_empty() && seen_as.is_drift == self.what.is_drift;
        let is_news = sighting.run > 0 && !is_vaguer && !self.told.contains(&seen_as) && self.told.len() < WINDOW;
        if !is_news || now.count - since < STEADY_STEPS {
            self.otherwise = Some((seen_as, since));
            self.open.as_mut()?.finding.last_step = Some(self.last_step);
            return None;
        }
        self.told.push(std::mem::replace(&mut self.what, seen_as));
        let finding = self.finding(sighting, look);
        let open = self.open.as_mut()?;
        open.finding = finding;
        Some(open.alert(Change::Updated, now))
    }

    pub(super) fn is_over(&self, look: &Look<'_>, now: Now) -> bool {
        let calm = look.judged.iter().rev().take_while(|step| **step > self.last_step).count();
        match (self.is_lasting, &self.open) {
            (false, _) if !self.strikes.is_empty() => now.count - self.struck.count >= RARE_CALM_STEPS,
            // A drift is followed while it is still slight, so that its early steps are held to measure it against.
            (_, None) => self.steady_since.is_none() && !(self.what.is_drift && self.is_in_sight),
            _ if self.what.is_drift => {
                let age = (self.struck.count - self.began.count) as f64;
                now.count - self.struck.count >= WINDOW.max((DRIFT_CALM_SHARE * age) as usize)
            }
            // One that has only faded from sight is at the edge of the noise, and would soon be back.
            _ => {
                if self.is_in_sight {
                    calm >= CALM_STEPS
                } else {
                    now.count - self.struck.count >= WINDOW
                }
            }
        }
    }
}
