//! A recorded job has kept few of its kernels and collectives as events, so they are taken from its `activity`.
//! A job that was summed up from files may have no events at all, so its steps and phases come from there too.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use foldhash::{HashMap, HashSet};
use lagline_core::events::{Clock, Kind};
use lagline_core::{Node, Operator, OperatorFactory, OperatorPlan, Output, Pipeline, Result, lock};
use lagline_jobs::StoredJobs;

use super::blocks::{Rank, Tally};
use super::key::Key;
use super::profile::{Profile, SharedProfile};
use crate::activity::Activity;
use crate::activity::decode::{self, Fact, RankRecords, Record};
use crate::activity::row::{ActivityRow, Depth};
use crate::names::{JobColumn, JobKey, Name, Names};
use crate::table::Row;
use crate::vocabulary::Role;

const COLUMNS: [&str; 9] = ["part", "name", "rank", "step", "count", "start_ns", "duration_ns", "recorded_ns", "place"];

/// Adds the stored activity of `events` to `profile`, if there is any, and returns the jobs that it is of.
pub(super) fn attach(pipeline: &mut Pipeline, events: Node, profile: &SharedProfile) -> Result<HashSet<JobKey>> {
    let Some((activity, coverage)) = pipeline.stored_table(Activity::NAME, events, &ActivityRow::schema())? else {
        return Ok(HashSet::default());
    };
    let shared = profile.clone();
    let create = move || Recorded { profile: shared.clone(), ..Recorded::default() };
    let plan = OperatorPlan::new(Arc::new(Schema::empty()), create).reads(COLUMNS.into_iter().chain(JobColumn::NAMES));
    pipeline.operator_instance("recorded_profile", &[activity], plan)?;
    let jobs = StoredJobs::of(&*coverage);
    Ok(jobs.iter().map(|job| (Some(lock(profile).names.intern(&job.name)), job.run)).collect())
}

#[derive(Default)]
struct Recorded {
    profile: SharedProfile,
    depths: HashMap<(JobKey, Rank), Depth>,
    /// The number of the key of each name, or of the steps.
    known: HashMap<(Kind, Option<Clock>, Option<Name>), usize>,
}

/// The kind of the events that a record sums up; `None` for what the stored events hold themselves.
fn kind(record: &Record, depth: Option<Depth>, names: &Names) -> Option<(Kind, Option<Clock>)> {
    let (is_streamed, clock) = (record.place.is_some(), depth.filter(|depth| depth.is_on_host()).map(|_| Clock::Host));
    Some(match record.fact {
        Fact::Step(_) if !is_streamed => (Kind::Step, None),
        Fact::Work(_) if !is_streamed && depth == Some(Depth::Operators) => (Kind::Host, None),
        Fact::Work(_) if !is_streamed && depth.is_some_and(Depth::is_phases) => {
            (Kind::Phase, clock.or(Some(Clock::Device)))
        }
        Fact::Work(_) if depth != Some(Depth::Kernels) => return None,
        Fact::Work(total) if names.meaning(total.name).is(Role::MemoryCopy) => (Kind::Memory, None),
        Fact::Work(_) => (Kind::Kernel, None),
        Fact::Exchange { operation, .. } => (if operation.is_p2p { Kind::P2p } else { Kind::Collective }, clock),
        Fact::Auxiliary(total) if names.meaning(total.name).overhead == Some(Role::GarbageCollection) => {
            (Kind::Host, None)
        }
        _ => return None,
    })
}

impl Operator for Recorded {
    fn push(&mut self, batch: RecordBatch, _: &mut Output) -> Result<()> {
        let Profile { names, keys, jobs, summarized, .. } = &mut *lock(&self.profile);
        let mut read = decode::reader(&batch, |_| true)?;
        while let Some(RankRecords { job, rank, records }) = read(names) {
            for record in &records {
                let (name, calls, start, ns) = match record.fact {
                    Fact::Step(times) => (None, 1, times.start, times.recorded.or(Some(times.duration))),
                    Fact::Work(total) | Fact::Auxiliary(total) => {
                        (Some(total.name), total.calls, None, Some(total.time))
                    }
                    Fact::Exchange { operation, .. } => (Some(operation.name), 1, operation.start, operation.duration),
                    Fact::Rank(placement) => {
                        self.depths.extend(placement.depth.map(|depth| ((job, rank), depth)));
                        continue;
                    }
                    _ => continue,
                };
                let kind = kind(record, self.depths.get(&(job, rank)).copied(), names);
                let (Some(step), Some(ns @ 0..), Some((kind, clock))) = (record.step, ns, kind) else { continue };
                let key = || Key::new(kind, clock, name.map_or(kind.as_str(), |name| names.text(name)));
                let id = *self.known.entry((kind, clock, name)).or_insert_with(|| keys.insert_full(key()).0);
                let calls = Tally { calls: calls.max(1) as f64, time: ns as f64 };
                let job = if record.place.is_some() { &mut *jobs } else { &mut *summarized }.entry(job).or_default();
                job.by_step.add_calls(id, step, rank, calls);
                if record.place.is_none() {
                    job.numbered.add(step, rank, (kind == Kind::Step).then_some(Clock::Host), start, calls.time);
                }
            }
        }
        Ok(())
    }
}
