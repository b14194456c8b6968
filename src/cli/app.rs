//! What every command works with.

use std::num::NonZero;
use std::time::Duration;

use super::console::Console;
use super::interrupt::Interrupt;
use super::program::Program;
use crate::sql::Session;
use crate::{Error, Monitor, Pipeline, Registry, Result, Settings};

/// The options that all commands take.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Resources")]
pub(super) struct Resources {
    /// Threads to work on [default: all cores]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=4096))]
    threads: Option<u16>,
    /// The most rows in one batch from a source [default: 8192]
    #[arg(long, global = true, value_name = "N")]
    batch_rows: Option<NonZero<usize>>,
    /// The most memory for the operators' state and for a query, such as 500MB or 2GiB
    #[arg(long, global = true, value_name = "SIZE", value_parser = parse_size)]
    memory_limit: Option<usize>,
}

pub(super) struct App {
    pub(super) program: Program,
    pub(super) registry: Registry,
    /// Warnings and progress go to the console. Nodes keep no snapshots.
    pub(super) settings: Settings,
    pub(super) console: Console,
    pub(super) interrupt: Interrupt,
}

/// A pipeline that has ended without an error.
pub(super) struct Ended {
    pub(super) monitor: Monitor,
    /// Whether Ctrl-C cut its input short.
    pub(super) was_interrupted: bool,
}

impl App {
    pub(super) fn new(program: Program, registry: Registry, resources: &Resources, console: Console) -> Self {
        let (warnings, progress) = (console.clone(), console.clone());
        let mut settings = Settings::default()
            .on_warning(move |notice| warnings.notice(notice))
            .on_progress(move |done, total| progress.progress(done, total));
        settings.threads = resources.threads.map_or(settings.threads, usize::from);
        settings.batch_rows = resources.batch_rows.map_or(settings.batch_rows, NonZero::get);
        settings.memory_limit = resources.memory_limit;
        settings.snapshot_bytes = 0;
        settings.extensions = registry.extensions().clone();
        Self { program, registry, settings, console, interrupt: Interrupt::default() }
    }

    pub(super) fn pipeline(&self) -> Pipeline {
        Pipeline::with_settings(self.settings.clone())
    }

    pub(super) fn session(&self) -> Result<Session> {
        Session::new(self.registry.clone(), self.settings.clone())
    }

    /// Does work on a store that can be dropped at any moment, as Ctrl-C does.
    pub(super) async fn until_interrupt<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.console.working();
        let outcome = tokio::select! {
            outcome = work => outcome.map_err(Error::without_node),
            () = self.interrupt.next() => Err(Error::other("interrupted; run the same command again to do the rest")),
        };
        self.console.clear_progress();
        outcome
    }

    /// Runs a pipeline to its end. Ctrl-C ends its sources, and lets the rows already read pass through.
    pub(super) async fn drain(&self, pipeline: Pipeline) -> Result<Ended> {
        let interrupt = self.interrupt.next();
        let running = pipeline.start()?;
        let stopper = running.stopper();
        let mut ending = std::pin::pin!(running.wait());
        let (ended, was_interrupted) = tokio::select! {
            ended = &mut ending => (ended, false),
            () = interrupt => {
                self.console.note("stopping: finishing what has been read; press Ctrl-C again to abort");
                stopper.stop();
                (ending.await, true)
            }
        };
        self.console.clear_progress();
        Ok(Ended { monitor: ended?, was_interrupted })
    }
}

pub(super) fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let time = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.filter(|time| !time.is_zero()).ok_or("write a number of seconds above 0")
}

/// Reads a size such as `500MB`.
pub fn parse_size(text: &str) -> Result<usize, String> {
    let (number, unit) = text.split_at(text.find(|c: char| c.is_ascii_alphabetic()).unwrap_or(text.len()));
    let bytes_per_unit: Option<u64> = match unit.to_ascii_lowercase().as_str() {
        "" | "b" => Some(1),
        "k" | "kb" => Some(1_000),
        "m" | "mb" => Some(1_000_000),
        "g" | "gb" => Some(1_000_000_000),
        "t" | "tb" => Some(1_000_000_000_000),
        "kib" => Some(1 << 10),
        "mib" => Some(1 << 20),
        "gib" => Some(1 << 30),
        "tib" => Some(1 << 40),
        _ => None,
    };
    let bytes = number.trim().parse::<f64>().ok().zip(bytes_per_unit).map(|(count, unit)| count * unit as f64);
    bytes.filter(|bytes| *bytes >= 1.0).map(|bytes| bytes as usize).ok_or("write a size such as 500MB or 2GiB".into())
}

#[cfg(test)]
mod tests {
    use super::parse_size;

    #[test]
    fn sizes_have_decimal_and_binary_units() {
        assert_eq!(["4096", "1.5 MB", "2gib"].map(parse_size), [Ok(4096), Ok(1_500_000), Ok(2 << 30)]);
        assert!(["", "0", "-1MB", "MB", "5 parsecs"].iter().all(|text| parse_size(text).is_err()));
    }
}
