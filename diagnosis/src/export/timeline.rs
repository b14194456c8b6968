//! Chooses the job, and joins its events with what the diagnosis saw.

use std::fmt;

use lagline_core::events::Kind;
use lagline_core::jobs::JobId;
use lagline_core::{Error, Notice, NoticeKind, Result};

use super::Extent;
use super::kept::{Dictionary, Event, Kept, KeptJob, KeptRank};
use super::observed::{Observations, ObservedJob, ObservedRank};
use super::selection::{Numbers, Selection};
use crate::describe::words::{counted, listed};
use crate::{Finding, Report};

/// One job's chosen events, ready to be written. Its `Display` says in a few words what it holds.
pub struct Timeline {
    pub(super) job: JobId,
    pub(super) world_size: Option<i64>,
    pub(super) dictionary: Dictionary,
    pub(super) ranks: Vec<Rank>,
    /// For each match, the rank that came last.
    pub(super) latecomers: Vec<Option<i64>>,
    pub(super) findings: Vec<Finding>,
    /// From the first slice to the last, on the common clock.
    pub(super) extent: Extent,
}

pub(super) struct Rank {
    pub(super) number: Option<i64>,
    pub(super) kept: KeptRank,
    pub(super) observed: ObservedRank,
}

impl Rank {
    /// One of its own times on the common clock.
    pub(super) fn aligned(&self, time: i64) -> i64 {
        time.saturating_sub(self.observed.offset.unwrap_or(0))
    }

    /// When an event was, as far as it was measured.
    pub(super) fn extent(&self, event: &Event) -> Extent {
        let start = self.aligned(event.moment().unwrap_or(0));
        Extent { start, end: start.saturating_add(event.duration.get().unwrap_or(0)) }
    }

    /// Its steps as the diagnosis has bounded them.
    pub(super) fn judged_steps(&self) -> impl Iterator<Item = (i64, Extent)> {
        let aligned = |own: &Extent| Extent { start: self.aligned(own.start), end: self.aligned(own.end) };
        self.observed.steps.iter().map(move |(number, own)| (*number, aligned(own)))
    }

    /// Leaves out the events that have no step of their own and lie outside the chosen ones.
    fn trim(&mut self, dictionary: &Dictionary, infers_steps: bool) {
        let steps = &mut self.observed.steps;
        steps.sort_by_key(|(_, extent)| extent.start);
        self.kept.events.retain(|event| {
            let start = event.moment().unwrap_or(0);
            let moment = match dictionary.label(event).kind {
                // A step's bounds follow the device, and so lag behind its mark.
                Kind::Step => start + event.duration.get().unwrap_or(0) / 2,
                _ => event.launch.get().filter(|_| !infers_steps).unwrap_or(start),
            };
            let around = steps.get(steps.partition_point(|(_, extent)| extent.end <= moment));
            event.step.get().is_some() || around.is_some_and(|(_, extent)| extent.start <= moment)
        });
    }
}

