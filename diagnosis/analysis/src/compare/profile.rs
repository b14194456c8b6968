//! One side's events, summed up as they stream by.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use foldhash::{HashMap, HashSet};
use indexmap::IndexSet;
use lagline_core::events::{Clock, Kind};
use lagline_core::{Error, Node, Operator, OperatorPlan, Output, Pipeline, Result, columns};

use super::blocks::{BlockSums, Rank};
use super::key::Key;
use super::recorded;
use super::steps::Steps;
use crate::names::{IntegerColumn, JobColumn, JobKey, Name, NameColumn, Names};

const TEXTS: [&str; 3] = ["kind", "name", "clock"];
const INTEGERS: [&str; 4] = ["rank", "step", "start_ns", "duration_ns"];
const MAX_NAMES: usize = 500_000;

/// What a comparison needs of one input. Its size grows with the names, ranks and steps, but not with the calls.
#[derive(Default)]
pub struct Profile {
    pub(super) names: Names,
    pub(super) keys: IndexSet<Key, foldhash::fast::RandomState>,
    pub(super) jobs: HashMap<JobKey, Job>,
    /// The jobs that were summed up from files. Any events that are left of them do not count.
    pub(super) summarized: HashMap<JobKey, Job>,
    /// The kinds of the rows that had no duration.
    untimed: HashSet<Name>,
}

/// An event goes to the first of these in which it has a place.
#[derive(Default)]
pub(super) struct Job {
    pub(super) by_step: BlockSums,
    pub(super) by_time: BlockSums,
    /// The n-th calls of each name and rank are neighbours.
    pub(super) by_order: BlockSums,
    pub(super) numbered: Steps,
    /// Steps that have no number but their place in the input.
    pub(super) unnumbered: Steps,
    calls: HashMap<(usize, Rank), i64>,
}

impl Profile {
    /// Runs `pipeline` to its end, and sums up the output of `events`.
    pub async fn read(mut pipeline: Pipeline, events: Node) -> Result<Self> {
        let profile = Self::attach(&mut pipeline, events)?;
        pipeline.run().await?;
        Ok(profile.take())
    }

    /// Adds the node `profile` after `events`, for a caller that runs the pipeline itself.
    pub fn attach(pipeline: &mut Pipeline, events: Node) -> Result<PendingProfile> {
        let input = pipeline.schema(events)?;
        columns::field(&input, "kind")?;
        columns::integer_field(&input, "duration_ns")?;
        let shared = SharedProfile::default();
        let (pending, recorded) = (PendingProfile(shared.clone()), recorded::attach(pipeline, events, &shared)?);
        let create = move || Collector { profile: shared.clone(), recorded: recorded.clone(), ..Collector::default() };
        let present = TEXTS
            .into_iter()
            .chain(INTEGERS)
            .chain(JobColumn::NAMES)
            .filter(|name| input.column_with_name(name).is_some());
        let plan = OperatorPlan::new(Arc::new(Schema::empty()), create).reads(present);
        pipeline.operator_instance("profile", &[events], plan)?;
        Ok(pending)
    }

    /// Whether it holds no timings.
    pub fn is_empty(&self) -> bool {
        self.jobs.is_empty()
    }

    /// What to say of the input where it [is empty](Self::is_empty), after its name.
    #[doc(hidden)]
    pub fn why_empty(&self) -> &'static str {
        let has = |kind| self.untimed.iter().any(|name| Kind::parse(self.names.text(*name)) == Some(kind));
        // A trace has `member` rows too, but its collectives have durations.
        if has(Kind::Member) && (has(Kind::Collective) || has(Kind::P2p)) {
            "holds Flight Recorder dumps with no durations; record them with `TORCH_NCCL_ENABLE_TIMING=1`"
        } else {
            "holds no timing events"
        }
    }
}

impl fmt::Debug for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Profile");
        fields.field("jobs", &self.jobs.len()).field("names", &self.keys.len()).finish_non_exhaustive()
    }
}

/// The profile of a pipeline that [`Profile::attach`] was called on.
#[derive(Debug)]
pub struct PendingProfile(SharedProfile);

