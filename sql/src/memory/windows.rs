//! Counts the input of a window function over whole partitions. DataFusion holds all of it, and counts none.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::utils::memory::RecordBatchMemoryCounter;
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::windows::WindowAggExec;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::StreamExt;

type Plan = Arc<dyn ExecutionPlan>;

/// What a result takes for each row while it is computed.
const RESULT_BYTES: usize = 16;

#[derive(Debug)]
pub(crate) struct WeighWindows;

impl PhysicalOptimizerRule for WeighWindows {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        plan.transform_up(|plan| {
            let Some(window) = plan.downcast_ref::<WindowAggExec>() else { return Ok(Transformed::no(plan)) };
            let results = window.window_expr().len();
            plan.map_children(|input| Ok(Transformed::yes(Arc::new(WeighExec { input, results }) as Plan)))
        })
        .data()
    }

    fn name(&self) -> &str {
        "weigh_windows"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// Passes its input on, and reserves memory for all that has passed.
#[derive(Debug)]
struct WeighExec {
    input: Plan,
    results: usize,
}

impl ExecutionPlan for WeighExec {
    fn name(&self) -> &str {
        "WeighExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn with_new_children(self: Arc<Self>, mut inputs: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self { input: inputs.swap_remove(0), results: self.results }))
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let reservation = MemoryConsumer::new(self.name()).register(context.memory_pool());
        let (mut held, row_bytes) = (RecordBatchMemoryCounter::new(), self.results * RESULT_BYTES);
        let batches = self.input.execute(partition, context)?.map(move |batch| {
            let batch = batch?;
            // The window joins its batches into one, and so holds each row twice.
            reservation.try_grow(2 * held.count_batch(&batch) + batch.num_rows() * row_bytes)?;
            Ok(batch)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}

impl DisplayAs for WeighExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
