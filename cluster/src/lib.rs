//! Runs lagline's SQL on many machines, on Apache DataFusion Ballista. `docs/store.md` is the manual.
//!
//! The client plans a query against one commit of a store. The plan names the files that each task reads, so a task
//! that is run again gives the same rows. The scheduler cuts the plan into stages, and the executors run them.

mod access;
mod address;
mod client;
mod codec;
mod executor;
mod failure;
mod plan;
mod scheduler;
mod server;
mod step;
mod task;

use std::process::ExitCode;

use clap::Parser;
use lagline::{Error, Registry, Result};

/// Plans are encoded and decoded by recursion, with large frames.
const STACK_BYTES: usize = 32 << 20;
/// A plan lists the store's files, at a few hundred bytes each.
const MESSAGE_BYTES: u32 = 1 << 30;

/// Runs lagline's SQL on many machines, over a store that all of them see.
#[derive(Debug, Parser)]
#[command(name = "lagline-cluster", version)]
enum Command {
    Scheduler(scheduler::Scheduler),
    Executor(executor::Executor),
    Sql(client::Sql),
}

/// Runs the `lagline-cluster` command on the process's arguments, with the parts in `registry`.
///
/// This is the whole `main` of a plugin's own binary, which the executors and the client then have to be. So does the
/// scheduler, if the plugin adds scalar or aggregate functions.
/// It starts a tokio runtime, so call it outside of one.
///
/// ```no_run
/// fn main() -> std::process::ExitCode {
///     lagline_cluster::run(lagline::registry())
/// }
/// ```
pub fn run(registry: Registry) -> ExitCode {
    let command = Command::parse();
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || block_on(command, registry));
    let stopped = |_| Err(Error::other("stopped by a panic"));
    lagline::cli::cluster::exit_status(thread.map_err(no_threads).and_then(|it| it.join().unwrap_or_else(stopped)))
}

fn block_on(command: Command, registry: Registry) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_multi_thread().thread_stack_size(STACK_BYTES).enable_all().build();
    let runtime = runtime.map_err(no_threads)?;
    let outcome = match command {
        Command::Scheduler(command) => runtime.block_on(command.run(registry)),
        Command::Executor(command) => runtime.block_on(command.run(registry)),
        Command::Sql(command) => runtime.block_on(command.run(registry)),
    };
    runtime.shutdown_background();
    outcome
}

fn no_threads(cause: std::io::Error) -> Error {
    Error::other(format!("cannot start a thread: {cause}"))
}
