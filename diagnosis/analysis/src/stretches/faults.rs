//! Joins the findings of a job's stretches, so that each fault has one.

use std::ops::Range;

use crate::assessment::Costed;
use crate::describe::{self, words};
use crate::detect::{Fault, Severity};
use crate::job::{Job, StepList};
use crate::report::{Finding, Pattern};
use crate::stats;

/// A fault that has this share of the steps from its first to its last is a lasting one.
const LASTING_SHARE: f64 = 0.8;

#[derive(Default)]
pub(super) struct Faults(Vec<Sighting>);

/// A fault in one stretch, or in several.
#[derive(Clone)]
pub(super) struct Sighting {
    fault: Fault,
    /// As one stretch words it, with its summary cut off before it says when.
    finding: Finding,
    says_when: bool,
    /// The time that it cost in that stretch, and in all.
    worded_ns: f64,
    pub(super) lost_ns: f64,
    /// The time of its steps.
    active_ns: f64,
    steps: Vec<i64>,
    is_from_start: bool,
    has_lasted: bool,
    pub(super) is_severe: bool,
    /// Whether any stretch took it for a finding.
    pub(super) is_sure: bool,
}

impl Sighting {
    /// `None` unless it has some of the stretch's `own` steps. `times` are those of all that are loaded.
    pub(super) fn new(job: &Job, costed: &Costed, own: &Range<usize>, times: &[f64]) -> Option<Self> {
        let candidate = &costed.candidate;
        let steps =
            Vec::from_iter(candidate.steps.iter().filter(|step| own.contains(step)).map(|&step| job.steps[step]));
        if steps.is_empty() {
            return None;
        }
        let (mut finding, when) = (describe::finding(job, costed), describe::when(job, costed));
        let says_when = finding.summary.ends_with(&when);
        finding.summary.truncate(finding.summary.len() - if says_when { when.len() } else { 0 });
        let (first, last) = (job.steps[own.start], job.steps[own.end - 1]);
        let source = format!("these figures are from steps {first} to {last}, and those around them");
        finding.evidence.extend(candidate.drift.is_none().then_some(source));
        let weight = |step: &i64| candidate.drift.as_ref().map_or(1.0, |drift| drift.curve.at(*step));
        let of_all = stats::sum(job.step_numbers(&candidate.steps).iter().map(weight));
        let own_share = if of_all > 0.0 { stats::sum(steps.iter().map(weight)) / of_all } else { 0.0 };
        let lost_ns = costed.cost * stats::sum(times.iter().copied()) * own_share;
        let active_ns = stats::sum(candidate.steps.iter().filter(|step| own.contains(step)).map(|&step| times[step]));
        Some(Self {
            fault: candidate.fault,
            finding,
            says_when,
            worded_ns: lost_ns,
            lost_ns,
            active_ns,
            steps,
            is_from_start: candidate.pattern == Pattern::Persistent && own.start == 0,
            has_lasted: candidate.pattern != Pattern::Intermittent,
            is_severe: candidate.severity == Severity::High,
            is_sure: costed.is_finding,
        })
    }

    fn is_drift(&self) -> bool {
        self.finding.pattern == Pattern::Drift
    }

    /// Whether both may be one fault, of which one stretch knew more than the other.
    fn is_akin(&self, other: &Self) -> bool {
        let (own, theirs) = (&self.finding.ranks, &other.finding.ranks);
        let shares_ranks = own.is_empty() || theirs.is_empty() || own.iter().any(|rank| theirs.contains(rank));
        shares_ranks && (self.fault == other.fault || [self.fault, other.fault].contains(&Fault::Unexplained))
    }

    fn includes(&self, other: &Self) -> bool {
        let (own, theirs) = (&self.finding.ranks, &other.finding.ranks);
        let has_ranks =
            own.is_empty() == theirs.is_empty() && theirs.iter().all(|rank| own.binary_search(rank).is_ok());
        // Such as rare collections and a slow loader, on one rank.
        let (own, theirs) = (&self.finding.names, &other.finding.names);
        let is_elsewhere = !own.is_empty() && !theirs.is_empty() && !own.iter().any(|name| theirs.contains(name));
        self.fault == other.fault
            && has_ranks
            && !self.is_drift()
            && !(is_elsewhere && self.has_lasted != other.has_lasted)
    }

