//! `lagline-cluster executor`

use std::net::SocketAddr;
use std::num::NonZero;
use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use ballista_core::config::TaskSchedulingPolicy;
use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use datafusion::prelude::SessionContext;
use lagline::cli::cluster::{note, parse_size};
use lagline::{Error, Registry, Result, Settings};

use crate::address::Contact;
use crate::codec::Codec;
use crate::step::Worker;
use crate::task::Tasks;
use crate::{MESSAGE_BYTES, server};

/// Ballista ends an executor when five of these in a row have failed.
pub(crate) const HEARTBEAT_SECONDS: u64 = 2;
/// Enough to tell the scheduler, which then gives the running tasks to others.
const FAREWELL: Duration = Duration::from_secs(1);

/// Run tasks for a scheduler
#[derive(Debug, clap::Args)]
pub(crate) struct Executor {
    #[command(flatten)]
    contact: Contact,
    /// Where other executors and clients fetch its rows. There is no authentication. Port 0 takes any free one
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:0")]
    listen: SocketAddr,
    /// The port, at the same IP address, on which the scheduler gives it tasks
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
        self.contact.await_scheduler().await?;
        let stop = server::stop_signal()?;
        let parent = self.work_dir.clone().unwrap_or_else(std::env::temp_dir);
        let folder = tempfile::Builder::new().prefix("lagline-executor-").tempdir_in(&parent);
        let folder = folder.map_err(|cause| Error::io(&parent, cause))?;
        let work_dir = folder.path().to_str().ok_or_else(|| Error::input(&parent, "its name is not UTF-8"))?;
        let config = ExecutorProcessConfig { work_dir: Some(work_dir.into()), ..self.config(registry).await? };

        let mut serving = pin!(start_executor_process(Arc::new(config)));
        let scheduler = &self.contact.scheduler;
        tokio::select! {
            biased;
            () = stop => {
                // Ballista has seen the signal too, and would wait for tasks whose rows nobody will fetch.
                let _ = tokio::time::timeout(FAREWELL, serving).await;
                Ok(())
            }
            ended = &mut serving => Err(Error::other(match ended {
                Ok(()) => format!("lost the scheduler at {scheduler}"),
                Err(cause) => format!("cannot join the scheduler at {scheduler}, which has to reach --listen: {cause}"),
            })),
        }
    }

    async fn config(&self, registry: Registry) -> Result<ExecutorProcessConfig> {
        // Ballista announces the ports that it is given, so free ones are found first.
        let (_rows, address) = server::listen(self.listen).await?;
        let (_tasks, task_address) = server::listen(SocketAddr::new(address.ip(), self.task_port)).await?;
        let host = if address.is_ipv6() { format!("[{}]", address.ip()) } else { address.ip().to_string() };
        let tasks = self.tasks.map_or(std::thread::available_parallelism().map_or(1, NonZero::get), usize::from);
        let mut settings = Settings::default().on_warning(|notice| note(format_args!("warning: {notice}")));
        (settings.threads, settings.snapshot_bytes) = (1, 0);
        settings.memory_limit = self.memory_limit.map(|limit| limit / tasks);
        let scheduler = self.contact.scheduler.clone();
        note(format_args!("executor at {address}, with tasks at {task_address}"));
        Ok(ExecutorProcessConfig {
            // Without one, the scheduler takes the address that the executor calls it from.
            external_host: (!address.ip().is_unspecified()).then(|| host.clone()),
            bind_host: host,
            port: address.port(),
            grpc_port: task_address.port(),
            scheduler_host: scheduler.host.clone(),
            scheduler_port: scheduler.port,
            // Reports go where the user said, and not to the name that the scheduler has for itself.
            override_create_grpc_client_endpoint: Some(Arc::new(move |_| Ok(scheduler.endpoint()?))),
            task_scheduling_policy: TaskSchedulingPolicy::PushStaged,
            executor_heartbeat_interval_seconds: HEARTBEAT_SECONDS,
            vcores: tasks,
            memory_pool_size: self.memory_limit.map(|limit| limit.max(tasks) as u64),
            grpc_max_decoding_message_size: MESSAGE_BYTES,
            grpc_max_encoding_message_size: MESSAGE_BYTES,
            // Ballista's own list lacks the functions of lists and maps.
            override_function_registry: Some(Arc::new((&SessionContext::new().state()).into())),
            override_physical_codec: Some(Arc::new(Codec::default())),
            override_execution_engine: Some(Arc::new(Tasks::new(Worker::new(registry, settings), address))),
            ..ExecutorProcessConfig::default()
        })
    }
}
