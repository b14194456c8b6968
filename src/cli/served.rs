//! The queries that `lagline serve` answers. Each runs in a process of its own: this program, with a hidden command.

use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::app::{App, parse_seconds, parse_size};
use super::remote::TOKEN_VARIABLE;
use crate::arrow::datatypes::SchemaRef;
use crate::collector::flight_sql::{Answer, Isolated, Limits, Queries};
use crate::sources::Files;
use crate::sql::Session;
use crate::{Error, Result, SourceFactory, async_trait};

pub(super) const COMMAND: &str = "answer-query";

/// The limits of served queries.
#[derive(Debug, clap::Args)]
pub(super) struct QueryOptions {
    /// The most time for one query [default: 60]
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    query_timeout: Option<Duration>,
    /// The most memory for one query [default: 1GiB]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    query_memory: Option<usize>,
    /// The most queries at once; others wait [default: 4]
    #[arg(long, value_name = "N")]
    max_queries: Option<NonZero<u16>>,
}

impl QueryOptions {
    /// What answers queries over `store`, as it is committed when each begins.
    pub(super) fn queries(&self, store: &Path, app: &App) -> Result<Isolated> {
        let mut limits = Limits::default();
        limits.time = self.query_timeout.unwrap_or(limits.time);
        limits.memory = self.query_memory.unwrap_or(limits.memory);
        limits.concurrent = self.max_queries.unwrap_or(limits.concurrent);
        let (program, store, threads) = (app.program.launcher()?, store.to_owned(), app.settings.threads.to_string());
        Ok(Isolated::new(limits, move || {
            let mut command = program();
            command.args([COMMAND, "--threads", &threads, "--"]).arg(&store).env_remove(TOKEN_VARIABLE);
            command
        }))
    }
}

/// Answer one query for `lagline serve`
#[derive(Debug, clap::Args)]
pub(super) struct AnswerQuery {
    store: PathBuf,
}

impl AnswerQuery {
    pub(super) async fn run(self, app: &App) -> Result<()> {
        app.console.clear_progress();
        // A query that crashes must leave no core file.
        #[cfg(target_os = "linux")]
        nix::sys::prctl::set_dumpable(false).map_err(Error::other)?;
        let open = |memory_limit| {
            let mut settings = app.settings.clone();
            settings.memory_limit = Some(memory_limit);
            let session = Session::new(app.registry.clone(), settings)?;
            session.add_events(Files::NAME, Files::new([self.store]))?;
            session.confined().map(Served)
        };
        Isolated::work(open).await
    }
}

struct Served(Session);

#[async_trait]
impl Queries for Served {
    async fn query(&self, sql: &str) -> Result<Answer> {
        self.0.query(sql).await.map(|rows| Answer::new(rows.schema(), rows))
    }

    async fn tables(&self) -> Result<Vec<(String, SchemaRef)>> {
        let mut tables = Vec::new();
        for name in self.0.table_names() {
            let schema = self.0.schema(&name).await?;
            tables.push((name, schema));
        }
        Ok(tables)
    }
}
