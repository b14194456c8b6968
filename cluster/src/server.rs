//! What the scheduler and the executors have in common: signals, and Ballista's warnings.

use lagline::cli::cluster::note;
use lagline::{Error, Result};
use log::{Level, Log, Metadata, Record};
use tokio::signal::unix::{SignalKind, signal};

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
        let target = metadata.target();
        // That loop would warn of a lost scheduler twenty times a second.
        let is_of_polling = metadata.level() == Level::Warn && target.ends_with("::execution_loop");
        metadata.level() <= Level::Warn && target.starts_with("ballista") && !is_of_polling
    }

    fn log(&self, record: &Record<'_>) {
        if self.enabled(record.metadata()) {
            note(format_args!("warning: {}", record.args().to_string().trim_end()));
        }
    }

    fn flush(&self) {}
}
