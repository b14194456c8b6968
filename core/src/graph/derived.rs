//! Derived tables: computed from events, but read as they are for the jobs that a source holds them for.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use super::builder::{Node, Part, Pipeline};
use crate::jobs::{self, JobId};
use crate::{
    DerivedTable, Error, Filter, Operator, OperatorPlan, Output, Registry, Result, Scalar, StoredTable, Watermark,
    events,
};

/// The jobs that a source holds a derived table for.
#[derive(Clone)]
struct Held {
    jobs: Arc<BTreeSet<JobId>>,
    whole_names: Arc<[String]>,
}

impl Pipeline {
    /// Adds the operators that compute a [derived table](crate::DerivedTable) from `events`, each named as its table.
    /// Those that the pipeline already has are used again.
    ///
    /// For the jobs that `events` has stored rows of, those rows are used.
    pub fn derived_table(&mut self, name: &str, events: Node, registry: &Registry) -> Result<Node> {
        if name == events::TABLE {
            return self.info(events).map(|_| events);
        }
        let table = registry.table(name)?;
        if let Some(node) = self.node(name).filter(|node| self.follows(*node, events)) {
            return Ok(node);
        }
        let plan = plan_of(table, &self.schema(events)?, registry).map_err(|error| error.in_node(name))?;
        match self.add_stored(name, name, events, plan.schema())? {
            Some((stored, held)) => {
                let computed = self.without_jobs(name, events, &held, registry)?;
                self.union(name, &[computed, stored])
            }
            None => {
                let input = self.derived_table(&table.input, events, registry)?;
                self.add_plan(name, &table.operator, input, plan)
            }
        }
    }

    /// Adds an operator. If it begins by computing a table that a store holds, the events there may be only a part: it
    /// then gets the stored rows, or refuses those events if they come by way of other nodes.
    pub(super) fn add_minding_stores(
        &mut self,
        name: &str,
        kind: &str,
        inputs: &[Node],
        plan: OperatorPlan,
    ) -> Result<Node> {
        let Some(stages) = plan.stages.clone() else {
            return self.add(name, kind, inputs, |_, _| Ok(Part::Operator(plan)));
        };
        let (table, schema) = (stages.table, stages.head.schema());
        let first = if stages.tail.is_some() { format!("{name}_{table}") } else { name.into() };
        if let [events] = *inputs
            && let Some((stored, held)) = self.add_stored(&first, table, events, schema)?
        {
            let computed = self.add_plan(&computed_name(&first), table, events, skipping(stages.head.clone(), held))?;
            let all = self.union(&first, &[computed, stored])?;
            return stages.tail.clone().map_or(Ok(all), |tail| self.add_plan(name, kind, all, tail));
        }
        let (mut upstream, mut jobs) = (BTreeSet::from_iter(inputs.iter().map(|input| input.index)), BTreeSet::new());
        while let Some(index) = upstream.pop_last() {
            upstream.extend(&self.nodes[index].inputs);
            jobs.extend(self.held_at(index, table, schema)?.into_iter().flat_map(|stored| stored.jobs));
        }
        let plan = if jobs.is_empty() { plan } else { guarded(plan, jobs.into(), Some(table)) };
        self.add(name, kind, inputs, |_, _| Ok(Part::Operator(plan)))
    }

    /// The jobs for which `events` [holds](crate::Source::stored_table) that table.
    #[doc(hidden)]
    pub fn stored_jobs(&self, table: &str, events: Node, schema: &SchemaRef) -> Result<Vec<JobId>> {
        self.info(events)?;
        Ok(self.held_at(events.index, table, schema)?.map(|stored| stored.jobs).unwrap_or_default())
    }

    /// Adds the source `stored_TABLE`, if `events` [holds](crate::Source::stored_table) that table. Returns its jobs too.
    #[doc(hidden)]
    pub fn stored_table(
        &mut self,
        table: &str,
        events: Node,
        schema: &SchemaRef,
    ) -> Result<Option<(Node, Vec<JobId>)>> {
        let added = self.add_stored(table, table, events, schema)?;
        Ok(added.map(|(node, held)| (node, held.jobs.iter().cloned().collect())))
    }

    fn held_at(&self, index: usize, table: &str, schema: &SchemaRef) -> Result<Option<StoredTable>> {
        let Part::Source { source, .. } = &self.parts[index] else { return Ok(None) };
        source.stored_table(table, schema)
    }

    fn add_stored(
        &mut self,
        name: &str,
        table: &str,
        events: Node,
        schema: &SchemaRef,
    ) -> Result<Option<(Node, Held)>> {
        self.info(events)?;
        let Some(StoredTable { jobs, whole_names, rows }) = self.held_at(events.index, table, schema)? else {
            return Ok(None);
        };
        let held = Held { jobs: Arc::new(jobs.into_iter().collect()), whole_names: whole_names.into() };
        Ok(Some((self.add(&format!("stored_{name}"), "store", &[], |_, _| Ok(Part::source(rows)))?, held)))
    }

