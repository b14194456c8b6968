//! Gathers the rows of the `activity` table into jobs.

mod assemble;
mod backlog;
mod fact;
mod logs;
mod rank_rows;
mod streamed;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use arrow::array::RecordBatch;
use lagline_core::Result;
use lagline_core::jobs::JobId;

use self::assemble::{assemble, drop_partial_steps, shift};
pub(crate) use self::backlog::Backlog;
use self::fact::Fact;
use self::streamed::Arrival;
pub(crate) use self::streamed::Front;
use super::{Cell, Job, Op, Piece, Run};
use crate::activity::row::{Depth, Marking};
use crate::hosts::Hosts;
use crate::names::{Name, Names};
use crate::spill::Spill;

#[derive(Default)]
struct RankRows {
    world_size: Option<i64>,
    host: Option<Name>,
    device: Option<i64>,
    stage: Option<i64>,
    depth: Option<Depth>,
    marking: Option<Marking>,
    /// The first moment it recorded. Its times count from there, since an `f64` cannot hold an epoch time.
    origin: Option<i64>,
    cells: BTreeMap<i64, Box<Cell>>,
    /// For the steps of a stream.
    arrivals: BTreeMap<i64, Arrival>,
    has_ended: bool,
    /// Each with its step's number, and its place there in a stream.
    ops: Vec<(i64, i32, Op)>,
    /// Each with the machine that it names, if any.
    labels: Vec<(Name, Option<Name>)>,
}

type JobRows = BTreeMap<Option<i64>, RankRows>;

#[derive(Default)]
pub(crate) struct Loader {
    names: Names,
    jobs: BTreeMap<JobId, JobRows>,
    rows: usize,
    /// The jobs that are held packed, until they are loaded.
    backlogs: BTreeMap<JobId, Backlog>,
    packed_bytes: usize,
    spill: Spill,
    /// The jobs without a timeline, once one of them has been taken.
    runs: Option<Vec<Run>>,
}

impl Loader {
    pub(crate) fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        self.rows += batch.num_rows();
        fact::read(batch, &mut self.names, |job, rank, facts, names| {
            let rank = self.jobs.entry(job).or_default().entry(rank).or_default();
            facts.iter().for_each(|fact| rank.add(fact, names));
            Ok(())
        })
    }

    /// Holds the rows packed, and on disk beyond `most_bytes`.
    pub(crate) fn pack(&mut self, batch: &RecordBatch, most_bytes: usize) -> Result<()> {
        fact::read(batch, &mut self.names, |job, rank, facts, _| {
            let backlog = self.backlogs.entry(job).or_default();
            let before = backlog.held_bytes();
            backlog.add(rank, facts)?;
            self.packed_bytes += backlog.held_bytes() - before;
            Ok(())
        })?;
        if self.packed_bytes > most_bytes {
            self.backlogs.values_mut().try_for_each(|backlog| backlog.move_to_disk(&mut self.spill))?;
            self.packed_bytes = 0;
        }
        Ok(())
    }

    pub(crate) fn take_backlog(&mut self, id: &JobId) -> Option<Backlog> {
        self.backlogs.remove(id).inspect(|backlog| self.packed_bytes -= backlog.held_bytes())
    }

    pub(crate) fn names(&self) -> &Names {
        &self.names
    }

    /// The packed jobs that have no timeline.
    pub(crate) fn untimed_backlogs(&self) -> impl Iterator<Item = (&JobId, &Backlog)> {
        self.backlogs.iter().filter(|(_, backlog)| !backlog.is_timed())
    }

    /// Loads a packed job whole, to be taken.
    pub(crate) fn unpack(&mut self, id: &JobId, backlog: &Backlog) -> Result<()> {
        self.rows += backlog.steps().map(|(_, rows)| rows).sum::<usize>();
        self.jobs.insert(id.clone(), backlog.rows(&[i64::MIN..=i64::MAX], &self.names, &mut self.spill)?);
        Ok(())
    }

    /// Some steps of a packed job.
    pub(crate) fn stretch(
        &mut self,
        id: &JobId,
        backlog: &Backlog,
        steps: &[RangeInclusive<i64>],
        hosts: &Hosts,
    ) -> Result<Job<'_>> {
        let rows = backlog.rows(steps, &self.names, &mut self.spill)?;
        Ok(self.join(id, rows, hosts))
    }

    /// Those that are loaded or packed, in order: all, or the runs of one name.
    pub(crate) fn job_ids(&self, name: Option<&str>) -> BTreeSet<JobId> {
        let first = JobId::new(name.unwrap_or_default(), i64::MIN);
        let is_wanted = |id: &&JobId| name.is_none_or(|name| id.name == name);
        let loaded = self.jobs.range(&first..).map(|(id, _)| id).take_while(is_wanted);
        loaded.chain(self.backlogs.range(&first..).map(|(id, _)| id).take_while(is_wanted)).cloned().collect()
    }

    /// Whether the job has no timeline. It may then resume another such job, so all of those have to be loaded first.
    pub(crate) fn may_resume_another(&self, id: &JobId) -> bool {
        self.jobs.get(id).is_some_and(|rows| logs::run_of(id, rows).is_some())
    }

    fn run_before(&mut self, id: &JobId) -> Option<Run> {
        let own = logs::run_of(id, self.jobs.get(id)?)?;
        let runs =
            self.runs.get_or_insert_with(|| self.jobs.iter().filter_map(|(id, rows)| logs::run_of(id, rows)).collect());
        own.resumes(runs.iter()).cloned()
    }

    /// Takes a job out, with `hosts` in place of the recorded ones where it names them.
    pub(crate) fn take(&mut self, id: &JobId, hosts: &Hosts) -> Option<Job<'_>> {
        let earlier = self.run_before(id);
        let rows = self.jobs.remove(id)?;
        if self.jobs.is_empty() {
            self.rows = 0;
        }
        let mut job = self.join(id, rows, hosts);
        if job.marking == Marking::Windows {
            job.steps = (0..).take(job.steps.len()).collect();
        }
        Some(Job { earlier, ..job })
    }

    /// Some steps of the only job, which stays. They are in order.
    pub(crate) fn view(&mut self, id: &JobId, steps: &[i64]) -> Job<'_> {
        self.join(id, self.copy_of(steps), &Hosts::default())
    }

    fn join(&mut self, id: &JobId, mut rows: JobRows, hosts: &Hosts) -> Job<'_> {
        rows.values_mut().for_each(|rank| rank.settle(&self.names));
        let labels = rows.values().flat_map(|rank| &rank.labels).map(|(name, _)| *name).collect();
        let (all_hosts, stated_size) = (logs::hosts_of(&rows), rows.values().filter_map(|rank| rank.world_size).max());
        logs::share_unranked_steps(&mut rows, &self.names);
        let least_size = rows.keys().next_back().copied().flatten().map(|last| last.saturating_add(1));
        // A size that the ranks themselves disprove is as good as none.
        let world_size = stated_size.filter(|size| *size >= least_size.unwrap_or(1).max(1));
        let size = world_size.or(least_size);
        for (number, rank) in &mut rows {
            drop_partial_steps(rank);
            if let Some((host, device)) = number.and_then(|number| hosts.place_of(number, size.unwrap_or(1))) {
                (rank.host, rank.device) = (Some(self.names.intern(host)), rank.device.or(device));
            }
        }
        Job { hosts: all_hosts, labels, ..assemble(id, rows, world_size, &self.names) }
    }

    pub(crate) fn bytes(&self) -> usize {
        self.rows * size_of::<Piece>() + self.packed_bytes
    }
}
