//! `lagline-cluster sql`

mod job;
mod remote;

use std::path::PathBuf;
use std::sync::Arc;

use ballista_core::config::{BALLISTA_CLIENT_IO_RETRY_WAIT_TIME_MS, BALLISTA_SCHEDULER_MAX_PARTITIONS_PER_TASK};
use ballista_core::extension::SessionConfigExt;
use ballista_core::optimizer::with_ballista_optimizer_rules;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use lagline::cli::cluster::Query;
use lagline::sources::Files;
use lagline::sql::Session;
use lagline::store::cloud;
use lagline::{Error, Registry, Result, Settings, SourceFactory};

use self::job::Cluster;
use self::remote::{RemotePlanner, remote_plan};
use crate::address::ContactOptions;
use crate::codec::Codec;
use crate::plan::{Spread, Tables};
use crate::{MESSAGE_BYTES, server};

/// Run a SQL query over a store, on the cluster
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:
  lagline-cluster sql \"SELECT cause, ranks, cost FROM findings\" /shared/store --scheduler node1:50050")]
pub(crate) struct Sql {
    #[command(flatten)]
    query: Query,
    /// A folder that all executors see under the same path, or an address such as s3://bucket/prefix
    store: PathBuf,
    #[command(flatten)]
    contact: ContactOptions,
    /// Into how many tasks a stage is divided at most [default: 16 to 256, by the store's size]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=4096))]
    partitions: Option<u16>,
}

impl Sql {
    pub(crate) async fn run(self, registry: Registry) -> Result<()> {
        let Self { query, mut store, contact, partitions } = self;
        if !cloud::is_address(&store) {
            store = std::path::absolute(&store).map_err(|cause| Error::io(&store, cause))?;
        }
        let cluster = Arc::new(Cluster::new(contact.contact()?, Codec::new(&registry)));
        let opening = tokio::task::spawn_blocking({
            let cluster = cluster.clone();
            move || {
                let tables = Tables::open(&store, registry.clone(), partitions.map(usize::from))?;
                let session = Session::new(registry, Settings::default())?;
                session.add_events(Files::NAME, Files::new([store]))?;
                lagline::sql::cluster::replan(&session, |state| for_cluster(state, tables, cluster));
                Ok::<_, Error>(session)
            }
        });
        let answer = async {
            let session = opening.await.map_err(Error::other)??;
            cluster.await_executor().await?;
            query.print(&session).await
        };
        tokio::select! {
            outcome = answer => {
                cluster.leave().await;
                outcome
            }
            () = server::stop_signal()? => {
                cluster.leave().await;
                Err(Error::other("interrupted"))
            }
        }
    }
}

fn for_cluster(state: SessionState, tables: Tables, cluster: Arc<Cluster>) -> SessionState {
    let mut config = state
        .config()
        .clone()
        .upgrade_for_ballista()
        .with_create_default_catalog_and_schema(false)
        .with_target_partitions(tables.partitions())
        .with_ballista_grpc_client_max_message_size(MESSAGE_BYTES as usize)
        // One partition a task: a task has one thread, and a lost executor loses little work.
        .set_u64(BALLISTA_SCHEDULER_MAX_PARTITIONS_PER_TASK, 1)
        // An executor that refuses a connection is gone, and its rows are better made again soon.
        .set_u64(BALLISTA_CLIENT_IO_RETRY_WAIT_TIME_MS, 300);
    // The same kind of join as on one machine takes the same types of key.
    config.options_mut().optimizer.prefer_hash_join = true;
    let spread: Arc<dyn PhysicalOptimizerRule + Send + Sync> = Arc::new(Spread { tables, remote_plan });
    let physical_rules = [&[spread], state.physical_optimizers()].concat();
    let logical_rules = with_ballista_optimizer_rules(state.optimizers());
    SessionStateBuilder::new_from_existing(state)
        .with_config(config)
        .with_optimizer_rules(logical_rules)
        .with_physical_optimizer_rules(physical_rules)
        .with_query_planner(Arc::new(RemotePlanner(cluster)))
        .build()
}
