//! A recorded job has kept few of its kernels and collectives as events, so they are taken from its `activity`.
//! A job that was summed up from files may have no events at all, so its steps and phases come from there too.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use foldhash::{HashMap, HashSet};
use lagline_core::events::{Clock, Kind};
use lagline_core::{Node, Operator, OperatorFactory, OperatorPlan, Output, Pipeline, Result};
use lagline_jobs::StoredJobs;

use super::blocks::{Rank, Tally};
use super::key::Key;
use super::profile::{Profile, SharedProfile};
use crate::activity::Activity;
use crate::activity::row::{ActivityRow, Depth, Part};
use crate::names::{IntegerColumn, JobColumn, JobKey, Name, NameColumn, Names};
use crate::table::Row;
use crate::vocabulary::Overhead;

const TEXTS: [&str; 2] = ["part", "name"];
const INTEGERS: [&str; 7] = ["rank", "step", "count", "start_ns", "duration_ns", "recorded_ns", "place"];

/// Adds the stored activity of `events` to `profile`, if there is any, and returns the jobs that it is of.
pub(super) fn attach(pipeline: &mut Pipeline, events: Node, profile: &SharedProfile) -> Result<HashSet<JobKey>> {
    let Some((activity, coverage)) = pipeline.stored_table(Activity::NAME, events, &ActivityRow::schema())? else {
        return Ok(HashSet::default());
    };
    let shared = profile.clone();
    let create = move || Recorded { profile: shared.clone(), ..Recorded::default() };
    let plan = OperatorPlan::new(Arc::new(Schema::empty()), create)
        .reads(TEXTS.into_iter().chain(INTEGERS).chain(JobColumn::NAMES));
    pipeline.operator_instance("recorded_profile", &[activity], plan)?;
    let jobs = StoredJobs::of(&*coverage);
    Ok(jobs.iter().map(|job| (Some(profile.lock().names.intern(&job.name)), job.run)).collect())
}

#[derive(Default)]
struct Recorded {
    profile: SharedProfile,
    depths: HashMap<(JobKey, Rank), Depth>,
    /// The number of the key of each part and name, at a depth; `None` for what the events hold.
    known: HashMap<(Name, Name, Option<&'static str>, bool), Option<usize>>,
}

fn key(part: Part, name: Name, depth: Option<Depth>, is_streamed: bool, names: &Names) -> Option<Key> {
    let (text, clock) = (names.text(name), depth.filter(|depth| depth.is_on_host()).map(|_| Clock::Host));
    let (kind, clock) = match part {
        Part::Step if !is_streamed => (Kind::Step, None),
        Part::Work if !is_streamed && depth == Some(Depth::Operators) => (Kind::Host, None),
        Part::Work if !is_streamed && depth.is_some_and(Depth::is_phases) => {
            (Kind::Phase, clock.or(Some(Clock::Device)))
        }
        Part::Work if depth != Some(Depth::Kernels) => return None,
        Part::Work if text.starts_with("Memcpy") || text.starts_with("Memset") => (Kind::Memory, None),
        Part::Work => (Kind::Kernel, None),
        Part::Collective => (Kind::Collective, clock),
        Part::P2p => (Kind::P2p, clock),
        Part::Aside if names.meaning(name).overhead == Some(Overhead::GarbageCollection) => (Kind::Host, None),
        _ => return None,
    };
    Some(Key::new(kind, clock, text))
}

impl Operator for Recorded {
    fn push(&mut self, batch: RecordBatch, _: &mut Output) -> Result<()> {
        let [part, name] = TEXTS.map(|column| NameColumn::new(&batch, column));
        let (mut job, [mut part, mut name]) = (JobColumn::new(&batch)?, [part?, name?]);
        let [rank, step, count, start, duration, recorded, place] = INTEGERS.map(|it| IntegerColumn::new(&batch, it));
        let [rank, step, count, start, duration, recorded, place] =
            [rank?, step?, count?, start?, duration?, recorded?, place?];
        let Profile { names, keys, jobs, summarized, .. } = &mut *self.profile.lock();
        for row in 0..batch.num_rows() {
            let (job, rank) = (job.get(row, names), rank.get(row));
            let Some(part) = part.get(row, names) else { continue };
            let (name, is_streamed) = (name.get(row, names).unwrap_or(part), place.get(row).is_some());
            let (Some(step), Some(ns @ 0..)) = (step.get(row), recorded.get(row).or(duration.get(row))) else {
                if Part::parse(names.text(part)) == Some(Part::Rank) {
                    self.depths.extend(Depth::parse(names.text(name)).map(|depth| ((job, rank), depth)));
                }
                continue;
            };
            let depth = self.depths.get(&(job, rank)).copied();
            let id = *self.known.entry((part, name, depth.map(Depth::as_str), is_streamed)).or_insert_with(|| {
                Some(keys.insert_full(key(Part::parse(names.text(part))?, name, depth, is_streamed, names)?).0)
            });
            if let Some(id) = id {
                let calls = Tally { calls: count.get(row).unwrap_or(1).max(1) as f64, time: ns as f64 };
                let job = if is_streamed { &mut *jobs } else { &mut *summarized }.entry(job).or_default();
                job.by_step.add_calls(id, step, rank, calls);
                if !is_streamed {
                    let mark = (keys[id].kind == Kind::Step).then_some(Clock::Host);
                    job.numbered.add(step, rank, mark, start.get(row), calls.time);
                }
            }
        }
        Ok(())
    }
}