impl Timeline {
    pub(super) fn new(
        kept: Kept,
        mut observations: Observations,
        report: Report,
        selection: &Selection,
    ) -> Result<Self> {
        let Kept { context, dictionary, jobs, .. } = kept;
        let mut jobs = Vec::from_iter(jobs.into_iter().map(|(key, job)| (dictionary.names.job(key), job)));
        jobs.sort_by(|a, b| a.0.cmp(&b.0));
        let (job, kept) = jobs.remove(choose(&jobs, &report, selection)?);
        let ObservedJob { ranks: mut observed, latecomers, infers_steps, .. } =
            observations.0.remove(&job).unwrap_or_default();

        let KeptJob { world_size, ranks, untimed, all_ranks, .. } = kept;
        let rank = |(number, kept)| Rank { number, kept, observed: observed.remove(&number).unwrap_or_default() };
        let mut ranks = Vec::from_iter(ranks.into_iter().map(rank));
        if !selection.steps.is_all() {
            ranks.iter_mut().for_each(|rank| rank.trim(&dictionary, infers_steps));
        }
        let extents = ranks.iter().flat_map(|rank| rank.kept.events.iter().map(|event| rank.extent(event)));
        let Some(extent) = extents.reduce(Extent::union) else {
            return Err(why_empty(&job, untimed, all_ranks, &report, selection));
        };

        let warn = |reason: String| context.report(Notice::new(NoticeKind::Dropped, reason));
        if jobs.iter().any(|(other, _)| selection.has_job(other)) {
            let others = listed(jobs.iter().map(|(name, _)| format!("`{name}`")));
            warn(format!("{others}, as a timeline has one job and this is of `{job}`; choose with --only-job"));
        }
        if untimed > 0 {
            let reason = "an event with no start time, which has no place on a timeline";
            context.report(Notice::new(NoticeKind::Dropped, reason).times(untimed));
        }
        let mut absent = selection.ranks.clone();
        absent.0.retain(|range| !ranks.iter().any(|rank| rank.number.is_some_and(|number| range.contains(&number))));
        if !absent.0.is_empty() {
            warn(format!("{absent} of the chosen ranks, for lack of events"));
        }
        let findings = report.findings.into_iter().filter(|finding| finding.job_id() == job).collect();
        Ok(Self { job, world_size, dictionary, ranks, latecomers, findings, extent })
    }
}

/// The place of the job to show.
fn choose(jobs: &[(JobId, KeptJob)], report: &Report, selection: &Selection) -> Result<usize> {
    let merit = |(name, job): &(JobId, KeptJob)| {
        let has_events = job.ranks.values().any(|rank| !rank.events.is_empty());
        let finding = report.findings.iter().position(|finding| finding.job_id() == *name);
        let steps = report.jobs.iter().find(|summary| summary.job_id() == *name).map(|summary| summary.steps);
        (has_events, finding.map(std::cmp::Reverse), steps)
    };
    let candidates = jobs.iter().enumerate().rev().filter(|(_, (name, _))| selection.has_job(name));
    candidates.max_by_key(|(_, job)| merit(job)).map(|(place, _)| place).ok_or_else(|| match &selection.job {
        Some(wanted) if !jobs.is_empty() => {
            let known = listed(jobs.iter().map(|(name, _)| format!("`{name}`")));
            Error::other(format!("the input has no job `{wanted}`, only {known}"))
        }
        _ => Error::other("the input holds no timing events"),
    })
}

fn why_empty(job: &JobId, untimed: u64, ranks: Option<(i64, i64)>, report: &Report, selection: &Selection) -> Error {
    if untimed > 0 || (selection.ranks.is_all() && selection.steps.is_all()) {
        return Error::other(format!(
            "the events of job `{job}` have no start times, so they cannot be put on a timeline; \
             record a profiler trace, or give a table a `start_ns` column"
        ));
    }
    let summary = report.jobs.iter().find(|summary| summary.job_id() == *job);
    let steps = summary.and_then(|summary| summary.first_step.zip(summary.last_step));
    let wanted = [("ranks", &selection.ranks), ("steps", &selection.steps)].into_iter();
    let wanted =
        listed(wanted.filter(|(_, numbers)| !numbers.is_all()).map(|(noun, numbers)| format!("{noun} {numbers}")));
    let known = listed([("ranks", ranks), ("steps", steps)].map(|(noun, range)| match range {
        Some((low, high)) => format!("{noun} {}", Numbers(vec![low..=high])),
        None => format!("no numbered {noun}"),
    }));
    Error::other(format!("job `{job}` has no events in {wanted}; it has {known}"))
}

impl fmt::Display for Timeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let events = counted(self.ranks.iter().map(|rank| rank.kept.events.len()).sum(), "event");
        let drawn = self.ranks.iter().filter(|rank| rank.number.is_some() && !rank.kept.events.is_empty());
        let ranks = counted(drawn.count().max(1), "rank");
        write!(f, "{events} of {ranks} of job `{}`", self.job)
    }
}

impl fmt::Debug for Timeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Timeline({self})")
    }
}
