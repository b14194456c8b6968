//! Joins the findings of a job's stretches, so that each fault has one.

use std::ops::Range;

use crate::describe::{self, words};
use crate::detect::{Fault, Weight};
use crate::examination::Weighed;
use crate::job::Job;
use crate::report::{Finding, Pattern};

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
    steps: Vec<i64>,
    is_from_start: bool,
    has_lasted: bool,
    pub(super) is_grave: bool,
}

impl Sighting {
    /// `None` unless it has some of the stretch's `own` steps. `loaded_ns` is the time of all that are loaded.
    pub(super) fn new(job: &Job, weighed: &Weighed, own: &Range<usize>, loaded_ns: f64) -> Option<Self> {
        let signal = &weighed.signal;
        let steps = Vec::from_iter(signal.steps.iter().filter(|step| own.contains(step)).map(|&step| job.steps[step]));
        if steps.is_empty() {
            return None;
        }
        let (mut finding, when) = (describe::finding(job, weighed), describe::when(job, weighed));
        let says_when = finding.summary.ends_with(&when);
        finding.summary.truncate(finding.summary.len() - if says_when { when.len() } else { 0 });
        let (first, last) = (job.steps[own.start], job.steps[own.end - 1]);
        finding.evidence.push(format!("these figures are from steps {first} to {last}, and those around them"));
        let lost_ns = weighed.cost * loaded_ns * steps.len() as f64 / signal.steps.len() as f64;
        Some(Self {
            fault: signal.fault,
            finding,
            says_when,
            worded_ns: lost_ns,
            lost_ns,
            steps,
            is_from_start: signal.pattern == Pattern::Persistent && own.start == 0,
            has_lasted: signal.pattern != Pattern::Intermittent,
            is_grave: signal.weight == Weight::Grave,
        })
    }

    fn includes(&self, other: &Self) -> bool {
        let (own, theirs) = (&self.finding.ranks, &other.finding.ranks);
        let has_ranks =
            own.is_empty() == theirs.is_empty() && theirs.iter().all(|rank| own.binary_search(rank).is_ok());
        // Such as rare collections and a slow loader, on one rank.
        let (own, theirs) = (&self.finding.names, &other.finding.names);
        let is_elsewhere = !own.is_empty() && !theirs.is_empty() && !own.iter().any(|name| theirs.contains(name));
        self.fault == other.fault && has_ranks && !(is_elsewhere && self.has_lasted != other.has_lasted)
    }

    /// The first stretch's words stay, since they tell of the onset, unless that saw little of the fault.
    fn absorb(&mut self, later: &Self, share: f64) {
        let is_clearer = later.worded_ns > 2.0 * self.worded_ns || later.finding.ranks.len() > self.finding.ranks.len();
        if is_clearer && share == 1.0 && later.includes(self) {
            (self.finding, self.says_when, self.worded_ns) = (later.finding.clone(), later.says_when, later.worded_ns);
        }
        self.lost_ns += share * later.lost_ns;
        self.steps.extend(&later.steps);
        self.has_lasted |= later.has_lasted;
        self.is_grave |= later.is_grave;
    }

    /// The finding for a job with these steps, which took `total_ns`.
    pub(super) fn finding(mut self, all_steps: &[i64], total_ns: f64) -> Finding {
        self.steps.sort_unstable();
        self.steps.dedup();
        let (first, last) = (self.steps[0], self.steps[self.steps.len() - 1]);
        let spanned = all_steps.partition_point(|step| *step <= last) - all_steps.partition_point(|step| *step < first);
        let pattern = match self.has_lasted && self.steps.len() as f64 >= LASTING_SHARE * spanned as f64 {
            true if self.is_from_start => Pattern::Persistent,
            true => Pattern::Onset,
            false => Pattern::Intermittent,
        };
        if self.says_when {
            let ranges = words::numbered("step", &self.steps);
            self.finding.summary += &words::when(pattern, first, &self.steps, &ranges, all_steps.last() == Some(&last));
        }
        let steps = if pattern == Pattern::Intermittent { self.steps } else { Vec::new() };
        let cost = (self.lost_ns / total_ns).clamp(0.0, 1.0);
        Finding { first_step: Some(first), last_step: Some(last), steps, pattern, cost, ..self.finding }
    }
}

impl Faults {
    pub(super) fn add(&mut self, new: Sighting) {
        let size = |sighting: &Sighting| sighting.finding.ranks.len();
        if let Some(known) = self.0.iter_mut().filter(|known| known.includes(&new)).min_by_key(|known| size(known)) {
            return known.absorb(&new, 1.0);
        }
        // Ranks that slowed down at different times look like one fault once all of them are slow.
        let mut parts = Vec::from_iter(self.0.iter_mut().filter(|known| new.includes(known)));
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

    pub(super) fn into_sightings(self) -> Vec<Sighting> {
        self.0
    }
}
