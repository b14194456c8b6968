//! Fills a [`Profile`] from events as they stream by.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use foldhash::{HashMap, HashSet};
use lagline_core::events::{Clock, Kind};
use lagline_core::{Error, Node, Operator, OperatorPlan, Output, Pipeline, Result, columns, lock};

use super::key::Key;
use super::profile::{PendingProfile, Profile, SharedProfile};
use super::recorded;
use crate::names::{IntegerColumn, JobColumn, JobKey, Name, NameColumn};

const TEXTS: [&str; 3] = ["kind", "name", "clock"];
const INTEGERS: [&str; 4] = ["rank", "step", "start_ns", "duration_ns"];
const MAX_NAMES: usize = 500_000;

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
        let Profile { names, keys, jobs, untimed, .. } = &mut *lock(&self.profile);
        for row in 0..batch.num_rows() {
            let Some(kind) = kind.get(row, names) else { continue };
            let Some(ns @ 0..) = duration.get(row) else {
                untimed.insert(kind);
                continue;
            };
            let (clock, name) = (clock.get(row, names), name.get(row, names).unwrap_or(kind));
            let id = *self.known.entry((kind, clock, name)).or_insert_with(|| {
                let kind = Kind::parse(names.text(kind)).filter(|kind| !matches!(kind, Kind::Member | Kind::Status))?;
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
