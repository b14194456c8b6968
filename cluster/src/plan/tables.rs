//! The plans of a store's tables, all at one commit.

use std::hash::{BuildHasher, RandomState};
use std::path::Path;
use std::sync::Arc;

use datafusion::physical_plan::union::UnionExec;
use lagline::arrow::datatypes::{Schema, SchemaRef};
use lagline::diagnosis::{Activity, Diagnose};
use lagline::jobs::JobId;
use lagline::sources::Store;
use lagline::sql::cluster::from_engine;
use lagline::store::Snapshot;
use lagline::{OperatorFactory, OperatorPlan, Registry, Result, Scan, events};

use super::{Plan, split};
use crate::step::{Action, Call, Columns, Hint, Ranks, Read, Share, Step, StepExec};

const RANK_KEYS: [&str; 2] = ["job", "rank"];
const ROWS_PER_PARTITION: u64 = 4 << 20;
/// An exchange has a block for each pair of partitions, and the scheduler tracks them all.
const DEFAULT_PARTITIONS: (u64, u64) = (16, 256);

#[derive(Debug)]
pub(crate) struct Tables {
    snapshot: Snapshot,
    visit: u64,
    registry: Registry,
    partitions: usize,
}

impl Tables {
    /// Takes the newest commit of the store at `root`. Without a number of `partitions`, its size gives one.
    pub(crate) fn open(root: &Path, registry: Registry, partitions: Option<usize>) -> Result<Self> {
        let snapshot = Snapshot::read(root)?;
        let rows = snapshot.tables().flat_map(|table| snapshot.files(table)).map(|file| file.rows);
        let by_size = rows.fold(0, u64::saturating_add) / ROWS_PER_PARTITION;
        let partitions = partitions.unwrap_or(by_size.clamp(DEFAULT_PARTITIONS.0, DEFAULT_PARTITIONS.1) as usize);
        Ok(Self { snapshot, visit: RandomState::new().hash_one(root), registry, partitions })
    }

    pub(crate) fn partitions(&self) -> usize {
        self.partitions
    }

    /// The events that `scan` asks for.
    pub(super) fn events(&self, scan: &Scan, output: SchemaRef) -> Result<Plan> {
        self.stored(events::TABLE, scan, output)
    }

    /// A derived table: as it is stored for recorded jobs, and computed for the others.
    pub(super) fn derived(&self, table: &str, output: SchemaRef) -> Result<Plan> {
        let recorded = self.snapshot.recorded_jobs();
        if !self.snapshot.is_derived(table) || recorded.is_empty() {
            return self.computed(table, &[], output);
        }
        let recorded = Vec::from_iter(recorded);
        union([self.computed(table, &recorded, output.clone())?, self.stored(table, &Scan::default(), output)?])
    }

    /// An operator over any input.
    pub(super) fn call(&self, mut call: Call, mut input: Plan, output: SchemaRef) -> Result<Plan> {
        // Over events, `diagnose` runs `activity` within itself. Split off, only the rest runs in one task.
        if call.name == Diagnose::NAME && call.offered.0.column_with_name("part").is_none() {
            let (mut activity, _) = self.call_of(Activity::NAME)?;
            let is_shared = |(name, _): &(String, _)| name == "thresholds" || name == "vocabulary";
            activity.options.extend(call.options.clone().into_iter().filter(is_shared));
            let activity = Call { offered: call.offered, ..activity };
            call.offered = Columns(self.plan_of(&activity)?.schema().clone());
            input = self.call(activity, input, call.offered.0.clone())?;
        }
        let keys = self.plan_of(&call)?.keys().to_vec();
        Ok(Arc::new(StepExec::new(Step::new(Action::Operator { call, keys }, output), input)))
    }

    fn stored(&self, table: &str, scan: &Scan, output: SchemaRef) -> Result<Plan> {
        let shares = split::by_rows(&Store::wanted_files(&self.snapshot, table, scan), self.partitions);
        let read = Read { hints: scan.filters.iter().filter_map(Hint::of).collect(), ..self.read(table, &output, &[]) };
        reading(read, None, &shares, output)
    }