    /// The first stretch's words stay, since they tell of the onset, unless that saw little of the fault.
    fn absorb(&mut self, later: &Self, share: f64) {
        let is_clearer = later.worded_ns > 2.0 * self.worded_ns || later.finding.ranks.len() > self.finding.ranks.len();
        if is_clearer && share == 1.0 && later.includes(self) {
            (self.finding, self.says_when, self.worded_ns) = (later.finding.clone(), later.says_when, later.worded_ns);
        }
        self.add(later, share);
    }

    fn add(&mut self, later: &Self, share: f64) {
        self.lost_ns += share * later.lost_ns;
        self.active_ns += later.active_ns;
        self.steps.extend(&later.steps);
        self.has_lasted |= later.has_lasted;
        self.is_severe |= later.is_severe;
        self.is_sure |= later.is_sure;
    }

    /// The finding for a job with these steps, which took `total_ns`.
    pub(super) fn finding(mut self, all_steps: &StepList, total_ns: f64) -> Finding {
        self.steps.sort_unstable();
        self.steps.dedup();
        let (first, last) = (self.steps[0], self.steps[self.steps.len() - 1]);
        let spanned = all_steps.iter().filter(|step| (first..=last).contains(step)).count();
        let pattern = match self.has_lasted && self.steps.len() as f64 >= LASTING_SHARE * spanned as f64 {
            _ if self.is_drift() => Pattern::Drift,
            true if self.is_from_start => Pattern::Persistent,
            true => Pattern::Onset,
            false => Pattern::Intermittent,
        };
        let first = self.finding.first_step.filter(|_| self.is_drift()).unwrap_or(first);
        if self.says_when {
            let ranges = words::numbered("step", &self.steps);
            self.finding.summary += &words::when(pattern, first, &self.steps, &ranges, all_steps.last() == Some(last));
        }
        let steps = if pattern == Pattern::Intermittent { self.steps } else { Vec::new() };
        let cost = (self.lost_ns / total_ns).clamp(0.0, 1.0);
        let active_cost = (self.lost_ns / self.active_ns.max(1.0)).clamp(cost, 1.0);
        Finding { first_step: Some(first), last_step: Some(last), steps, pattern, cost, active_cost, ..self.finding }
    }
}

impl Faults {
    pub(super) fn add(&mut self, new: Sighting) {
        if new.is_drift() {
            return self.add_drift(new);
        }
        let size = |sighting: &Sighting| sighting.finding.ranks.len();
        if let Some(known) = self.0.iter_mut().filter(|known| known.includes(&new)).min_by_key(|known| size(known)) {
            return known.absorb(&new, 1.0);
        }
        // Ranks that slowed down at different times look like one fault once all of them are slow.
        let mut parts = Vec::from_iter(self.0.iter_mut().filter(|known| !known.is_drift() && new.includes(known)));
        let covered: usize = parts.iter().map(|part| size(part)).sum();
        match &mut parts[..] {
            [_, _, ..] if covered >= size(&new) => {
                parts.iter_mut().for_each(|part| part.absorb(&new, size(part) as f64 / covered as f64));
            }
            [only] if !(only.has_lasted && new.has_lasted) || new.fault == Fault::SlowTransfer => {
                only.absorb(&new, 1.0)
            }
            _ => self.0.push(new),
        }
    }

    /// The latest stretch's words stay, since its drift is that of all steps so far.
    fn add_drift(&mut self, mut new: Sighting) {
        if let Some(place) = self.0.iter().position(|known| known.is_drift() && known.is_akin(&new)) {
            let known = self.0.remove(place);
            new.finding.first_step = new.finding.first_step.min(known.finding.first_step);
            new.add(&known, 1.0);
        }
        self.0.push(new);
    }

    /// Until a drift has shown as one, it can look like an onset. A true onset goes on beside the drift.
    fn join_beginnings_of_drifts(&mut self) {
        let mut drifts = Vec::from_iter(self.0.extract_if(.., |sighting| sighting.is_drift()));
        for drift in &mut drifts {
            let shown = drift.steps.iter().min().copied();
            let is_its_beginning = |known: &mut Sighting| {
                let (first, last) = (known.steps.iter().min().copied(), known.steps.iter().max().copied());
                known.has_lasted && known.is_akin(drift) && first >= drift.finding.first_step && last < shown
            };
            let beginnings = Vec::from_iter(self.0.extract_if(.., is_its_beginning));
            beginnings.iter().for_each(|beginning| drift.add(beginning, 1.0));
        }
        self.0.extend(drifts);
    }

    pub(super) fn into_sightings(mut self) -> Vec<Sighting> {
        self.join_beginnings_of_drifts();
        self.0
    }
}
