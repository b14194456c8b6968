//! Sends a plan with any of lagline's steps to the cluster. Others, such as that of `SHOW TABLES`, run in the client.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::not_impl_err;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::error::Result;
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::StreamingTableExec;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, collect};
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use futures::{TryStreamExt, stream};
use lagline::sql::cluster::{to_engine, work_of};

use super::job::Cluster;
use crate::step::StepExec;

type Plan = Arc<dyn ExecutionPlan>;

#[derive(Debug)]
pub(super) struct RemotePlanner(pub(super) Arc<Cluster>);

#[async_trait]
impl QueryPlanner for RemotePlanner {
    async fn create_physical_plan(&self, logical: &LogicalPlan, session: &dyn Session) -> Result<Plan> {
        let plan = DefaultPhysicalPlanner::default().create_physical_plan(logical, session).await?;
        if !plan.exists(|node| Ok(node.is::<StepExec>()))? {
            return Ok(plan);
        }
        let unsupported = |node: &Plan| match node.name() {
            "AnalyzeExec" => not_impl_err!("EXPLAIN ANALYZE on a cluster"),
            "DataSinkExec" => not_impl_err!("INSERT of rows from a cluster; use CREATE TABLE ... AS"),
            "RecursiveQueryExec" => not_impl_err!("WITH RECURSIVE on a cluster"),
            _ => Ok(TreeNodeRecursion::Continue),
        };
        plan.apply(unsupported)?;
        let properties = PlanProperties::new(
            EquivalenceProperties::new(plan.schema()),
            Partitioning::UnknownPartitioning(1),
            EmissionType::Final,
            Boundedness::Bounded,
        );
        Ok(Arc::new(RemoteExec { plan, cluster: self.0.clone(), properties: Arc::new(properties) }))
    }
}

/// The rows of a plan that the cluster runs.
#[derive(Debug)]
struct RemoteExec {
    plan: Plan,
    cluster: Arc<Cluster>,
    properties: Arc<PlanProperties>,
}

pub(super) fn remote_plan(node: &Plan) -> Option<Plan> {
    node.downcast_ref::<RemoteExec>().map(|remote| remote.plan.clone())
}

/// Puts their rows in the place of the tables that only the client has, such as `nodes` and `information_schema`.
async fn with_local_rows(plan: Plan, context: &Arc<TaskContext>) -> Result<Plan> {
    let is_local = |node: &Plan| work_of(&**node).is_some() || node.is::<StreamingTableExec>();
    let mut tables = Vec::new();
    plan.apply(|node| {
        tables.extend(is_local(node).then(|| node.clone()));
        Ok(TreeNodeRecursion::Continue)
    })?;
    let mut filled = Vec::<Plan>::new();
    for table in tables.into_iter().rev() {
        let rows = collect(table.clone(), context.clone()).await?;
        filled.push(MemorySourceConfig::try_new_exec(&[rows], table.schema(), None)?);
    }
    let fill = |node| Ok(filled.pop_if(|_| is_local(&node)).map_or(Transformed::no(node), Transformed::yes));
    Ok(plan.transform_down(fill)?.data)
}

impl ExecutionPlan for RemoteExec {
    fn name(&self) -> &str {
        "RemoteExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        Vec::new()
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Plan>) -> Result<Plan> {
        Ok(self)
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn execute(&self, _partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (plan, cluster) = (self.plan.clone(), self.cluster.clone());
        let answer = async move {
            let plan = with_local_rows(plan, &context).await?;
            let batches = cluster.run(plan, context.session_config()).await.map_err(to_engine)?;
            Result::<_>::Ok(stream::iter(batches).err_into())
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), stream::once(answer).try_flatten())))
    }
}

impl DisplayAs for RemoteExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
