//! `lagline-cluster scheduler`

use std::net::SocketAddr;
use std::sync::Arc;

use ballista_core::config::TaskSchedulingPolicy;
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::{SchedulerConfig, TaskDistributionPolicy};
use ballista_scheduler::scheduler_process::{create_scheduler, start_grpc_service_with_listener};
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use lagline::cli::cluster::note;
use lagline::{Error, Result};

use crate::codec::Codec;
use crate::executor::HEARTBEAT_SECONDS;
use crate::{MESSAGE_BYTES, server};

/// Hand out the tasks of queries to executors
#[derive(Debug, clap::Args)]
pub(crate) struct Scheduler {
    /// Where executors and clients reach it. There is no authentication. Port 0 takes any free one
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:50050")]
    listen: SocketAddr,
    /// After how long a silent executor's tasks go to the others
    #[arg(long, value_name = "SECONDS", default_value_t = 20)]
    #[arg(value_parser = clap::value_parser!(u64).range(2 * HEARTBEAT_SECONDS..=3600))]
    executor_timeout: u64,
}

impl Scheduler {
    pub(crate) async fn run(self) -> Result<()> {
        server::show_warnings();
        let stop = server::stop_signal()?;
        let (listener, address) = server::listen(self.listen).await?;
        let config = Arc::new(SchedulerConfig {
            bind_port: address.port(),
            scheduling_policy: TaskSchedulingPolicy::PushStaged,
            task_distribution: TaskDistributionPolicy::RoundRobin,
            executor_timeout_seconds: self.executor_timeout,
            expire_dead_executor_interval_seconds: 1,
            // A client gives up by its own `--wait`. This is for the queries whose client has been killed.
            no_executors_grace_period_seconds: 24 * 3600,
            grpc_server_max_decoding_message_size: MESSAGE_BYTES,
            grpc_server_max_encoding_message_size: MESSAGE_BYTES,
            grpc_client_max_message_size: MESSAGE_BYTES,
            override_physical_codec: Some(Arc::new(Codec::default())),
            ..SchedulerConfig::default()
        });
        let cluster = BallistaCluster::new_from_config(&config).await.map_err(Error::other)?;
        let scheduler = create_scheduler::<LogicalPlanNode, PhysicalPlanNode>(cluster, config);
        let scheduler = scheduler.await.map_err(Error::other)?;
        note(format_args!("scheduler at {address}"));
        tokio::select! {
            ended = start_grpc_service_with_listener(listener, scheduler) => ended.map_err(Error::other),
            () = stop => Ok(()),
        }
    }
}
