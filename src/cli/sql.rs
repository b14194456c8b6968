//! `lagline sql`

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{ArgMatches, Args, Command, FromArgMatches};

use super::app::App;
use super::inputs::{Inputs, Tables};
use super::output::Format;
use super::statements;
use crate::sinks::Store;
use crate::sources::Files;
use crate::{Error, Result, SourceFactory};

/// Run a SQL query over traces, logs, tables or a store
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:
  lagline sql \"SELECT rank, sum(duration_ns) FROM events WHERE kind = 'kernel' GROUP BY rank\" traces/")]
pub(super) struct Sql {
    /// The query. Several statements are separated by semicolons
    query: String,
    #[command(flatten)]
    readable: Readable,
    /// How to print the rows
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

impl Sql {
    pub(super) async fn run(self, app: &App) -> Result<ExitCode> {
        let session = self.readable.tables.session(app)?;
        let statements = statements::split(&self.query);
        if statements.is_empty() {
            return Err(Error::config("the query is empty"));
        }
        // Each statement, and each table in one, reads the events anew. So what was followed is kept in a store.
        let _store = match &self.readable.followed {
            Some(files) => {
                // A misspelt column is refused now, and not an hour later. Later statements may need earlier ones.
                let trial = self.readable.tables.session(app)?;
                trial.add_events(Files::NAME, files)?;
                trial.check(statements[0]).await?;
                let store = follow(files, app).await?;
                session.add_events(Files::NAME, Files::new([store.path()]))?;
                Some(store)
            }
            None => None,
        };
        for statement in statements {
            self.format.print_query(&session, statement, &app.console).await?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Follows the files into a temporary store, until Ctrl-C or the end of the pipe.
async fn follow(files: &Files, app: &App) -> Result<tempfile::TempDir> {
    let store = tempfile::tempdir().map_err(|error| Error::io(std::env::temp_dir(), error))?;
    let mut pipeline = app.pipeline();
    let source = pipeline.source("inputs", files.clone()).map_err(Error::without_node)?;
    pipeline.sink("store", &[source], Store::new(store.path())).map_err(Error::without_node)?;
    app.console.note("following: press Ctrl-C to stop and get the answer");
    app.drain(pipeline).await.map_err(Error::without_node)?;
    Ok(store)
}

/// The arguments of [`Tables`], with the paths set apart if they are to be followed, since a query needs an end.
#[derive(Debug)]
pub(super) struct Readable {
    pub(super) tables: Tables,
    pub(super) followed: Option<Files>,
}

impl FromArgMatches for Readable {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let followed = Some(Inputs::from_arg_matches(matches)?.files()).filter(|files| files.follow);
        let mut rest = matches.clone();
        if followed.is_some() && rest.remove_many::<PathBuf>("paths").is_none() {
            return Err(clap::Error::raw(clap::error::ErrorKind::MissingRequiredArgument, "--follow needs a PATH"));
        }
        Ok(Self { tables: Tables::from_arg_matches(&rest)?, followed })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|readable| *self = readable)
    }
}

impl Args for Readable {
    fn augment_args(command: Command) -> Command {
        Tables::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Tables::augment_args_for_update(command)
    }
}
