//! The kinds of table that a session has. Each is computed anew when a query reads it.

pub(crate) mod graph;
mod operator;
mod shared;
mod source;

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::project_schema;
use datafusion::error::Result as EngineResult;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use lagline_core::arrow::datatypes::SchemaRef;
use lagline_core::{Error, Result};

pub(crate) use operator::OperatorTable;
pub(crate) use shared::SharedTables;
pub(crate) use source::{Origin, SourceTable};

use crate::exec::{Batches, LaglineExec};
use crate::work::Work;

type Compute = dyn Fn(&SharedTables) -> Result<Batches> + Send + Sync;

/// A table whose rows come from a function, with nothing pushed down.
pub(crate) struct ComputedTable {
    label: String,
    work: Work,
    pub(crate) schema: SchemaRef,
    compute: Arc<Compute>,
}

impl ComputedTable {
    pub(crate) fn new(
        label: String,
        work: Work,
        schema: SchemaRef,
        compute: impl Fn(&SharedTables) -> Result<Batches> + Send + Sync + 'static,
    ) -> Self {
        Self { label, work, schema, compute: Arc::new(compute) }
    }
}

#[async_trait]
impl TableProvider for ComputedTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _filters: &[Expr],
        _limit: Option<usize>,
    ) -> EngineResult<Arc<dyn ExecutionPlan>> {
        let (schema, compute) = (project_schema(&self.schema, projection)?, self.compute.clone());
        let shared = session.config().get_extension::<SharedTables>().unwrap_or_default();
        Ok(LaglineExec::plan(self.label.clone(), self.work.clone(), schema, Vec::new(), move |_| compute(&shared)))
    }
}

impl fmt::Debug for ComputedTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.label)
    }
}

/// An input's error names its file, so the name of the node that a query made for it would only be noise.
fn without_node_named(node: &str, error: Error) -> Error {
    match &error {
        Error::Node { name, .. } if name == node => error.without_node(),
        _ => error,
    }
}