    fn without_jobs(&mut self, name: &str, events: Node, held: &Held, registry: &Registry) -> Result<Node> {
        if name == events::TABLE {
            return Ok(events);
        }
        let (table, name) = (registry.table(name)?, computed_name(name));
        if let Some(node) = self.node(&name).filter(|node| self.follows(*node, events)) {
            return Ok(node);
        }
        let input = self.without_jobs(&table.input, events, held, registry)?;
        let plan = plan_of(table, &self.schema(events)?, registry)?;
        self.add_plan(&name, &table.operator, input, skipping(plan, held.clone()))
    }

    fn union(&mut self, name: &str, inputs: &[Node]) -> Result<Node> {
        self.add(name, "union", inputs, |input, _| Ok(Part::Operator(OperatorPlan::new(input?.clone(), || Union))))
    }

    fn add_plan(&mut self, name: &str, kind: &str, input: Node, plan: OperatorPlan) -> Result<Node> {
        self.add(name, kind, &[input], |_, _| Ok(Part::Operator(plan)))
    }

    /// Whether the first inputs of `node` lead back to `events`.
    fn follows(&self, node: Node, events: Node) -> bool {
        let first_input = |index: &usize| self.nodes[*index].inputs.first().copied();
        std::iter::successors(first_input(&node.index), first_input).any(|index| index == events.index)
    }
}

fn computed_name(table: &str) -> String {
    format!("computed_{table}")
}

fn plan_of(table: &DerivedTable, events: &SchemaRef, registry: &Registry) -> Result<OperatorPlan> {
    let input = match table.input.as_str() {
        events::TABLE => events.clone(),
        input => plan_of(registry.table(input)?, events, registry)?.schema().clone(),
    };
    registry.plan_operator(&table.operator, &table.options, &input)
}

fn skipping(plan: OperatorPlan, held: Held) -> OperatorPlan {
    let mut plan = guarded(plan, held.jobs, None);
    plan.reads.iter_mut().for_each(|reads| reads.extend([jobs::NAME, jobs::RUN].map(String::from)));
    plan.skipped_jobs = held.whole_names;
    plan
}

fn guarded(mut plan: OperatorPlan, jobs: Arc<BTreeSet<JobId>>, refused_for: Option<&'static str>) -> OperatorPlan {
    let create = plan.create.clone();
    plan.create = Arc::new(move || Box::new(Guarded { inner: create(), jobs: jobs.clone(), refused_for }));
    plan
}

/// What a source need not read, as all its `readers` pass over it.
pub(super) fn common_filter(readers: &[&Part]) -> Option<Filter> {
    let [Part::Operator(first), ..] = readers else { return None };
    let is_alike = |reader: &&Part| matches!(reader, Part::Operator(plan) if plan.skipped_jobs == first.skipped_jobs);
    let jobs = first.skipped_jobs.iter().map(|job| Scalar::from(job.as_str()));
    (!first.skipped_jobs.is_empty() && readers.iter().all(is_alike))
        .then(|| Filter::NoneOf(jobs::NAME.into(), jobs.collect()))
}

/// An operator that the events of some jobs do not reach.
struct Guarded {
    inner: Box<dyn Operator>,
    jobs: Arc<BTreeSet<JobId>>,
    /// The table to read in their place, if they are an error.
    refused_for: Option<&'static str>,
}

impl Operator for Guarded {
    fn push(&mut self, batch: RecordBatch, out: &mut Output) -> Result<()> {
        let listed = jobs::segments(&batch)?.iter().map(|segment| segment.job()).find(|job| self.jobs.contains(job));
        let batch = match (listed, self.refused_for) {
            (None, _) => batch,
            (Some(_), None) => jobs::filter(&batch, |job| !self.jobs.contains(job))?,
            (Some(job), Some(table)) => {
                return Err(Error::config(format!(
                    "the store has only some events of job `{job}`; give this node the source alone, or read `{table}`"
                )));
            }
        };
        if batch.num_rows() == 0 { Ok(()) } else { self.inner.push(batch, out) }
    }

    fn advance(&mut self, watermark: &Watermark, out: &mut Output) -> Result<()> {
        self.inner.advance(watermark, out)
    }

    fn tick(&mut self, out: &mut Output) -> Result<()> {
        self.inner.tick(out)
    }

    fn finish(&mut self, out: &mut Output) -> Result<()> {
        self.inner.finish(out)
    }

    fn state_bytes(&self) -> usize {
        self.inner.state_bytes()
    }
}

struct Union;

impl Operator for Union {
    fn push(&mut self, batch: RecordBatch, out: &mut Output) -> Result<()> {
        out.batch(batch);
        Ok(())
    }

    fn advance(&mut self, watermark: &Watermark, out: &mut Output) -> Result<()> {
        out.watermark(watermark.clone());
        Ok(())
    }
}
