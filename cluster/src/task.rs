//! Runs a task as Ballista does, with lagline's parts at hand, a line in the log, and an error that a user can read.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use ballista_core::JobId;
use ballista_core::serde::protobuf::{ShuffleWritePartition, TaskColumnStats};
use ballista_executor::execution_engine::{DefaultExecutionEngine, ExecutionEngine, QueryStageExecutor};
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::prelude::SessionConfig;
use lagline::cli::cluster::note;

use crate::failure;
use crate::step::Worker;

pub(crate) struct Tasks {
    ballista: DefaultExecutionEngine,
    worker: Arc<Worker>,
    executor: SocketAddr,
}

impl Tasks {
    pub(crate) fn new(worker: Worker, executor: SocketAddr) -> Self {
        Self { ballista: DefaultExecutionEngine::new(), worker: Arc::new(worker), executor }
    }
}

impl ExecutionEngine for Tasks {
    fn create_query_stage_exec(
        &self,
        job: JobId,
        stage: usize,
        task: usize,
        partitions: Vec<usize>,
        plan: Arc<dyn ExecutionPlan>,
        work_dir: &str,
        config: &SessionConfig,
    ) -> Result<Arc<dyn QueryStageExecutor>> {
        let name = format!("task {job}/{stage}/{task}");
        let inner = self.ballista.create_query_stage_exec(job, stage, task, partitions, plan, work_dir, config)?;
        Ok(Arc::new(Task { name, inner, worker: self.worker.clone(), executor: self.executor }))
    }
}

#[derive(Debug)]
struct Task {
    name: String,
    inner: Arc<dyn QueryStageExecutor>,
    worker: Arc<Worker>,
    executor: SocketAddr,
}

#[async_trait]
impl QueryStageExecutor for Task {
    async fn execute_query_stage(&self, task: usize, context: Arc<TaskContext>) -> Result<Vec<ShuffleWritePartition>> {
        failure::refuse_repeated_stage(context.task_id().as_deref())?;
        let context = TaskContext::new(
            context.task_id(),
            context.session_id(),
            context.session_config().clone().with_extension(self.worker.clone()),
            context.scalar_functions().clone(),
            context.higher_order_functions().clone(),
            context.aggregate_functions().clone(),
            context.window_functions().clone(),
            context.runtime_env(),
        );
        note(format_args!("{self} began"));
        let began = Instant::now();
        let outcome = self.inner.execute_query_stage(task, Arc::new(context)).await;
        let end = if outcome.is_ok() { "ended" } else { "failed" };
        note(format_args!("{self} {end} after {:.2} s", began.elapsed().as_secs_f64()));
        outcome.map_err(|error| failure::seal(error, self.executor))
    }

    /// Nothing shows them, and a stage never ends if its tasks report unequal lists, as those of a UNION can.
    fn collect_plan_metrics(&self) -> Vec<MetricsSet> {
        Vec::new()
    }

    fn collect_column_stats(&self) -> Vec<TaskColumnStats> {
        self.inner.collect_column_stats()
    }
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}
