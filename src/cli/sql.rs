//! `lagline sql`

use std::path::PathBuf;

use clap::parser::ValueSource;
use clap::{ArgMatches, Args, Command, FromArgMatches};

use super::app::App;
use super::inputs::{Inputs, Tables};
use super::output::Format;
use super::remote::ClientOptions;
use crate::collector::flight_sql::{Client, Queries};
use crate::sinks::Store;
use crate::sources::Files;
use crate::sql::statements;
use crate::{Error, Result, SourceFactory};

/// Run a SQL query over traces, logs, tables, a store or a server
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
    /// Ask the `lagline serve` at HOST:PORT or grpc+tls://HOST:PORT. A PATH that starts with grpc:// does the same
    #[arg(long, value_name = "ADDRESS")]
    server: Option<String>,
    #[command(flatten)]
    client: ClientOptions,
}

impl Sql {
    pub(super) async fn run(self, app: &App) -> Result<()> {
        let statements = statements::split(&self.query);
        if statements.is_empty() {
            return Err(Error::config("the query is empty"));
        }
        if let Some(server) = self.server()? {
            let server = Client::new(self.client.address(server, &app.console)?);
            for statement in statements {
                let answer = server.query(statement).await?;
                self.format.print(&answer.schema, answer.batches, &app.console).await?;
            }
            return Ok(());
        }
        let session = self.readable.tables.session(app)?;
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
        Ok(())
    }

    /// The address of the server to ask, if there is one.
    fn server(&self) -> Result<Option<&str>> {
        let Readable { addresses, has_local_options, .. } = &self.readable;
        match Vec::from_iter(self.server.iter().chain(addresses))[..] {
            [] if self.client.is_given() => Err(Error::config("--token-file and --tls-ca need --server")),
            [] => Ok(None),
            [server] if !has_local_options => Ok(Some(server)),
            _ => Err(Error::config(
                "a server answers from its own store: give one address, and no files or options for them",
            )),
        }
    }
}

/// Follows the files into a temporary store, until Ctrl-C or the end of the pipe.
async fn follow(files: &Files, app: &App) -> Result<tempfile::TempDir> {
    let mut folder = tempfile::Builder::new();
    #[cfg(unix)]
    folder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    let store = folder.tempdir().map_err(|error| Error::io(std::env::temp_dir(), error))?;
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
    /// The paths that are addresses of servers.
    addresses: Vec<String>,
    /// Whether anything else was given.
    has_local_options: bool,
}

impl FromArgMatches for Readable {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let followed = Some(Inputs::from_arg_matches(matches)?.files()).filter(|files| files.follow);
        let mut rest = matches.clone();
        if followed.is_some() && rest.remove_many::<PathBuf>("paths").is_none() {
            return Err(clap::Error::raw(clap::error::ErrorKind::MissingRequiredArgument, "--follow needs a PATH"));
        }
        let paths = matches.get_many::<PathBuf>("paths").into_iter().flatten().map(|path| path.to_string_lossy());
        let (addresses, files): (Vec<String>, Vec<String>) =
            paths.map(String::from).partition(|path| path.starts_with("grpc") && path.contains("://"));
        let options = Tables::augment_args(Command::new("tables"));
        let mut options = options.get_arguments().filter(|argument| !argument.is_positional());
        let has_local_options = !files.is_empty()
            || options.any(|option| matches.value_source(option.get_id().as_str()) == Some(ValueSource::CommandLine));
        Ok(Self { tables: Tables::from_arg_matches(&rest)?, followed, addresses, has_local_options })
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
