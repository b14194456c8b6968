//! The command line. A command is one module, with its arguments and a `run`, and a line in `Command`.

mod app;
pub mod cluster;
mod colour;
mod compact;
mod compare;
mod completions;
mod console;
mod destination;
mod diagnose;
mod export;
mod functions;
mod ingest;
mod inputs;
mod interrupt;
mod keep;
mod output;
mod page;
mod program;
mod progress;
#[cfg(target_os = "linux")]
mod record;
mod remote;
mod remove;
mod run;
mod schedule;
mod serve;
mod served;
mod shell;
mod simulate;
mod sql;
mod table;
mod tuning;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::diagnosis::{Thresholds, Vocabulary};
use crate::{Error, Registry, Result};
use app::{App, Resources};
use console::Console;
use program::Program;

/// The exit status for any error. clap uses it too, for wrong arguments.
const FAILED: u8 = 2;

/// Finds the stragglers in a training job: which rank, since when, why, and at what cost.
#[derive(Debug, Parser)]
#[command(name = "lagline", bin_name = "lagline", version)]
#[command(after_help = "Examples:
  lagline diagnose traces/ --html report.html
  lagline record --store runs -- torchrun --nproc-per-node 8 train.py
  lagline sql \"SELECT cause, ranks, cost FROM findings\" runs")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    resources: Resources,
}

#[derive(Debug, Subcommand)]
enum Command {
    Diagnose(diagnose::Diagnose),
    Compare(compare::Compare),
    Export(export::Export),
    Sql(sql::Sql),
    Shell(shell::Shell),
    Functions(functions::Functions),
    /// List the thresholds of the diagnosis, with their meanings and defaults
    #[command(after_help = "Example:\n  lagline thresholds | less")]
    Thresholds,
    /// List the words that the diagnosis knows in names, by their roles
    #[command(after_help = "Example:\n  lagline vocabulary | less")]
    Vocabulary,
    Ingest(ingest::Ingest),
    Compact(compact::Compact),
    Remove(remove::Remove),
    Serve(serve::Serve),
    #[cfg(target_os = "linux")]
    Record(Box<record::Record>),
    Run(run::Run),
    Schedule(schedule::Schedule),
    Simulate(Box<simulate::Simulate>),
    Completions(completions::Completions),
    #[command(name = served::COMMAND, hide = true)]
    AnswerQuery(served::AnswerQuery),
}

impl Command {
    async fn run(self, app: &App) -> Result<ExitCode> {
        // The three that return here choose their own exit status.
        let done = match self {
            Self::Diagnose(command) => return command.run(app).await,
            Self::Compare(command) => command.run(app).await,
            Self::Export(command) => command.run(app).await,
            Self::Sql(command) => command.run(app).await,
            Self::Shell(command) => return command.run(app).await,
            Self::Functions(command) => command.run(app),
            Self::Thresholds => app.console.print(Thresholds::default()),
            Self::Vocabulary => app.console.print(Vocabulary::default()),
            Self::Ingest(command) => command.run(app).await,
            Self::Compact(command) => command.run(app).await,
            Self::Remove(command) => command.run(app).await,
            Self::Serve(command) => command.run(app).await,
            #[cfg(target_os = "linux")]
            Self::Record(command) => return command.run(app).await,
            Self::Run(command) => command.run(app).await,
            Self::Schedule(command) => command.run(app),
            Self::Simulate(command) => command.run(app).await,
            Self::Completions(command) => command.run(app),
            Self::AnswerQuery(command) => command.run(app).await,
        };
        done.map(|()| ExitCode::SUCCESS)
    }
}

/// Runs the `lagline` command on the process's arguments, with the parts in `registry`.
///
/// This is the whole `main` of a plugin's own binary. It starts a tokio runtime, so call it outside of one.
pub fn run(registry: Registry) -> ExitCode {
    run_as(Program::Binary, registry, Arguments::parse())
}

/// Runs the command on `arguments` inside another program, such as Python, and returns the exit status.
///
/// `relaunch` is the program and leading arguments that start this command again. `package_folder` holds the probe.
pub fn run_hosted(
    registry: Registry,
    arguments: Vec<OsString>,
    relaunch: Vec<OsString>,
    package_folder: PathBuf,
) -> u8 {
    let status = run_as(Program::Hosted { relaunch, package_folder }, registry, Arguments::parse_from(arguments));
    // Rust flushes standard output only when its own `main` ends.
    let _ = std::io::Write::flush(&mut std::io::stdout());
    (0..=u8::MAX).find(|number| ExitCode::from(*number) == status).unwrap_or(FAILED)
}

fn run_as(program: Program, registry: Registry, Arguments { command, resources }: Arguments) -> ExitCode {
    program::return_memory_soon();
    program::spare_address_space();
    let console = Console::default();
    let app = App::new(program, registry, &resources, console.clone());
    let outcome = block_on(app.settings.threads, command.run(&app));
    exit_status(outcome, &console)
}

fn exit_status(outcome: Result<ExitCode>, console: &Console) -> ExitCode {
    console.clear_progress();
    match outcome {
        Ok(status) => status,
        Err(error) if console::is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            console.error(&error);
            ExitCode::from(FAILED)
        }
    }
}

fn block_on(threads: usize, command: impl Future<Output = Result<ExitCode>>) -> Result<ExitCode> {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build();
    let runtime = runtime.map_err(|error| Error::other(format!("cannot start {threads} threads: {error}")))?;
    let outcome = runtime.block_on(command);
    // A reader that a LIMIT or an error has cut off may still be at work, and nobody needs its rows.
    runtime.shutdown_background();
    outcome
}
