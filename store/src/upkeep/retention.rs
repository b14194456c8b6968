//! Which raw events a store can do without.

use std::collections::BTreeMap;

use arrow::array::{Array, BooleanArray, RecordBatch};
use lagline_core::{Result, columns, events};
use lagline_jobs::{self as jobs, JobId, Segment};

use crate::log::{DataFile, Snapshot};
use crate::write;

/// How many steps are kept on each side of a marked one.
const NEAR_STEPS: u64 = 10;
const COLUMNS: [&str; 3] = [jobs::NAME, jobs::RUN, "step"];

/// What retention took from one job, or would take.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Thinned {
    /// The job.
    pub job: String,
    /// Which run of that name it is, from 1.
    pub job_run: i64,
    /// The events that were deleted.
    pub deleted_events: u64,
    /// The steps whose events stay: the first and the last of each run of them.
    pub kept_steps: Vec<(i64, i64)>,
}

/// For each job, whether the events of each of its steps stay. All other events do.
#[derive(Debug, Default)]
pub(super) struct Retention(BTreeMap<JobId, BTreeMap<i64, bool>>);

impl Retention {
    pub(super) fn new(
        snapshot: &Snapshot,
        keep_steps: u64,
        marked: impl Fn(&JobId, Option<i64>) -> Vec<i64>,
    ) -> Result<Self> {
        let mut jobs = BTreeMap::<JobId, BTreeMap<i64, bool>>::new();
        for file in snapshot.files(events::TABLE) {
            visit_file(snapshot, file, |job, step, _| _ = jobs.entry(job.clone()).or_default().insert(step, false))?;
        }
        for (job, steps) in &mut jobs {
            for mark in marked(job, steps.keys().next_back().copied()) {
                let near = mark.saturating_sub_unsigned(NEAR_STEPS)..=mark.saturating_add_unsigned(NEAR_STEPS);
                steps.range_mut(near).for_each(|(_, stays)| *stays = true);
            }
            steps.values_mut().rev().zip(0..keep_steps).for_each(|(stays, _)| *stays = true);
        }
        jobs.retain(|_, steps| steps.values().any(|stays| !stays));
        Ok(Self(jobs))
    }

    pub(super) fn jobs(&self) -> Vec<JobId> {
        self.0.keys().cloned().collect()
    }

    /// Keeps all events of `job`.
    pub(super) fn spare(&mut self, job: &JobId) {
        self.0.remove(job);
    }

    fn keeps(&self, job: &JobId, step: i64) -> bool {
        self.0.get(job).and_then(|steps| steps.get(&step)).is_none_or(|stays| *stays)
    }

    /// How many events of each job `file` would lose.
    pub(super) fn losses(&self, snapshot: &Snapshot, file: &DataFile) -> Result<BTreeMap<JobId, u64>> {
        let mut losses = BTreeMap::new();
        if file.jobs.iter().filter_map(|span| span.id()).any(|job| self.0.contains_key(&job)) {
            visit_file(snapshot, file, |job, step, rows| {
                if !self.keeps(job, step) {
                    *losses.entry(job.clone()).or_default() += rows.len() as u64;
                }
            })?;
        }
        Ok(losses)
    }

    pub(super) fn filter(&self, batch: &RecordBatch) -> Result<BooleanArray> {
        let mut stays = vec![true; batch.num_rows()];
        visit(batch, |job, step, rows| stays[rows].fill(self.keeps(job, step)))?;
        Ok(stays.into())
    }

    pub(super) fn describe(&self, job: JobId, deleted_events: u64) -> Thinned {
        let steps: Vec<_> = self.0.get(&job).into_iter().flatten().collect();
        let runs = steps.chunk_by(|a, b| a.1 == b.1).filter(|run| *run[0].1);
        Thinned {
            job: job.name.clone(),
            job_run: job.run,
            deleted_events,
            kept_steps: runs.map(|run| (*run[0].0, *run[run.len() - 1].0)).collect(),
        }
    }
}

type Rows = std::ops::Range<usize>;

fn visit_file(snapshot: &Snapshot, file: &DataFile, mut see: impl FnMut(&JobId, i64, Rows)) -> Result<()> {
    write::read(snapshot, events::TABLE, file, Some(&COLUMNS))?.1.try_for_each(|batch| visit(&batch?, &mut see))
}

/// Calls `see` for each run of rows that have one job and one step.
fn visit(batch: &RecordBatch, mut see: impl FnMut(&JobId, i64, Rows)) -> Result<()> {
    let steps = columns::integers(batch, "step")?;
    let step = |row| steps.is_valid(row).then(|| steps.value(row));
    for Segment { name, run, rows } in jobs::segments(batch)? {
        let (Some(job), mut start) = (name.map(|name| JobId::new(name, run)), rows.start) else { continue };
        for end in (rows.start + 1..=rows.end).filter(|end| *end == rows.end || step(*end) != step(end - 1)) {
            step(start).into_iter().for_each(|step| see(&job, step, start..end));
            start = end;
        }
    }
    Ok(())
}