    fn computed(&self, table: &str, skipped_jobs: &[JobId], output: SchemaRef) -> Result<Plan> {
        let (call, plan) = self.call_of(table)?;
        let input = match self.registry.table(table)?.input.as_str() {
            events::TABLE => return self.of_events(call, &plan, skipped_jobs, output),
            input if skipped_jobs.is_empty() => self.derived(input, narrowed(&call.offered.0, &plan, &[]))?,
            input => self.computed(input, skipped_jobs, narrowed(&call.offered.0, &plan, &[]))?,
        };
        self.call(call, input, output)
    }

    /// Where the operator takes each rank by itself, it runs in the tasks that read, and no event travels.
    fn of_events(&self, call: Call, plan: &OperatorPlan, skipped_jobs: &[JobId], output: SchemaRef) -> Result<Plan> {
        let mut files = Store::wanted_files(&self.snapshot, events::TABLE, &Scan::default());
        files.retain(|file| file.jobs.iter().any(|span| span.id().is_none_or(|job| !skipped_jobs.contains(&job))));
        let columns = narrowed(&events::schema(), plan, &["job", "job_run", "rank"]);
        let read = || self.read(events::TABLE, &columns, skipped_jobs);
        let mut by_rows = split::by_rows(&files, self.partitions);

        let is_per_rank = RANK_KEYS.iter().all(|key| plan.keys().iter().any(|own| own == key));
        let Some(by_ranks) = is_per_rank.then(|| split::by_ranks(&files, self.partitions)).flatten() else {
            return self.call(call, reading(read(), None, &by_rows, columns.clone())?, output);
        };
        let ranked = reading(read(), Some(call.clone()), &by_ranks, output.clone())?;
        by_rows.iter_mut().for_each(|share| share.ranks = Ranks::Missing);
        let unranked = reading(read(), None, &by_rows, columns.clone())?;
        let whole = Step::new(Action::Operator { call, keys: Vec::new() }, output);
        union([ranked, Arc::new(StepExec::new(whole, unranked))])
    }

    fn read(&self, table: &str, columns: &SchemaRef, skipped_jobs: &[JobId]) -> Read {
        Read {
            store: self.snapshot.root().into(),
            visit: self.visit,
            table: table.into(),
            columns: Columns(columns.clone()),
            hints: Vec::new(),
            skipped_jobs: skipped_jobs.into(),
        }
    }

    /// The operator that computes a derived table.
    fn call_of(&self, table: &str) -> Result<(Call, OperatorPlan)> {
        let table = self.registry.table(table)?;
        let offered = match table.input.as_str() {
            events::TABLE => events::schema(),
            input => self.call_of(input)?.1.schema().clone(),
        };
        let call = Call { name: table.operator.clone(), options: table.options.clone(), offered: Columns(offered) };
        self.plan_of(&call).map(|plan| (call, plan))
    }

    fn plan_of(&self, call: &Call) -> Result<OperatorPlan> {
        self.registry.plan_operator(&call.name, &call.options, &call.offered.0)
    }
}

fn reading(read: Read, then: Option<Call>, shares: &[Share], output: SchemaRef) -> Result<Plan> {
    Ok(Arc::new(StepExec::new(Step::new(Action::Read { read, then }, output), Share::plan(shares)?)))
}

fn union(plans: [Plan; 2]) -> Result<Plan> {
    UnionExec::try_new(plans.into()).map_err(from_engine)
}

/// The columns of `schema` that `plan` reads, and those in `also`.
fn narrowed(schema: &Schema, plan: &OperatorPlan, also: &[&str]) -> SchemaRef {
    let read = plan.input_columns();
    let is_read = |name: &String| also.contains(&name.as_str()) || read.as_ref().is_none_or(|read| read.contains(name));
    Arc::new(Schema::new(Vec::from_iter(schema.fields().iter().filter(|field| is_read(field.name())).cloned())))
}
