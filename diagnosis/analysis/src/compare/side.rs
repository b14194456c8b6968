//! The part of a profile that is compared: one job, without its warm-up and partial steps.

use std::collections::{BTreeMap, BTreeSet};

use lagline_core::events::{Clock, Kind};
use lagline_core::{Error, Result};
use lagline_jobs::{FIRST_RUN, JobId};

use super::Input;
use super::blocks::{BlockSums, Cell, Entry, Rank};
use super::key::Key;
use super::profile::{Job, Profile};
use super::steps::{Excluded, Steps};
use crate::describe::words::listed;
use crate::stats;

const MAX_JOBS_NAMED: usize = 10;

pub(super) struct Side<'a> {
    pub(super) label: &'static str,
    job: Option<JobId>,
    other_jobs: Vec<String>,
    pub(super) entries: BTreeMap<&'a Key, &'a Entry>,
    /// The blocks that are compared, in order.
    pub(super) blocks: Vec<i64>,
    /// How many steps each rank has in each block. Without steps, the blocks share one between them.
    pub(super) rank_steps: BTreeMap<Rank, Vec<f64>>,
    /// The same, summed over the events with no rank and over those with one.
    pub(super) all_steps: [Vec<f64>; 2],
    /// Whether the entries are summed by step.
    pub(super) is_stepped: bool,
    /// Without steps, how many units of work the capture holds.
    pub(super) repeats: f64,
    /// The times of the steps that are not excluded.
    pub(super) step_times: Vec<f64>,
    pub(super) step_clock: Option<Clock>,
    /// Whether its `step` events are really several things that share a step.
    has_named_steps: bool,
    steps: &'a Steps,
    excluded: Excluded,
    events_left_out: f64,
}

impl<'a> Side<'a> {
    pub(super) fn new(profile: &'a Profile, wanted: Option<&str>, label: &'static str) -> Result<Self> {
        let (name, job, other_jobs) = choose_job(profile, wanted, label)?;
        let is_unnumbered = job.numbered.clock().is_none() && job.unnumbered.clock().is_some();
        let steps = if is_unnumbered { &job.unnumbered } else { &job.numbered };
        let (excluded, step_clock) = (steps.excluded(), steps.clock());

        let calls = |sums: &BlockSums, are_steps: bool| {
            let entries = sums.entries.iter().filter(|(id, _)| (profile.keys[**id].kind == Kind::Step) == are_steps);
            stats::sum(entries.flat_map(|(_, entry)| &entry.cells).map(|cell| cell.all.calls))
        };
        let all_sums = [&job.by_step, &job.by_time, &job.by_order];
        let contents = all_sums.map(|sums| calls(sums, false));
        let chosen = match contents {
            [0.0, 0.0, 0.0] if is_unnumbered => 2,
            [0.0, timed, untimed] if timed + untimed > 0.0 => 1 + usize::from(untimed > timed),
            _ => 0,
        };
        let (sums, is_stepped) = (all_sums[chosen], chosen == 0);
        let entries: BTreeMap<_, _> = sums.entries.iter().map(|(id, entry)| (&profile.keys[*id], entry)).collect();

        let step_names = entries.keys().filter(|key| key.kind == Kind::Step && Some(key.clock) == step_clock).count();
        let copies = stats::median(steps.steps.values().map(|step| step.copies(step_clock)));
        let has_named_steps = step_names > 1 && copies > 1.0;

        let mut blocks: Vec<i64> = sums.blocks.iter().copied().collect();
        let mut rank_steps = BTreeMap::new();
        if is_stepped {
            let excluded = job.numbered.excluded();
            let with_excluded: BTreeSet<i64> =
                excluded.warm_up.iter().chain(&excluded.partial).map(|&step| sums.block_of(step)).collect();
            if with_excluded.len() < blocks.len() {
                blocks.retain(|block| !with_excluded.contains(block));
            }
            for (rank, number) in job.numbered.presence() {
                if let Ok(place) = blocks.binary_search(&sums.block_of(number)) {
                    let copies = job.numbered.steps[&number].copies(step_clock.filter(|_| !has_named_steps));
                    rank_steps.entry(rank).or_insert_with(|| vec![0.0; blocks.len()])[place] += copies;
                }
            }
        } else {
            for rank in entries.values().flat_map(|entry| &entry.cells).flat_map(|cell| cell.by_rank.keys()) {
                rank_steps.entry(*rank).or_insert_with(|| vec![1.0 / blocks.len() as f64; blocks.len()]);
            }
        }
        let all_steps = [false, true].map(|is_ranked| {
            let ranks = || rank_steps.iter().filter(|(rank, _)| rank.is_some() == is_ranked);
            (0..blocks.len()).map(|place| stats::sum(ranks().map(|(_, steps)| steps[place]))).collect()
        });

        let kept_times = steps.times().into_iter().filter(|(number, _)| !excluded.holds(*number));
        Ok(Self {
            label,
            job: name,
            other_jobs,
            entries,
            blocks,
            rank_steps,
            all_steps,
            is_stepped,
            repeats: 1.0,
            step_times: kept_times.map(|(_, time)| time).collect(),
            step_clock,
            has_named_steps,
            steps,
            excluded,
            events_left_out: stats::sum(contents) - contents[chosen],
        })
    }

