//! `lagline-cluster scheduler`

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::{ConnectInfo, Request};
use axum::http::StatusCode;
use axum::routing::get;
use ballista_core::config::TaskSchedulingPolicy;
use ballista_core::serde::protobuf::scheduler_grpc_server::SchedulerGrpcServer;
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::{SchedulerConfig, TaskDistributionPolicy};
use ballista_scheduler::scheduler_process::create_scheduler;
use ballista_scheduler::scheduler_server::SchedulerServer;
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use lagline::cli::cluster::note;
use lagline::{Error, Registry, Result};
use tonic::service::Routes;
use tonic::transport::server::TcpConnectInfo;

use crate::access::TokenOption;
use crate::address::READY_PATH;
use crate::codec::Codec;
use crate::executor::HEARTBEAT_SECONDS;
use crate::{MESSAGE_BYTES, server};

/// Hand out the tasks of queries to executors
#[derive(Debug, clap::Args)]
pub(crate) struct Scheduler {
    /// Where executors and clients reach it. Port 0 takes any free one
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:50050")]
    listen: SocketAddr,
    /// After how long a silent executor's tasks go to the others
    #[arg(long, value_name = "SECONDS", default_value_t = 20)]
    #[arg(value_parser = clap::value_parser!(u64).range(2 * HEARTBEAT_SECONDS..=3600))]
    executor_timeout: u64,
    #[command(flatten)]
    token: TokenOption,
}

impl Scheduler {
    pub(crate) async fn run(self, registry: Registry) -> Result<()> {
        server::show_warnings();
        let stop = server::stop_signal()?;
        let credentials = self.token.read()?;
        let (listener, address) = credentials.listen(self.listen).await?;
        let config = Arc::new(SchedulerConfig {
            bind_port: address.port(),
            // To be given tasks, an executor would need Ballista's own server, which lets anybody in.
            scheduling_policy: TaskSchedulingPolicy::PullStaged,
            override_create_grpc_client_endpoint: Some(credentials.for_ballista()),
            task_distribution: TaskDistributionPolicy::RoundRobin,
            executor_timeout_seconds: self.executor_timeout,
            expire_dead_executor_interval_seconds: 1,
            // A client gives up by its own `--wait`. This is for the queries whose client has been killed.
            no_executors_grace_period_seconds: 24 * 3600,
            grpc_server_max_decoding_message_size: MESSAGE_BYTES,
            grpc_server_max_encoding_message_size: MESSAGE_BYTES,
            grpc_client_max_message_size: MESSAGE_BYTES,
            override_physical_codec: Some(Arc::new(Codec::new(&registry))),
            ..SchedulerConfig::default()
        });
        let cluster = BallistaCluster::new_from_config(&config).await.map_err(Error::other)?;
        let scheduler = create_scheduler::<LogicalPlanNode, PhysicalPlanNode>(cluster, config);
        let scheduler = scheduler.await.map_err(Error::other)?;
        note(format_args!("scheduler at {address}"));
        let access = credentials.access();
        tokio::select! {
            ended = access.serve(listener, routes(scheduler), std::future::pending()) => ended,
            () = stop => Ok(()),
        }
    }
}

fn routes(scheduler: SchedulerServer<LogicalPlanNode, PhysicalPlanNode>) -> Router {
    let service = SchedulerGrpcServer::new(scheduler.clone())
        .max_encoding_message_size(MESSAGE_BYTES as usize)
        .max_decoding_message_size(MESSAGE_BYTES as usize);
    let ready =
        move || std::future::ready(if scheduler.is_ready() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE });
    let routes = Routes::new(service).into_axum_router().route(READY_PATH, get(ready));
    routes.layer(axum::middleware::map_request(with_caller))
}

/// Ballista looks here for the address of an executor that names none.
async fn with_caller(mut request: Request) -> Request {
    if let Some(caller) = request.extensions().get().and_then(TcpConnectInfo::remote_addr) {
        request.extensions_mut().insert(ConnectInfo(caller));
    }
    request
}
