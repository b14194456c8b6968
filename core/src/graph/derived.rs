//! Derived tables: computed from events, but read as they are where a source holds them.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use super::builder::{Node, Part, Pipeline};
use crate::{
    Coverage, DerivedTable, Error, Filter, Operator, OperatorPlan, Output, Registry, Result, StoredTable, Watermark,
    events,
};

type Held = Arc<dyn Coverage>;

impl Pipeline {
    /// Adds the operators that compute a [derived table](crate::DerivedTable) from `events`, each named as its table.
    /// Those that the pipeline already has are used again.
    ///
    /// Where the source `events` [holds](crate::Source::stored_table) rows of the table, those are used.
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
                let computed = self.uncovered(name, events, &held, registry)?;
                self.union(name, &[computed, stored])
            }
            None => {
                let input = self.derived_table(&table.input, events, registry)?;
                self.add_plan(name, &table.operator, &[input], plan)
            }
        }
    }

    /// Adds an operator. If it begins by computing a table that a store holds, the events there may be only a part: it
    /// then gets the stored rows, or refuses those events if they come by way of other nodes.
    pub(super) fn add_staged(&mut self, name: &str, kind: &str, inputs: &[Node], plan: OperatorPlan) -> Result<Node> {
        let Some(stages) = plan.stages.clone() else {
            return self.add_plan(name, kind, inputs, plan);
        };
        let (table, schema) = (stages.table, stages.head.schema());
        let first = if stages.tail.is_some() { format!("{name}_{table}") } else { name.into() };
        if let [events] = *inputs
            && let Some((stored, held)) = self.add_stored(&first, table, events, schema)?
        {
            let computed =
                self.add_plan(&computed_name(&first), table, &[events], skipping(stages.head.clone(), held))?;
            let all = self.union(&first, &[computed, stored])?;
            return stages.tail.clone().map_or(Ok(all), |tail| self.add_plan(name, kind, &[all], tail));
        }
        let (mut upstream, mut plan) = (BTreeSet::from_iter(inputs.iter().map(|input| input.index)), plan);
        while let Some(index) = upstream.pop_last() {
            upstream.extend(&self.nodes[index].inputs);
            if let Some(stored) = self.held_at(index, table, schema)? {
                plan = guarded(plan, stored.coverage, Some(table));
            }
        }
        self.add_plan(name, kind, inputs, plan)
    }

    /// Which events the source `events` [holds](crate::Source::stored_table) that table for, if any.
    pub fn coverage(&self, table: &str, events: Node, schema: &SchemaRef) -> Result<Option<Arc<dyn Coverage>>> {
        self.info(events)?;
        Ok(self.held_at(events.index, table, schema)?.map(|stored| stored.coverage))
    }

    /// Adds the source `stored_TABLE`, if `events` [holds](crate::Source::stored_table) that table.
    pub fn stored_table(
        &mut self,
        table: &str,
        events: Node,
        schema: &SchemaRef,
    ) -> Result<Option<(Node, Arc<dyn Coverage>)>> {
        self.add_stored(table, table, events, schema)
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
        let Some(StoredTable { coverage, rows }) = self.held_at(events.index, table, schema)? else {
            return Ok(None);
        };
        Ok(Some((self.add(&format!("stored_{name}"), "store", &[], |_, _| Ok(Part::source(rows)))?, coverage)))
    }

    fn uncovered(&mut self, name: &str, events: Node, held: &Held, registry: &Registry) -> Result<Node> {
        if name == events::TABLE {
            return Ok(events);
        }
        let (table, name) = (registry.table(name)?, computed_name(name));
        if let Some(node) = self.node(&name).filter(|node| self.follows(*node, events)) {
            return Ok(node);
        }
        let input = self.uncovered(&table.input, events, held, registry)?;
        let plan = plan_of(table, &self.schema(events)?, registry)?;
        self.add_plan(&name, &table.operator, &[input], skipping(plan, held.clone()))
    }

    fn union(&mut self, name: &str, inputs: &[Node]) -> Result<Node> {
        self.add(name, "union", inputs, |input, _| Ok(Part::Operator(OperatorPlan::new(input?.clone(), || Union))))
    }

    fn add_plan(&mut self, name: &str, kind: &str, inputs: &[Node], plan: OperatorPlan) -> Result<Node> {
        self.add(name, kind, inputs, |_, _| Ok(Part::Operator(plan)))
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
    let mut plan = guarded(plan, held.clone(), None);
    plan.reads.iter_mut().for_each(|reads| reads.extend(held.columns()));
    plan.filter = held.filter();
    plan
}

fn guarded(mut plan: OperatorPlan, held: Held, refused_for: Option<&'static str>) -> OperatorPlan {
    let create = plan.create.clone();
    plan.create = Arc::new(move || Box::new(Guarded { inner: create(), held: held.clone(), refused_for }));
    plan
}

/// The filter of a source's `readers`, if they all have the same.
pub(super) fn common_filter(readers: &[&Part]) -> Option<Filter> {
    let [Part::Operator(first), ..] = readers else { return None };
    let is_alike = |reader: &&Part| matches!(reader, Part::Operator(plan) if plan.filter == first.filter);
    first.filter.clone().filter(|_| readers.iter().all(is_alike))
}

/// An operator that covered events do not reach.
struct Guarded {
    inner: Box<dyn Operator>,
    held: Held,
    /// If covered events are an error, the table to read in their place.
    refused_for: Option<&'static str>,
}

impl Operator for Guarded {
    fn push(&mut self, batch: RecordBatch, out: &mut Output) -> Result<()> {
        let batch = match (self.held.find(&batch)?, self.refused_for) {
            (None, _) => batch,
            (Some(_), None) => self.held.remove(&batch)?,
            (Some(covered), Some(table)) => {
                return Err(Error::config(format!(
                    "the store has only some events of {covered}; give this node the source alone, or read `{table}`"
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