    /// The cells of `key` that are compared, each with the place of its block.
    pub(super) fn cells(&self, key: &Key) -> impl Iterator<Item = (usize, &'a Cell)> {
        let cells = self.entries.get(key).copied().into_iter().flat_map(|entry| &entry.cells);
        cells.filter_map(|cell| Some((self.blocks.binary_search(&cell.block).ok()?, cell)))
    }

    pub(super) fn input(&self) -> Input {
        Input {
            job: self.job.as_ref().map(|job| job.name.clone()),
            job_run: self.job.as_ref().map_or(FIRST_RUN, |job| job.run),
            other_jobs: self.other_jobs.clone(),
            ranks: self.rank_steps.keys().flatten().count().max(1),
            has_ranks: self.rank_steps.keys().any(Option::is_some),
            steps: self.steps.steps.len(),
            warm_up_steps: self.excluded.warm_up.clone(),
            partial_steps: self.excluded.partial.clone(),
            repeats: (!self.is_stepped && !self.entries.is_empty()).then_some(self.repeats),
            events_left_out: self.events_left_out as u64,
        }
    }
}

/// Makes `step` events either the step time or rows, alike on both sides.
///
/// A table of names and durations has no other kind, and its names are what is to be compared.
pub(super) fn settle_steps(sides: &mut [Side<'_>; 2]) {
    let are_rows = sides.iter().any(|side| side.has_named_steps);
    for side in sides {
        if are_rows {
            side.step_times.clear();
        } else {
            side.entries.retain(|key, _| key.kind != Kind::Step || Some(key.clock) != side.step_clock);
        }
    }
}

/// The job's name, the job, and the names of the others.
fn choose_job<'a>(
    profile: &'a Profile,
    wanted: Option<&str>,
    label: &str,
) -> Result<(Option<JobId>, &'a Job, Vec<String>)> {
    let jobs: BTreeMap<Option<JobId>, &Job> =
        profile.jobs.iter().map(|(key, job)| (key.0.map(|_| profile.names.job(*key)), job)).collect();
    let size = |job: &Job| {
        let entries = [&job.by_step, &job.by_time, &job.by_order].into_iter().flat_map(|it| it.entries.values());
        let calls = stats::sum(entries.flat_map(|entry| &entry.cells).map(|cell| cell.all.calls));
        (job.numbered.steps.len().max(job.unnumbered.steps.len()), calls as u64)
    };
    let names = |except: Option<&JobId>| -> Vec<String> {
        jobs.keys().flatten().filter(|id| Some(*id) != except).map(JobId::to_string).collect()
    };
    let candidates =
        jobs.iter().filter(|(id, _)| wanted.is_none_or(|wanted| id.as_ref().is_some_and(|id| id.is_called(wanted))));
    match (candidates.max_by_key(|(_, job)| size(job)), wanted) {
        (Some((id, &job)), _) => Ok((id.clone(), job, names(id.as_ref()))),
        (None, Some(wanted)) if !names(None).is_empty() => {
            Err(Error::config(format!("{label} has no job `{wanted}`; it has {}", some_jobs(&names(None)))))
        }
        (None, Some(wanted)) if !jobs.is_empty() => Err(Error::config(format!("{label} has no job `{wanted}`"))),
        (None, _) => Err(Error::other(format!("{label} {}", profile.why_empty()))),
    }
}

pub(super) fn some_jobs(names: &[String]) -> String {
    let more = (names.len() > MAX_JOBS_NAMED).then(|| format!("{} more", names.len() - MAX_JOBS_NAMED));
    listed(names.iter().take(MAX_JOBS_NAMED).map(|name| format!("`{name}`")).chain(more))
}
