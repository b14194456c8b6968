//! An executor's calls to its scheduler: it joins, asks for tasks, shows that it is alive, and leaves.

use std::sync::Arc;
use std::time::Duration;

use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
use ballista_core::serde::protobuf::{ExecutorStoppedParams, HeartBeatParams, RegisterExecutorParams};
use ballista_core::serde::{BallistaCodec, BallistaLogicalExtensionCodec};
use ballista_executor::execution_loop::poll_loop;
use ballista_executor::health::ExecutorHealth;
use lagline::{Error, Result};
use tokio::time::{sleep, timeout};
use tonic::transport::Channel;

use super::Runner;
use crate::MESSAGE_BYTES;
use crate::address::{Address, Contact};
use crate::codec::Codec;

pub(crate) const HEARTBEAT_SECONDS: u64 = 2;
/// The scheduler is lost when this many heartbeats in a row have failed.
const MAX_FAILURES: u32 = 5;
const ANSWER_TIME: Duration = Duration::from_secs(20);
/// Enough to tell the scheduler, which then gives the running tasks to others.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(1);

pub(super) struct Membership {
    address: Address,
    scheduler: SchedulerGrpcClient<Channel>,
    runner: Arc<Runner>,
}

impl Membership {
    pub(super) fn new(contact: &Contact, runner: Arc<Runner>) -> Result<Self> {
        let scheduler = SchedulerGrpcClient::new(contact.channel(ANSWER_TIME)?)
            .max_encoding_message_size(MESSAGE_BYTES as usize)
            .max_decoding_message_size(MESSAGE_BYTES as usize);
        Ok(Self { address: contact.scheduler.clone(), scheduler, runner })
    }

    /// Joins the scheduler, and runs its tasks until it is lost.
    pub(super) async fn work(&self, physical: Codec) -> Error {
        let metadata = Some(self.runner.metadata.clone());
        if let Err(status) = self.scheduler.clone().register_executor(RegisterExecutorParams { metadata }).await {
            let (address, cause) = (&self.address, status.message());
            return Error::other(format!(
                "cannot join the scheduler at {address}, which has to reach --listen: {cause}"
            ));
        }
        let codec: BallistaCodec =
            BallistaCodec::new(Arc::new(BallistaLogicalExtensionCodec::default()), Arc::new(physical));
        let polling = poll_loop(self.scheduler.clone(), self.runner.clone(), codec, None, None, ExecutorHealth::new());
        tokio::select! {
            ended = tokio::spawn(polling) => Error::other(format!("stopped asking for tasks: {ended:?}")),
            () = self.send_heartbeats() => self.lost(),
        }
    }

    /// A busy executor asks for tasks too seldom for that to show that it is alive.
    async fn send_heartbeats(&self) {
        let (mut scheduler, metadata, mut failures) = (self.scheduler.clone(), &self.runner.metadata, 0);
        let heartbeat = HeartBeatParams {
            executor_id: metadata.id.clone(),
            metadata: Some(metadata.clone()),
            ..Default::default()
        };
        while failures < MAX_FAILURES {
            sleep(Duration::from_secs(HEARTBEAT_SECONDS)).await;
            failures = scheduler.heart_beat_from_executor(heartbeat.clone()).await.map_or(failures + 1, |_| 0);
        }
    }

    pub(super) async fn leave(&self) {
        let stopped = ExecutorStoppedParams { executor_id: self.runner.metadata.id.clone(), reason: "a signal".into() };
        let _ = timeout(SHUTDOWN_GRACE, self.scheduler.clone().executor_stopped(stopped)).await;
    }

    pub(super) fn lost(&self) -> Error {
        Error::other(format!("lost the scheduler at {}", self.address))
    }
}
