//! Tables that a registered source fills.

use std::fmt;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::project_schema;
use datafusion::error::Result as EngineResult;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use futures::{StreamExt, TryStreamExt};
use lagline_core::arrow::datatypes::SchemaRef;
use lagline_core::{Error, Filter, Node, Options, Pipeline, Registry, Result, Scalar, Scan, Settings, events, lock};
use lagline_jobs::{JobId, StoredJobs};

use super::without_node_named;
use crate::exec::{Batches, LaglineExec};
use crate::pushdown;
use crate::work::Work;

/// A registered source with its options, from which any number of pipelines can start.
pub(crate) struct Origin {
    pub(super) registry: Arc<Registry>,
    pub(super) settings: Settings,
    kind: String,
    options: Options,
    /// The source that was built to check the options. The first read uses it, so one query builds one source.
    unread: Mutex<Option<(Pipeline, Node)>>,
}

impl Origin {
    /// A pipeline of this source alone, which has not read anything.
    pub(super) fn open(&self) -> Result<(Pipeline, Node)> {
        let unread = lock(&self.unread).take();
        unread.map_or_else(|| self.build(), Ok)
    }

    /// Yields the output of `node`, in a pipeline that came from [`open`](Self::open).
    pub(super) fn stream(pipeline: Pipeline, node: Node) -> Result<Batches> {
        Ok(pipeline.stream(node)?.map_err(|error| without_node_named(events::TABLE, error)).boxed())
    }

    fn build(&self) -> Result<(Pipeline, Node)> {
        let mut pipeline = Pipeline::with_settings(self.settings.clone());
        let node =
            pipeline.registered_source(events::TABLE, &self.registry, &self.kind, &self.options, &Scan::default());
        Ok((pipeline, node.map_err(Error::without_node)?))
    }
}

impl fmt::Debug for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Origin").field("kind", &self.kind).field("options", &self.options).finish_non_exhaustive()
    }
}

/// The rows of a source, which is told the columns and rows that a query needs.
#[derive(Debug)]
pub(crate) struct SourceTable {
    pub(super) origin: Arc<Origin>,
    pub(crate) schema: SchemaRef,
}

impl SourceTable {
    /// Builds the source at once, so that wrong options and paths are refused before any query.
    pub(crate) fn new(registry: &Arc<Registry>, settings: &Settings, kind: &str, options: Options) -> Result<Self> {
        let (registry, settings) = (registry.clone(), settings.clone());
        let mut origin = Origin { registry, settings, kind: kind.into(), options, unread: Mutex::default() };
        let (pipeline, node) = origin.build()?;
        let schema = pipeline.schema(node)?;
        origin.unread = Mutex::new(Some((pipeline, node)));
        Ok(Self { origin: Arc::new(origin), schema })
    }

    /// The jobs for which it holds the derived `table`, which has these columns.
    pub(crate) fn stored_jobs(&self, table: &str, schema: &SchemaRef) -> Result<Vec<JobId>> {
        let of = |(pipeline, events): &(Pipeline, Node)| {
            Ok(pipeline.coverage(table, *events, schema)?.map_or_else(Vec::new, |coverage| StoredJobs::of(&*coverage)))
        };
        let unread = lock(&self.origin.unread).as_ref().map(of);
        unread.unwrap_or_else(|| of(&self.origin.build()?))
    }
}

#[async_trait]
impl TableProvider for SourceTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, conditions: &[&Expr]) -> EngineResult<Vec<TableProviderFilterPushDown>> {
        let support = |condition: &&Expr| match pushdown::filter(condition, &self.schema) {
            Some(_) => TableProviderFilterPushDown::Inexact,
            None => TableProviderFilterPushDown::Unsupported,
        };
        Ok(conditions.iter().map(support).collect())
    }

    /// A limit needs no hint: the query drops the stream when it has its rows, which ends the read.
    async fn scan(
        &self,
        _session: &dyn Session,
        projection: Option<&Vec<usize>>,
        conditions: &[Expr],
        _limit: Option<usize>,
    ) -> EngineResult<Arc<dyn ExecutionPlan>> {
        let schema = project_schema(&self.schema, projection)?;
        let columns: Vec<String> = schema.fields().iter().map(|field| field.name().clone()).collect();
        let filters: Vec<Filter> = conditions.iter().filter_map(|it| pushdown::filter(it, &self.schema)).collect();
        let conditions: Vec<String> = filters.iter().map(describe).collect();
        let label =
            format!("read {}, columns=[{}], filters=[{}]", self.origin.kind, columns.join(", "), conditions.join(", "));
        let (origin, scan) = (self.origin.clone(), Scan::new(Some(columns), filters));
        let work = Work::Source { kind: origin.kind.clone(), options: origin.options.clone(), scan: scan.clone() };
        Ok(LaglineExec::plan(label, work, schema, Vec::new(), move |_| {
            let (mut pipeline, source) = origin.open()?;
            pipeline.narrow(source, &scan)?;
            Origin::stream(pipeline, source)
        }))
    }
}

fn describe(filter: &Filter) -> String {
    let literal = |value: &Scalar| match value {
        Scalar::Int(number) => number.to_string(),
        Scalar::Text(text) => format!("'{text}'"),
        _ => "NULL".into(),
    };
    match filter {
        Filter::OneOf(name, values) => {
            format!("{name} IN ({})", values.iter().map(literal).collect::<Vec<_>>().join(", "))
        }
        Filter::Between(name, i64::MIN, max) => format!("{name} <= {max}"),
        Filter::Between(name, min, i64::MAX) => format!("{name} >= {min}"),
        other => format!("{other:?}"),
    }
}
