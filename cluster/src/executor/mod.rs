//! `lagline-cluster executor`

mod membership;
mod services;

use std::fs::Permissions;
use std::net::SocketAddr;
use std::num::NonZero;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Arc;

use ballista_core::extension::SessionConfigExt;
use ballista_core::serde::protobuf::ExecutorRegistration;
use ballista_executor::executor_process::{ExecutorProcessConfig, structure_executor_metadata};
use ballista_executor::metrics::LoggingMetricsCollector;
use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::{SessionConfig, SessionContext};
use lagline::cli::cluster::{note, parse_size};
use lagline::sql::cluster::default_memory_limit;
use lagline::{Error, Registry, Result, Settings};
use tokio::sync::Notify;

use self::membership::Membership;
use crate::access::Credentials;
use crate::address::ContactOptions;
use crate::codec::Codec;
use crate::server;
use crate::step::Worker;
use crate::task::Tasks;

pub(crate) use membership::HEARTBEAT_SECONDS;

/// What runs the tasks.
type Runner = ballista_executor::executor::Executor;

/// Run tasks for a scheduler
#[derive(Debug, clap::Args)]
pub(crate) struct Executor {
    #[command(flatten)]
    contact: ContactOptions,
    /// Where other executors and clients fetch its rows. Port 0 takes any free one
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:0")]
    listen: SocketAddr,
    /// The port, at the same IP address, on which the scheduler cancels its tasks
    #[arg(long, value_name = "PORT", default_value_t = 0)]
    task_port: u16,
    /// How many tasks it runs at once [default: all cores]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=4096))]
    tasks: Option<u16>,
    /// The most memory for the operators' state, and for sorts, joins and aggregates, such as 500MB or 2GiB
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    memory_limit: Option<usize>,
    /// Where it keeps the rows that pass between stages [default: the temporary folder]
    #[arg(long, value_name = "DIR")]
    work_dir: Option<PathBuf>,
}

impl Executor {
    pub(crate) async fn run(self, registry: Registry) -> Result<()> {
        server::show_warnings();
        let contact = self.contact.contact()?;
        let (rows_port, address) = contact.credentials.listen(self.listen).await?;
        let (task_port, task_address) =
            contact.credentials.listen(SocketAddr::new(address.ip(), self.task_port)).await?;
        contact.await_scheduler().await?;
        let stop = server::stop_signal()?;

        let parent = self.work_dir.clone().unwrap_or_else(std::env::temp_dir);
        let mut folder = tempfile::Builder::new();
        let folder = folder.prefix("lagline-executor-").permissions(Permissions::from_mode(0o700)).tempdir_in(&parent);
        let folder = folder.map_err(|cause| Error::io(&parent, cause))?;
        let work_dir = folder.path().to_str().ok_or_else(|| Error::input(&parent, "its name is not UTF-8"))?;
        let codec = Codec::new(&registry);
        let runner = Arc::new(self.runner(registry, &contact.credentials, work_dir, address, task_address.port()));
        note(format_args!("executor at {address}, with tasks at {task_address}"));

        let (access, dismissal) = (contact.credentials.access(), Arc::new(Notify::new()));
        let membership = Membership::new(&contact, runner.clone())?;
        tokio::select! {
            biased;
            () = stop => {
                membership.leave().await;
                Ok(())
            }
            ended = access.serve(rows_port, services::rows(work_dir), std::future::pending()) => ended,
            ended = access.serve(task_port, services::tasks(runner, dismissal.clone()), std::future::pending()) => ended,
            () = dismissal.notified() => Err(membership.lost()),
            error = membership.work(codec) => Err(error),
        }
    }

    fn runner(
        &self,
        registry: Registry,
        credentials: &Credentials,
        work_dir: &str,
        address: SocketAddr,
        task_port: u16,
    ) -> Runner {
        let tasks = self.tasks.map_or(std::thread::available_parallelism().map_or(1, NonZero::get), usize::from);
        let mut settings = Settings::default().on_warning(|notice| note(format_args!("warning: {notice}")));
        (settings.threads, settings.snapshot_bytes) = (1, 0);
        settings.memory_limit = self.memory_limit.map(|limit| limit / tasks);
        let pool_bytes = self.memory_limit.or_else(default_memory_limit).unwrap_or(usize::MAX) / tasks;
        let spill_dir = PathBuf::from(work_dir);
        let runtime = move |_: &SessionConfig| {
            let pool = Arc::new(FairSpillPool::new(pool_bytes));
            RuntimeEnvBuilder::new().with_temp_file_path(&spill_dir).with_memory_pool(pool).build_arc()
        };
        let config = SessionConfig::new_with_ballista()
            .with_ballista_override_create_grpc_client_endpoint(credentials.for_ballista());
        Runner::new(
            registration(address, task_port, tasks),
            work_dir,
            Arc::new(runtime),
            Arc::new(move || config.clone()),
            // Ballista's own list lacks the functions of lists and maps.
            Arc::new((&SessionContext::new().state()).into()),
            Arc::new(LoggingMetricsCollector::default()),
            tasks,
            Arc::new(Tasks::new(Worker::new(registry, settings), address)),
        )
    }
}

fn registration(address: SocketAddr, task_port: u16, tasks: usize) -> ExecutorRegistration {
    let host = if address.is_ipv6() { format!("[{}]", address.ip()) } else { address.ip().to_string() };
    let config = ExecutorProcessConfig {
        // Without one, the scheduler takes the address that the executor calls it from.
        external_host: (!address.ip().is_unspecified()).then_some(host),
        port: address.port(),
        grpc_port: task_port,
        ..ExecutorProcessConfig::default()
    };
    structure_executor_metadata(&Arc::new(config), tasks as u32)
}
