//! What the scheduler and the executors have in common: ports, signals and Ballista's warnings.

use std::net::SocketAddr;

use lagline::cli::cluster::note;
use lagline::{Error, Result};
use log::{Level, Log, Metadata, Record};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

/// Binds a port, and tells which one it got.
pub(crate) async fn listen(address: SocketAddr) -> Result<(TcpListener, SocketAddr)> {
    let refused = |cause| Error::other(format!("cannot listen on {address}: {cause}"));
    let listener = TcpListener::bind(address).await.map_err(refused)?;
    let address = listener.local_addr().map_err(refused)?;
    if !address.ip().is_loopback() {
        note(format_args!("warning: there is no authentication: anyone who reaches {address} can use the cluster"));
    }
    Ok((listener, address))
}

/// Completes at the first Ctrl-C or SIGTERM after this call.
pub(crate) fn stop_signal() -> Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt()).map_err(Error::other)?;
    let mut terminate = signal(SignalKind::terminate()).map_err(Error::other)?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

/// Sends Ballista's warnings, such as that of a lost executor, to standard error, unless the program has its own log.
pub(crate) fn show_warnings() {
    if log::set_logger(&Warnings).is_ok() {
        log::set_max_level(Level::Warn.to_level_filter());
    }
}

struct Warnings;

impl Log for Warnings {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.level() <= Level::Warn && metadata.target().starts_with("ballista")
    }

    fn log(&self, record: &Record<'_>) {
        if self.enabled(record.metadata()) {
            note(format_args!("warning: {}", record.args().to_string().trim_end()));
        }
    }

    fn flush(&self) {}
}
