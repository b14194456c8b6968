use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::SchemaRef;

use super::recent::RecentOutput;
use crate::{Context, Notice, Result, options};

pub(super) const BUILT_IN_TABLES: [&str; 3] = ["nodes", "edges", "stats"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub(super) enum Role {
    Source,
    Operator,
    Sink,
}

#[derive(Debug)]
pub(super) struct NodeInfo {
    pub(super) name: String,
    pub(super) kind: String,
    pub(super) role: Role,
    /// What it emits; for a sink, what it writes.
    pub(super) schema: SchemaRef,
    pub(super) inputs: Vec<usize>,
    pub(super) context: Context,
    pub(super) recent: RecentOutput,
}

impl NodeInfo {
    /// Counts a batch as this node's output, and keeps it for queries.
    pub(super) fn record_output(&self, batch: &RecordBatch, bytes: usize) {
        self.context.stats.output.add(batch.num_rows(), bytes);
        self.recent.keep(batch, bytes);
    }
}

/// A graph as tables, at any moment of its life.
///
/// Each node is a table of its recent output. `nodes`, `edges` and `stats` describe the graph itself.
#[derive(Clone, Debug)]
pub struct Monitor {
    pub(super) nodes: Arc<[Arc<NodeInfo>]>,
}

impl Monitor {
    /// The names of all tables.
    pub fn table_names(&self) -> Vec<&str> {
        self.nodes.iter().map(|node| node.name.as_str()).chain(BUILT_IN_TABLES).collect()
    }

    /// The columns of a table.
    pub fn schema(&self, table: &str) -> Result<SchemaRef> {
        match self.node(table) {
            Some(node) => Ok(node.schema.clone()),
            None => Ok(self.built_in(table)?.schema()),
        }
    }

    /// The rows that a table holds now.
    pub fn table(&self, table: &str) -> Result<Vec<RecordBatch>> {
        match self.node(table) {
            Some(node) => Ok(node.recent.batches()),
            None => Ok(vec![self.built_in(table)?]),
        }
    }

    /// How many rows a node has emitted that its table no longer holds.
    pub fn forgotten_rows(&self, table: &str) -> u64 {
        self.node(table).map_or(0, |node| node.recent.forgotten_rows())
    }

    /// One of a node's counters in `stats`, such as `rows_out`.
    pub fn counter(&self, node: &str, metric: &str) -> Option<u64> {
        let counters = self.node(node)?.context.stats.counters();
        counters.into_iter().find(|(name, _)| *name == metric).map(|(_, value)| value)
    }

    /// All that the nodes have left out or repaired.
    pub fn notices(&self) -> Vec<Notice> {
        self.nodes.iter().flat_map(|node| node.context.notices()).collect()
    }

    fn node(&self, name: &str) -> Option<&NodeInfo> {
        self.nodes.iter().find(|node| node.name == name).map(Arc::as_ref)
    }

    fn built_in(&self, table: &str) -> Result<RecordBatch> {
        let columns = match table {
            "nodes" => self.nodes_table(),
            "edges" => self.edges_table(),
            "stats" => self.stats_table(),
            _ => return Err(options::unknown("table", table, self.table_names())),
        };
        Ok(RecordBatch::try_from_iter_with_nullable(columns.into_iter().map(|(name, array)| (name, array, true)))?)
    }

    fn nodes_table(&self) -> Vec<(&'static str, ArrayRef)> {
        vec![
            ("name", texts(&self.nodes, |node| Some(&node.name))),
            ("type", texts(&self.nodes, |node| Some(&node.kind))),
            ("role", texts(&self.nodes, |node| Some(node.role.into()))),
        ]
    }

    fn edges_table(&self) -> Vec<(&'static str, ArrayRef)> {
        let edges: Vec<_> = self
            .nodes
            .iter()
            .flat_map(|node| node.inputs.iter().map(move |&input| (&self.nodes[input], node)))
            .collect();
        vec![("source", texts(&edges, |edge| Some(&edge.0.name))), ("target", texts(&edges, |edge| Some(&edge.1.name)))]
    }

    fn stats_table(&self) -> Vec<(&'static str, ArrayRef)> {
        let mut rows: Vec<(&str, &str, u64, Option<Notice>)> = Vec::new();
        for node in self.nodes.iter() {
            let forgotten = ("rows_not_in_snapshot", node.recent.forgotten_rows());
            let counters = node.context.stats.counters().into_iter().chain([forgotten]);
            rows.extend(counters.map(|(metric, value)| (node.name.as_str(), metric, value, None)));
            let notices = node.context.notices().into_iter();
            rows.extend(notices.map(|notice| (node.name.as_str(), notice.kind.as_str(), notice.count, Some(notice))));
        }
        vec![
            ("node", texts(&rows, |row| Some(row.0))),
            ("metric", texts(&rows, |row| Some(row.1))),
            ("value", Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.2 as i64)))),
            ("reason", texts(&rows, |row| Some(&row.3.as_ref()?.reason))),
            ("file", texts(&rows, |row| row.3.as_ref()?.file.as_deref())),
            ("place", texts(&rows, |row| row.3.as_ref()?.place.as_deref())),
        ]
    }
}

fn texts<'a, T>(rows: &'a [T], text: impl Fn(&'a T) -> Option<&'a str>) -> ArrayRef {
    Arc::new(rows.iter().map(text).collect::<StringArray>())
}
