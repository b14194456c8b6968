//! Derived tables: computed from events, but read as they are for the jobs that a source holds them for.

use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::SchemaRef;

use super::builder::{Node, Part, Pipeline};
use crate::{
    DerivedTable, Filter, Operator, OperatorFactory, OperatorPlan, Output, Registry, Result, Scalar, StoredTable,
    Watermark, columns, events,
};

const JOB: &str = "job";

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
        match self.stored_table(name, events, plan.schema())? {
            Some((stored, jobs)) => {
                let computed = self.without_jobs(name, events, &jobs.into(), registry)?;
                self.union(name, &[computed, stored])
            }
            None => {
                let input = self.derived_table(&table.input, events, registry)?;
                self.add_plan(name, &table.operator, input, plan)
            }
        }
    }

    /// Like [`derived_table`](Self::derived_table), for the table `name` that `factory` computes from `events`.
    #[doc(hidden)]
    pub fn derive<F: OperatorFactory>(&mut self, name: &str, events: Node, factory: F) -> Result<Node> {
        let plan = factory.plan(&self.schema(events)?).map_err(|error| error.in_node(name))?;
        let Some((stored, jobs)) = self.stored_table(name, events, plan.schema())? else {
            return self.add_plan(name, F::NAME, events, plan);
        };
        let computed = self.add_plan(&computed_name(name), F::NAME, events, skipping(plan, jobs.into()))?;
        self.union(name, &[computed, stored])
    }

    /// Adds the source `stored_NAME`, if `events` [holds](crate::Source::stored_table) that table. Returns its jobs too.
    #[doc(hidden)]
    pub fn stored_table(
        &mut self,
        name: &str,
        events: Node,
        schema: &SchemaRef,
    ) -> Result<Option<(Node, Vec<String>)>> {
        self.info(events)?;
        let Part::Source { source, .. } = &self.parts[events.index] else { return Ok(None) };
        let Some(StoredTable { jobs, rows }) = source.stored_table(name, schema)? else { return Ok(None) };
        Ok(Some((self.add(&format!("stored_{name}"), "store", &[], |_, _| Ok(Part::source(rows)))?, jobs)))
    }

    fn without_jobs(&mut self, name: &str, events: Node, jobs: &Arc<[String]>, registry: &Registry) -> Result<Node> {
        if name == events::TABLE {
            return Ok(events);
        }
        let (table, name) = (registry.table(name)?, computed_name(name));
        if let Some(node) = self.node(&name).filter(|node| self.follows(*node, events)) {
            return Ok(node);
        }
        let input = self.without_jobs(&table.input, events, jobs, registry)?;
        let plan = plan_of(table, &self.schema(events)?, registry)?;
        self.add_plan(&name, &table.operator, input, skipping(plan, jobs.clone()))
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

fn skipping(mut plan: OperatorPlan, jobs: Arc<[String]>) -> OperatorPlan {
    let create = plan.create.clone();
    plan.skipped_jobs = jobs.clone();
    plan.reads.iter_mut().for_each(|reads| reads.push(JOB.into()));
    plan.create = Arc::new(move || Box::new(Skipping { inner: create(), jobs: jobs.clone() }));
    plan
}

/// What a source need not read, as all its `readers` pass over it.
pub(super) fn common_filter(readers: &[&Part]) -> Option<Filter> {
    let [Part::Operator(first), ..] = readers else { return None };
    let is_alike = |reader: &&Part| matches!(reader, Part::Operator(plan) if plan.skipped_jobs == first.skipped_jobs);
    let jobs = first.skipped_jobs.iter().map(|job| Scalar::from(job.as_str()));
    (!first.skipped_jobs.is_empty() && readers.iter().all(is_alike)).then(|| Filter::NoneOf(JOB.into(), jobs.collect()))
}

struct Skipping {
    inner: Box<dyn Operator>,
    jobs: Arc<[String]>,
}

impl Operator for Skipping {
    fn push(&mut self, batch: RecordBatch, out: &mut Output) -> Result<()> {
        let jobs = columns::texts(&batch, JOB)?;
        let is_listed = |job: Option<&str>| self.jobs.iter().any(|listed| Some(listed.as_str()) == job);
        let skipped: Vec<bool> = jobs.dictionary().iter().map(is_listed).collect();
        let is_kept = |row| Some(jobs.code(row).is_none_or(|code| !skipped[code]));
        let batch = filter_record_batch(&batch, &(0..batch.num_rows()).map(is_kept).collect::<BooleanArray>())?;
        if batch.num_rows() == 0 { Ok(()) } else { self.inner.push(batch, out) }
    }

    fn advance(&mut self, watermark: &Watermark, out: &mut Output) -> Result<()> {
        self.inner.advance(watermark, out)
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
