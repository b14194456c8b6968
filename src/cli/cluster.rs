//! Parts of this command line for another, such as `lagline-cluster`, so that both read options and print alike.

use std::fmt::Display;
use std::process::ExitCode;

pub use super::app::parse_size;
use super::console::Console;
use super::output::Format;
pub use super::remote::token;
use crate::sql::{Session, statements};
use crate::{Error, Result};

/// The arguments that say what to ask, and how to print the answer.
#[derive(Debug, clap::Args)]
pub struct Query {
    /// The query. Several statements are separated by semicolons
    query: String,
    /// How to print the rows
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

impl Query {
    /// Runs each statement, and prints its rows.
    pub async fn print(&self, session: &Session) -> Result<()> {
        let statements = statements::split(&self.query);
        if statements.is_empty() {
            return Err(Error::config("the query is empty"));
        }
        for statement in statements {
            self.format.print_query(session, statement, &Console::default()).await?;
        }
        Ok(())
    }
}

/// Writes one line to standard error.
pub fn note(text: impl Display) {
    Console::default().note(text);
}

/// Prints the error, if there is one, and gives the status to end with.
pub fn exit_status(outcome: Result<()>) -> ExitCode {
    super::exit_status(outcome.map(|()| ExitCode::SUCCESS), &Console::default())
}
