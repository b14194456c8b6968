//! `lagline sql`

use std::process::ExitCode;

use super::app::App;
use super::inputs::Tables;
use super::output::Format;
use super::statements;
use crate::{Error, Result};

/// Run a SQL query over traces, tables or a store
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:
  lagline sql \"SELECT rank, sum(duration_ns) FROM events WHERE kind = 'kernel' GROUP BY rank\" traces/")]
pub(super) struct Sql {
    /// The query. Several statements are separated by semicolons
    query: String,
    #[command(flatten)]
    tables: Tables,
    /// How to print the rows
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

impl Sql {
    pub(super) async fn run(self, app: &App) -> Result<ExitCode> {
        let session = self.tables.session(app)?;
        let statements = statements::split(&self.query);
        if statements.is_empty() {
            return Err(Error::config("the query is empty"));
        }
        for statement in statements {
            self.format.print_query(&session, statement, &app.console).await?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
