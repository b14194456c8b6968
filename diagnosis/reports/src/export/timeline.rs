//! Chooses the job, and joins its events with what the diagnosis saw.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Mutex;

use lagline_core::events::Kind;
use lagline_core::{Error, Notice, NoticeKind, Result, lock};
use lagline_diagnosis::names::Names;
use lagline_diagnosis::spill::Spill;
use lagline_diagnosis::text::{counted, listed};
use lagline_diagnosis::{Finding, Report};
use lagline_jobs::JobId;

use super::Extent;
use super::kept::{Dictionary, Event, Kept, KeptJob, KeptRank};
use super::observed::{Identity, Observations, ObservedJob, ObservedRank};
use super::selection::{Numbers, Selection};

/// One job's chosen events, ready to be written. Its `Display` says in a few words what it holds.
pub struct Timeline {
    pub(super) job: JobId,
    pub(super) world_size: Option<i64>,
    pub(super) dictionary: Dictionary,
    pub(super) ranks: Vec<Rank>,
    /// For each match, the rank that came last.
    pub(super) last_arrivals: Vec<Option<i64>>,
    pub(super) findings: Vec<Finding>,
    /// From the first slice to the last, on the common clock.
    pub(super) extent: Extent,
    /// When each shown step was, on all ranks together.
    pub(super) steps: BTreeMap<i64, Extent>,
    /// When the first operation began that never finished.
    pub(super) first_unfinished: Option<i64>,
    event_count: usize,
    drawn_ranks: usize,
    /// If only some steps are chosen: whether the diagnosis cut them itself.
    infers_steps: Option<bool>,
    files: Mutex<Files>,
}

/// Where the ranks' events and matches are, unless they are few.
struct Files {
    events: Spill,
    matches: Spill,
    match_names: Names,
}

/// The match of each of a rank's operations that has one.
pub(super) type Matches = foldhash::HashMap<Identity, usize>;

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
    fn trim(&self, events: &mut Vec<Event>, dictionary: &Dictionary, infers_steps: bool) {
        let mut steps = self.observed.steps.clone();
        steps.sort_by_key(|(_, extent)| extent.start);
        events.retain(|event| {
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
    pub(super) fn new(kept: Kept, observations: Observations, report: Report, selection: &Selection) -> Result<Self> {
        let Kept { context, dictionary, jobs, spill: events, .. } = kept;
        let Observations { jobs: mut observed_jobs, names: match_names, spill: matches, .. } = observations;
        let mut jobs = Vec::from_iter(jobs.into_iter().map(|(key, job)| (dictionary.names.job(key), job)));
        jobs.sort_by(|a, b| a.0.cmp(&b.0));
        let (job, kept) = jobs.remove(choose(&jobs, &report, selection)?);
        let ObservedJob { ranks: mut observed, last_arrivals, infers_steps, .. } =
            observed_jobs.remove(&job).unwrap_or_default();

        let KeptJob { world_size, ranks, untimed, all_ranks, .. } = kept;
        let rank = |(number, kept)| Rank { number, kept, observed: observed.remove(&number).unwrap_or_default() };
        let mut timeline = Self {
            findings: report.findings.iter().filter(|finding| finding.job_id() == job).cloned().collect(),
            job,
            world_size,
            dictionary,
            ranks: ranks.into_iter().map(rank).collect(),
            last_arrivals,
            extent: Extent { start: i64::MAX, end: i64::MIN },
            steps: BTreeMap::new(),
            first_unfinished: None,
            event_count: 0,
            drawn_ranks: 0,
            infers_steps: (!selection.steps.is_all()).then_some(infers_steps),
            files: Mutex::new(Files { events, matches, match_names }),
        };
        timeline.measure()?;
        if timeline.event_count == 0 {
            return Err(why_empty(&timeline.job, untimed, all_ranks, &report, selection));
        }

        let warn = |reason: String| context.report(Notice::new(NoticeKind::Dropped, reason));
        let job = &timeline.job;
        if jobs.iter().any(|(other, _)| selection.has_job(other)) {
            let others = listed(jobs.iter().map(|(name, _)| format!("`{name}`")));
            warn(format!("{others}, as a timeline has one job and this is of `{job}`; choose with --only-job"));
        }
        if untimed > 0 {
            let reason = "an event with no start time, which has no place on a timeline";
            context.report(Notice::new(NoticeKind::Dropped, reason).times(untimed));
        }
        let mut absent = selection.ranks.clone();
        absent.0.retain(|range| {
            !timeline.ranks.iter().any(|rank| rank.number.is_some_and(|number| range.contains(&number)))
        });
        if !absent.0.is_empty() {
            warn(format!("{absent} of the chosen ranks, for lack of events"));
        }
        Ok(timeline)
    }

    /// Reads all events once, for what has to be known before the first is written.
    fn measure(&mut self) -> Result<()> {
        let widen = |steps: &mut BTreeMap<i64, Extent>, (number, extent): (i64, Extent)| {
            steps.entry(number).and_modify(|all| *all = all.union(extent)).or_insert(extent);
        };
        self.ranks.iter().flat_map(Rank::judged_steps).for_each(|step| widen(&mut self.steps, step));
        // The diagnosis passes over steps that were recorded in part.
        let mut others = BTreeMap::new();
        for rank in &self.ranks {
            let events = self.events_of(rank)?;
            self.event_count += events.len();
            self.drawn_ranks += usize::from(rank.number.is_some() && !events.is_empty());
            for event in &events {
                let extent = rank.extent(event);
                self.extent = self.extent.union(extent);
                if let Some(number) = event.step.get().filter(|number| !self.steps.contains_key(number)) {
                    widen(&mut others, (number, extent));
                }
                if self.dictionary.label(event).state.is_some() {
                    self.first_unfinished = self.first_unfinished.into_iter().chain([extent.start]).min();
                }
            }
        }
        self.steps.extend(others);
        Ok(())
    }

    /// A rank's chosen events.
    pub(super) fn events_of(&self, rank: &Rank) -> Result<Vec<Event>> {
        let mut events = rank.kept.events.read(&mut lock(&self.files).events)?;
        self.infers_steps.into_iter().for_each(|infers_steps| rank.trim(&mut events, &self.dictionary, infers_steps));
        Ok(events)
    }

    /// A rank's matches, with the names that its events have.
    pub(super) fn matches_of(&self, rank: &Rank) -> Result<Matches> {
        let Files { matches, match_names, .. } = &mut *lock(&self.files);
        let renamed = |(identity, matched): (Identity, usize)| {
            let name = self.dictionary.names.find(match_names.text(identity.name))?;
            Some((Identity { name, ..identity }, matched))
        };
        Ok(rank.observed.matches.read(matches)?.into_iter().filter_map(renamed).collect())
    }
}

/// The place of the job to show.
fn choose(jobs: &[(JobId, KeptJob)], report: &Report, selection: &Selection) -> Result<usize> {
    let merit = |(name, job): &(JobId, KeptJob)| {
        let has_events = job.ranks.values().any(|rank| rank.events.len() > 0);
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
        let (events, ranks) = (counted(self.event_count, "event"), counted(self.drawn_ranks.max(1), "rank"));
        write!(f, "{events} of {ranks} of job `{}`", self.job)
    }
}

impl fmt::Debug for Timeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Timeline({self})")
    }
}
