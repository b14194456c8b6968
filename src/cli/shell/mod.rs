//! `lagline shell`

mod completion;

use std::io::{self, BufRead, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;

use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config, Editor};

use super::app::App;
use super::output::Format;
use super::sql::Readable;
use super::{FAILED, console};
use crate::sql::{Session, statements};
use crate::{Error, Result};
use completion::Helper;

const HELP: &str = "\
End a statement with a semicolon. Tab completes names, Ctrl-C cancels a query, Ctrl-D or `quit` leaves.
Try SHOW TABLES; and DESCRIBE events;
";

/// Query traces, tables or a store, statement by statement
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:
  lagline shell traces/ --table racks=racks.csv")]
pub(super) struct Shell {
    #[command(flatten)]
    readable: Readable,
    /// How to print the rows
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

/// A word that the shell answers itself. It needs no semicolon.
#[derive(Clone, Copy, Debug)]
enum Word {
    Help,
    Quit,
}

impl Word {
    fn parse(text: &str) -> Option<Self> {
        match text.trim().trim_end_matches(';').trim_start_matches(['.', '\\']).to_lowercase().as_str() {
            "help" | "?" => Some(Self::Help),
            "quit" | "exit" | "q" => Some(Self::Quit),
            _ => None,
        }
    }
}

fn is_finished(entry: &str) -> bool {
    Word::parse(entry).is_some() || statements::is_finished(entry)
}

impl Shell {
    /// A failed statement does not end the shell. In a piped script, it does set the exit status.
    pub(super) async fn run(self, app: &App) -> Result<ExitCode> {
        if self.readable.followed.is_some() {
            return Err(Error::config(
                "the shell cannot follow: without --follow, each query reads the files as they are then",
            ));
        }
        let session = self.readable.tables.session(app)?;
        let mut terminal = io::stdin().is_terminal().then(Terminal::open).transpose()?;
        if terminal.is_some() {
            HELP.lines().for_each(|line| app.console.note(line));
        }
        let mut any_failed = false;
        loop {
            let entry = match &mut terminal {
                Some(terminal) => terminal.read(&session).await?,
                None => read_piped().map_err(|error| Error::io("standard input", error))?,
            };
            let Some(entry) = entry else { break };
            match Word::parse(&entry) {
                Some(Word::Quit) => break,
                Some(Word::Help) => app.console.print(HELP)?,
                None => any_failed |= !self.execute(&entry, &session, app).await?,
            }
        }
        Ok(if any_failed && terminal.is_none() { ExitCode::from(FAILED) } else { ExitCode::SUCCESS })
    }

    /// Returns whether all statements succeeded.
    async fn execute(&self, entry: &str, session: &Session, app: &App) -> Result<bool> {
        let mut all_succeeded = true;
        for statement in statements::split(entry) {
            let outcome = tokio::select! {
                outcome = self.format.print_query(session, statement, &app.console) => outcome,
                () = app.interrupt.next() => {
                    app.console.clear_progress();
                    app.console.note("cancelled");
                    return Ok(false);
                }
            };
            match outcome {
                Ok(()) => {}
                Err(error) if console::is_closed_pipe(&error) => return Err(error),
                Err(error) => {
                    app.console.error(&error);
                    all_succeeded = false;
                }
            }
        }
        Ok(all_succeeded)
    }
}

/// The lines up to one that ends a statement, or `None` at the end of the input.
fn read_piped() -> io::Result<Option<String>> {
    let mut entry = String::new();
    while io::stdin().lock().read_line(&mut entry)? > 0 && !is_finished(&entry) {}
    Ok(Some(entry).filter(|entry| !entry.is_empty()))
}

/// A line editor whose history outlasts the shell. It works on without one if the file is out of reach.
struct Terminal {
    editor: Editor<Helper, FileHistory>,
    history: Option<PathBuf>,
}

impl Terminal {
    fn open() -> Result<Self> {
        let config = Config::builder().completion_type(CompletionType::List).auto_add_history(true).build();
        let mut editor = Editor::with_config(config).map_err(Error::other)?;
        let history = std::env::var_os("LAGLINE_HISTORY").map(PathBuf::from);
        let history = history.or_else(|| Some(std::env::home_dir()?.join(".lagline_history")));
        if let Some(path) = &history {
            let _ = editor.load_history(path);
        }
        Ok(Self { editor, history })
    }

    async fn read(&mut self, session: &Session) -> Result<Option<String>> {
        // The last statement may have made a view.
        self.editor.set_helper(Some(Helper::new(session).await?));
        let entry = match self.editor.readline("lagline> ") {
            Ok(entry) => entry,
            Err(ReadlineError::Interrupted) => String::new(),
            Err(ReadlineError::Eof) => return Ok(None),
            Err(error) => return Err(Error::other(error)),
        };
        if let Some(path) = &self.history {
            let _ = self.editor.append_history(path);
        }
        Ok(Some(entry))
    }
}
