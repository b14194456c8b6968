//! A graph as tables: one that somebody else runs, or the one that derives tables from `events`.

use futures::{StreamExt, TryStreamExt, stream};
use lagline_core::arrow::datatypes::SchemaRef;
use lagline_core::{
    BatchSource, Context, Error, Monitor, Node, Notice, NoticeKind, Pipeline, Registry, Result, Scan, events,
};

use super::{ComputedTable, Origin, SharedTables, SourceTable, operator};
use crate::exec::Batches;
use crate::work::Work;

/// Each node's recent output, `nodes`, `edges` and `stats`. A query of a table that has lost rows raises a warning.
pub(crate) fn monitored(monitor: &Monitor, context: &Context) -> Result<Vec<(String, ComputedTable)>> {
    let table = |name: &str| {
        let (label, schema) = (format!("snapshot of {name}"), monitor.schema(name)?);
        let (monitor, context, table) = (monitor.clone(), context.clone(), name.to_owned());
        let read = move |_: &SharedTables| {
            let rows = rows_now(&monitor, &table);
            if monitor.forgotten_rows(&table) > 0 {
                let reason = format!(
                    "the table `{table}` holds only the latest output of its node; \
                     `stats` counts the rest as rows_not_in_snapshot"
                );
                context.report(Notice::new(NoticeKind::Dropped, reason));
            }
            rows
        };
        Ok((name.to_owned(), ComputedTable::new(label, Work::Local, schema, read)))
    };
    monitor.table_names().into_iter().map(table).collect()
}

/// The registry's derived tables over `events`, and the `nodes`, `edges` and `stats` of their graph.
pub(crate) fn derived(events: &SourceTable) -> Result<Vec<(String, ComputedTable)>> {
    let outline = outline(&events.schema, &events.origin.registry)?;
    let table = |name: &str| {
        let (origin, graph, table) = (events.origin.clone(), outline.clone(), name.to_owned());
        let compute = move |shared: &SharedTables| match table.as_str() {
            "nodes" | "edges" => structure(&origin, &table),
            "stats" => stats(&origin),
            _ => compute(&origin, &graph, shared, &table),
        };
        let work = events.origin.registry.table(name).map_or(Work::Local, |_| Work::Derived { table: name.into() });
        let label = format!("compute {name} from events");
        Ok((name.to_owned(), ComputedTable::new(label, work, outline.schema(name)?, compute)))
    };
    outline.table_names().into_iter().filter(|name| *name != events::TABLE).map(table).collect()
}

/// One of those tables, if `events` has the columns for it.
pub(crate) fn derived_table(events: &SourceTable, name: &str) -> Option<ComputedTable> {
    derived(events).ok()?.into_iter().find(|(known, _)| known == name).map(|(_, table)| table)
}

/// The graph over no rows, which tells each table's columns.
fn outline(schema: &SchemaRef, registry: &Registry) -> Result<Monitor> {
    let mut pipeline = Pipeline::new();
    let events = pipeline.source_instance(events::TABLE, BatchSource::new(schema.clone(), []))?;
    with_all_tables((pipeline, events), registry)
}

fn with_all_tables((mut pipeline, events): (Pipeline, Node), registry: &Registry) -> Result<Monitor> {
    for table in registry.tables() {
        pipeline.derived_table(&table.name, events, registry)?;
    }
    Ok(pipeline.monitor())
}

fn structure(origin: &Origin, table: &str) -> Result<Batches> {
    rows_now(&with_all_tables(origin.open()?, &origin.registry)?, table)
}

/// A table downstream of a shared one is computed from that one's rows. Any other reads the source.
fn compute(origin: &Origin, outline: &Monitor, shared: &SharedTables, name: &str) -> Result<Batches> {
    let (registry, table) = (&origin.registry, origin.registry.table(name)?);
    let mut upstream = std::iter::successors(Some(table), |table| registry.table(&table.input).ok()).skip(1);
    let mut start = || {
        if upstream.any(|input| input.is_shared) {
            let (rows, schema) = (compute(origin, outline, shared, &table.input)?, outline.schema(&table.input)?);
            let plan = registry.plan_operator(&table.operator, &table.options, &schema)?;
            return operator::apply((name, plan), (rows, schema), &origin.settings);
        }
        let (mut pipeline, events) = origin.open()?;
        let node = pipeline.derived_table(name, events, registry)?;
        Origin::stream(pipeline, node)
    };
    if table.is_shared { shared.read((std::ptr::from_ref(origin).addr(), name.into()), start) } else { start() }
}

/// Reads the input with all its columns, since a reader notices no fault in what it skips.
fn stats(origin: &Origin) -> Result<Batches> {
    let (mut pipeline, events) = origin.open()?;
    pipeline.narrow(events, &Scan::default())?;
    let running = pipeline.start()?;
    let ended = async { rows_now(&running.wait().await.map_err(Error::without_node)?, "stats") };
    Ok(stream::once(ended).try_flatten().boxed())
}

fn rows_now(monitor: &Monitor, table: &str) -> Result<Batches> {
    Ok(stream::iter(monitor.table(table)?).map(Ok).boxed())
}