/// A profile that is being filled, from events and from the activity of recorded jobs.
#[derive(Clone, Debug, Default)]
pub(super) struct SharedProfile(Arc<Mutex<Profile>>);

impl SharedProfile {
    pub(super) fn lock(&self) -> MutexGuard<'_, Profile> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl PendingProfile {
    /// The profile, which is whole once the pipeline has ended.
    pub fn take(self) -> Profile {
        let mut profile = std::mem::take(&mut *self.0.lock());
        profile.jobs.extend(profile.summarized.drain());
        profile
    }
}

impl Job {
    fn add(&mut self, (id, key): (usize, &Key), rank: Rank, step: Option<i64>, start: Option<i64>, ns: f64) {
        let mark = (key.kind == Kind::Step).then_some(key.clock);
        if let Some(step) = step {
            self.numbered.add(step, rank, mark, start, ns);
            self.by_step.add(id, step, rank, ns);
        } else if let Some(start) = start.filter(|_| mark.is_none()) {
            self.by_time.add(id, start, rank, ns);
            self.by_time.add_start(id, rank, start);
        } else {
            let calls = self.calls.entry((id, rank)).or_default();
            self.by_order.add(id, *calls, rank, ns);
            if mark.is_some() {
                self.unnumbered.add(*calls, rank, mark, start, ns);
            }
            *calls += 1;
        }
    }

    fn bytes(&self) -> usize {
        let all_sums = self.by_step.bytes + self.by_time.bytes + self.by_order.bytes;
        size_of::<Self>() + all_sums + self.numbered.bytes() + self.unnumbered.bytes()
    }
}

#[derive(Default)]
struct Collector {
    profile: SharedProfile,
    /// The jobs of which only steps and phases are sure to be among the events.
    recorded: HashSet<JobKey>,
    /// The number of the key for each kind, clock and name as recorded; `None` for what is no span of time.
    known: HashMap<(Name, Option<Name>, Name), Option<usize>>,
    bytes: usize,
}

impl Operator for Collector {
    fn push(&mut self, batch: RecordBatch, _: &mut Output) -> Result<()> {
        let [kind, name, clock] = TEXTS.map(|column| NameColumn::new(&batch, column));
        let (mut job, [mut kind, mut name, mut clock]) = (JobColumn::new(&batch)?, [kind?, name?, clock?]);
        let [rank, step, start, duration] = INTEGERS.map(|column| IntegerColumn::new(&batch, column));
        let [rank, step, start, duration] = [rank?, step?, start?, duration?];
        let Profile { names, keys, jobs, untimed, .. } = &mut *self.profile.lock();
        for row in 0..batch.num_rows() {
            let Some(kind) = kind.get(row, names) else { continue };
            let Some(ns @ 0..) = duration.get(row) else {
                untimed.insert(kind);
                continue;
            };
            let (clock, name) = (clock.get(row, names), name.get(row, names).unwrap_or(kind));
            let id = *self.known.entry((kind, clock, name)).or_insert_with(|| {
                let kind = Kind::parse(names.text(kind)).filter(|kind| *kind != Kind::Member)?;
                let clock = clock.and_then(|clock| Clock::parse(names.text(clock)));
                self.bytes += 2 * (size_of::<Key>() + names.text(name).len());
                Some(keys.insert_full(Key::new(kind, clock, names.text(name))).0)
            });
            let Some(id) = id else { continue };
            let job = job.get(row, names);
            if !matches!(keys[id].kind, Kind::Step | Kind::Phase) && self.recorded.contains(&job) {
                continue;
            }
            let job = jobs.entry(job).or_default();
            let held = job.bytes();
            job.add((id, &keys[id]), rank.get(row), step.get(row), start.get(row), ns as f64);
            self.bytes = (self.bytes + job.bytes()).saturating_sub(held);
        }
        if keys.len().max(jobs.len()) > MAX_NAMES {
            return Err(Error::other(format!("cannot compare an input with over {MAX_NAMES} distinct names or jobs")));
        }
        Ok(())
    }

    fn state_bytes(&self) -> usize {
        self.bytes
    }
}
