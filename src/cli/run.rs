//! `lagline run`

use std::path::PathBuf;

use super::app::App;
use super::output::Format;
use crate::sql::Session;
use crate::{Monitor, Pipeline, Result};

/// What each node keeps for `--sql`. It is still bounded, because a live source may run for days.
const SNAPSHOT_BYTES: usize = 1 << 30;

/// Run a pipeline file
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  lagline run pipeline.toml
  lagline run pipeline.toml --sql 'SELECT * FROM stats'")]
pub(super) struct Run {
    /// The pipeline, in TOML. Paths in it are relative to the working directory
    file: PathBuf,
    /// Query the graph when it has ended: each node is a table, beside nodes, edges and stats
    #[arg(long, value_name = "QUERY")]
    sql: Option<String>,
    /// How to print the rows of --sql
    #[arg(long, value_enum, default_value_t, requires = "sql")]
    format: Format,
}

impl Run {
    pub(super) async fn run(self, app: &App) -> Result<()> {
        let mut settings = app.settings.clone();
        if self.sql.is_some() {
            settings.snapshot_bytes = SNAPSHOT_BYTES;
        }
        let pipeline = Pipeline::from_file(&self.file, &app.registry, settings)?;
        let query = match &self.sql {
            Some(query) => Some((checked_session(app, &pipeline.monitor(), query).await?, query)),
            None => None,
        };
        if app.drain(pipeline).await?.was_interrupted {
            app.console.warn("interrupted: the output covers only what had been read");
        }
        if let Some((session, query)) = query {
            self.format.print_query(&session, query, &app.console).await?;
        }
        Ok(())
    }
}

/// A misspelt column is refused before the run, and not an hour later.
async fn checked_session(app: &App, graph: &Monitor, query: &str) -> Result<Session> {
    let session = app.session()?;
    session.add_graph(graph)?;
    session.check(query).await?;
    Ok(session)
}
