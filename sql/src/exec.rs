//! The one step of a physical plan that lagline adds: rows that come from outside DataFusion.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result as EngineResult;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, execute_stream,
};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use lagline_core::arrow::array::{RecordBatch, RecordBatchOptions};
use lagline_core::arrow::compute::cast;
use lagline_core::arrow::datatypes::{FieldRef, SchemaRef};
use lagline_core::{Error, Result, columns};

use crate::Rows;
use crate::error::to_engine;
use crate::work::Work;

pub(crate) type Batches = BoxStream<'static, Result<RecordBatch>>;

/// Starts a step, given the rows of its inputs. It runs on a blocking thread, so it may open files.
type Start = Arc<dyn Fn(Vec<Rows>) -> Result<Batches> + Send + Sync>;

/// Yields what `start` yields, cut down to the columns that the query reads. Nothing starts before the first poll.
#[derive(Clone)]
pub(crate) struct LaglineExec {
    label: String,
    pub(crate) work: Work,
    inputs: Vec<Arc<dyn ExecutionPlan>>,
    start: Start,
    properties: Arc<PlanProperties>,
}

impl LaglineExec {
    /// `label` is what `EXPLAIN` shows.
    pub(crate) fn plan(
        label: String,
        work: Work,
        schema: SchemaRef,
        inputs: Vec<Arc<dyn ExecutionPlan>>,
        start: impl Fn(Vec<Rows>) -> Result<Batches> + Send + Sync + 'static,
    ) -> Arc<dyn ExecutionPlan> {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(schema),
            Partitioning::UnknownPartitioning(1),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Arc::new(Self { label, work, inputs, start: Arc::new(start), properties: Arc::new(properties) })
    }
}

impl ExecutionPlan for LaglineExec {
    fn name(&self) -> &str {
        "LaglineExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.inputs.iter().collect()
    }

    fn with_new_children(self: Arc<Self>, inputs: Vec<Arc<dyn ExecutionPlan>>) -> EngineResult<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self { inputs, ..Arc::unwrap_or_clone(self) }))
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> EngineResult<TreeNodeRecursion>,
    ) -> EngineResult<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn execute(&self, _partition: usize, context: Arc<TaskContext>) -> EngineResult<SendableRecordBatchStream> {
        let inputs = self.inputs.iter().map(|input| execute_stream(input.clone(), context.clone()).map(Rows));
        let inputs = inputs.collect::<EngineResult<_>>()?;
        let (start, schema) = (self.start.clone(), self.schema());
        let started = async { tokio::task::spawn_blocking(move || start(inputs)).await.map_err(Error::other)? };
        let batches = stream::once(started).try_flatten().map(move |batch| conform(&batch?, &schema));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches.map_err(to_engine))))
    }
}

impl DisplayAs for LaglineExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match format {
            DisplayFormatType::TreeRender => f.write_str(&self.label),
            _ => write!(f, "{}: {}", self.name(), self.label),
        }
    }
}

impl fmt::Debug for LaglineExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}

/// The columns of `schema`, taken from `batch` by name.
pub fn conform(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let column = |field: &FieldRef| Ok(cast(columns::array(batch, field.name())?, field.data_type())?);
    let columns = schema.fields().iter().map(column).collect::<Result<_>>()?;
    // `count(*)` reads no column, so the row count has to travel by itself.
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
}
