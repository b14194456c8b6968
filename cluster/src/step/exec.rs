//! A step as a node of a physical plan.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{exec_datafusion_err, internal_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::col;
use datafusion::physical_expr::{Distribution, EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, InputDistributionRequirements, Partitioning,
    PlanProperties,
};
use futures::{StreamExt, TryStreamExt, stream};
use lagline::Error;
use lagline::sql::cluster::{conform, to_engine};

use super::worker::Batches;
use super::{Action, Step, Worker};

#[derive(Debug)]
pub(crate) struct StepExec {
    step: Arc<Step>,
    input: Arc<dyn ExecutionPlan>,
    properties: Arc<PlanProperties>,
}

impl StepExec {
    pub(crate) fn new(step: Arc<Step>, input: Arc<dyn ExecutionPlan>) -> Self {
        let partitions = if gathers(&step) { 1 } else { input.output_partitioning().partition_count() };
        let properties = PlanProperties::new(
            EquivalenceProperties::new(step.output.0.clone()),
            Partitioning::UnknownPartitioning(partitions),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Self { step, input, properties: Arc::new(properties) }
    }

    pub(crate) fn step(&self) -> &Step {
        &self.step
    }

    /// Partitions that are gathered are read one after the other, and not mixed as they come. So the order of the rows
    /// is kept, and only one partition is fetched at a time.
    fn input_rows(&self, partition: usize, context: Arc<TaskContext>) -> Batches {
        let (input, partitions) = match self.input.downcast_ref::<CoalescePartitionsExec>() {
            Some(all) if all.fetch().is_none() => {
                (all.input().clone(), 0..all.input().output_partitioning().partition_count())
            }
            _ => (self.input.clone(), partition..partition + 1),
        };
        let streams = stream::iter(partitions).map(move |partition| input.execute(partition, context.clone()));
        streams.try_flatten().map_err(Error::other).boxed()
    }
}

fn gathers(step: &Step) -> bool {
    matches!(&step.action, Action::Operator { keys, .. } if keys.is_empty())
}

/// An input's error comes out as it went in: by it Ballista knows that a lost executor's rows have to be made again.
fn passed_on(error: Error) -> DataFusionError {
    match error {
        Error::Other(cause) => cause.downcast().map_or_else(|cause| to_engine(Error::Other(cause)), |inner| *inner),
        own => to_engine(own),
    }
}

impl ExecutionPlan for StepExec {
    fn name(&self) -> &str {
        "LaglineExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn with_new_children(self: Arc<Self>, inputs: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        let [input] = inputs.as_slice() else { return internal_err!("a step has one input") };
        Ok(Arc::new(Self::new(self.step.clone(), input.clone())))
    }

    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        let distribution = match &self.step.action {
            Action::Operator { keys, .. } if keys.is_empty() => Distribution::SinglePartition,
            Action::Operator { keys, .. } => {
                let keys = keys.iter().map(|key| col(key, &self.input.schema())).collect::<Result<_>>();
                keys.map_or(Distribution::SinglePartition, Distribution::KeyPartitioned)
            }
            Action::Read { .. } | Action::Source { .. } => Distribution::UnspecifiedDistribution,
        };
        InputDistributionRequirements::new(vec![distribution])
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let worker = context.session_config().get_extension::<Worker>();
        let worker = worker.ok_or_else(|| exec_datafusion_err!("only an executor can run `{}`", self.step.action))?;
        let (step, columns, input) = (self.step.clone(), self.input.schema(), self.input_rows(partition, context));
        let started = async move { worker.start(&step, columns, input).await };
        let schema = self.schema();
        let batches = stream::once(started).try_flatten().map(move |batch| conform(&batch?, &schema));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches.map_err(passed_on))))
    }
}

impl DisplayAs for StepExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match format {
            DisplayFormatType::TreeRender => write!(f, "{}", self.step.action),
            _ => write!(f, "{}: {}", self.name(), self.step.action),
        }
    }
}
