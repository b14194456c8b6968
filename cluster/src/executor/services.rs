//! What an executor answers on its two ports.

use std::sync::Arc;

use arrow_flight::flight_service_server::FlightServiceServer;
use axum::Router;
use ballista_core::serde::protobuf::executor_grpc_server::{ExecutorGrpc, ExecutorGrpcServer};
use ballista_core::serde::protobuf::{
    CancelTasksParams, CancelTasksResult, LaunchMultiTaskParams, LaunchMultiTaskResult, LaunchTaskParams,
    LaunchTaskResult, RemoveJobDataParams, RemoveJobDataResult, StopExecutorParams, StopExecutorResult,
};
use ballista_executor::flight_service::BallistaFlightService;
use tokio::sync::Notify;
use tonic::service::Routes;
use tonic::{Request, Response, Status};

use super::Runner;
use crate::MESSAGE_BYTES;

type Reply<T> = Result<Response<T>, Status>;

/// Gives out the rows that its tasks have left in `work_dir`.
pub(super) fn rows(work_dir: &str) -> Router {
    let service = FlightServiceServer::new(BallistaFlightService::new(work_dir.into()))
        .max_decoding_message_size(MESSAGE_BYTES as usize)
        .max_encoding_message_size(MESSAGE_BYTES as usize);
    Routes::new(service).into_axum_router()
}

/// Cancels tasks, and notifies `dismissal` when the scheduler has given the executor up for lost.
pub(super) fn tasks(runner: Arc<Runner>, dismissal: Arc<Notify>) -> Router {
    Routes::new(ExecutorGrpcServer::new(Control { runner, dismissal })).into_axum_router()
}

struct Control {
    runner: Arc<Runner>,
    dismissal: Arc<Notify>,
}

#[tonic::async_trait]
impl ExecutorGrpc for Control {
    async fn cancel_tasks(&self, request: Request<CancelTasksParams>) -> Reply<CancelTasksResult> {
        let mut cancelled = true;
        for task in request.into_inner().task_infos {
            let cancelling = self.runner.cancel_task(task.job_id.into(), task.stage_id as usize, task.task_id as usize);
            cancelled &= cancelling.await.is_ok();
        }
        Ok(Response::new(CancelTasksResult { cancelled }))
    }

    async fn stop_executor(&self, request: Request<StopExecutorParams>) -> Reply<StopExecutorResult> {
        // The port may have been that of an earlier executor.
        if request.get_ref().executor_id == self.runner.metadata.id {
            self.dismissal.notify_one();
        }
        Ok(Response::new(StopExecutorResult {}))
    }

    async fn launch_task(&self, _: Request<LaunchTaskParams>) -> Reply<LaunchTaskResult> {
        Err(asks_for_work())
    }

    async fn launch_multi_task(&self, _: Request<LaunchMultiTaskParams>) -> Reply<LaunchMultiTaskResult> {
        Err(asks_for_work())
    }

    async fn remove_job_data(&self, _: Request<RemoveJobDataParams>) -> Reply<RemoveJobDataResult> {
        Err(asks_for_work())
    }
}

fn asks_for_work() -> Status {
    Status::failed_precondition("this executor asks for its work; the scheduler is of another version")
}
