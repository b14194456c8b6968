//! `lagline serve`

use std::path::PathBuf;
use std::pin::pin;

use lagline_diagnosis::text::counted;
use tokio::sync::broadcast::error::RecvError;

use super::app::App;
use super::console::Console;
use super::keep::KeepOption;
use super::remote::ServerOptions;
use super::served::QueryOptions;
use super::tuning::Tuning;
use crate::collector::access::Access;
use crate::collector::serve::{Listening, Server};
use crate::diagnosis::{Alert, Watch};
use crate::{Error, Result};

/// Collect from many nodes by Arrow Flight, print findings as JSON Lines, and answer SQL
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:
  lagline serve --store store/ --listen 0.0.0.0:7447 --token-file token")]
pub(super) struct Serve {
    /// The store's folder. It is created if it is missing or empty
    #[arg(long, value_name = "DIR")]
    store: PathBuf,
    /// Where to take rows and queries, as HOST:PORT; port 0 takes any that is free
    #[arg(long, value_name = "ADDRESS", default_value = Server::DEFAULT_ADDRESS)]
    listen: String,
    /// Where to answer Prometheus, as HOST:PORT [default: nowhere]
    #[arg(long, value_name = "ADDRESS")]
    metrics: Option<String>,
    /// The share of a job's time that a fault has to cost to be a finding [default: 0.02]
    #[arg(long, value_name = "SHARE")]
    min_cost: Option<f64>,
    #[command(flatten)]
    tuning: Tuning,
    /// Which raw events to store, of those that clients send unreduced
    #[arg(long, value_enum, default_value_t)]
    keep: KeepOption,
    #[command(flatten, next_help_heading = "Access")]
    access: ServerOptions,
    #[command(flatten, next_help_heading = "Queries")]
    queries: QueryOptions,
}

impl Serve {
    pub(super) async fn run(self, app: &App) -> Result<()> {
        app.console.clear_progress();
        let (access, stop) = (self.access.access()?, stop_signal(app)?);
        let server = Server::new(&self.store)
            .listen(self.listen)
            .access(access.clone())
            .watch(self.min_cost.into_iter().fold(self.tuning.watch()?, Watch::min_cost))
            .keep(self.keep.into())
            .settings(app.settings.clone())
            .queries(self.queries.queries(&self.store, app)?);
        let server = self.metrics.into_iter().fold(server, Server::metrics).bind().await?;
        tell_addresses(&server, &access, &app.console);

        // On a task of its own, it goes on while standard output is held up.
        let (mut alerts, mut serving) = (server.alerts().subscribe(), pin!(tokio::spawn(server.run(stop))));
        let mut is_read = true;
        loop {
            tokio::select! {
                biased;
                alert = alerts.recv(), if is_read => match alert {
                    Ok(alert) => is_read = print(&alert, &app.console),
                    Err(RecvError::Lagged(missed)) => app.console.warn(format_args!(
                        "standard output fell behind by {}, which the store has",
                        counted(missed, "alert")
                    )),
                    Err(RecvError::Closed) => is_read = false,
                },
                ended = &mut serving => return ended.map_err(Error::other)?,
            }
        }
    }
}

fn tell_addresses(server: &Listening, access: &Access, console: &Console) {
    let (flight, http) = if access.uses_tls() { ("grpc+tls", "https") } else { ("grpc", "http") };
    console.note(format_args!("listening on {flight}://{}", server.address()));
    server.metrics_address().inspect(|address| console.note(format_args!("metrics on {http}://{address}/metrics")));
    console.note(format_args!("the live report is at {http}://{}/", server.address()));
    let addresses = [server.address()].into_iter().chain(server.metrics_address());
    addresses.filter_map(|address| access.warning(address)).for_each(|warning| console.warn(warning));
}

/// Returns whether it could. The nodes still need the server when the reader of its findings has gone.
fn print(alert: &Alert, console: &Console) -> bool {
    let line = serde_json::to_string(alert).map_err(Error::other);
    let printed = line.and_then(|line| console.print(format_args!("{line}\n")));
    printed.inspect_err(|error| console.warn(format_args!("{error}; findings now go only to the store"))).is_ok()
}

/// Completes at Ctrl-C or SIGTERM.
fn stop_signal(app: &App) -> Result<impl Future<Output = ()> + use<>> {
    let (interrupt, termination, console) = (app.interrupt.next(), termination()?, app.console.clone());
    Ok(async move {
        tokio::select! {
            () = interrupt => {}
            () = termination => {}
        }
        console.note("stopping: committing what has been taken");
    })
}

#[cfg(unix)]
fn termination() -> Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut signal = signal(SignalKind::terminate()).map_err(Error::other)?;
    Ok(async move { signal.recv().await.unwrap_or_default() })
}

#[cfg(not(unix))]
fn termination() -> Result<impl Future<Output = ()>> {
    Ok(std::future::pending())
}
