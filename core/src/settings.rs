use std::fmt;
use std::num::NonZero;
use std::sync::Arc;
use std::time::Duration;

use crate::{Extensions, Notice};

type WarningHandler = Arc<dyn Fn(&Notice) + Send + Sync>;
type ProgressHandler = Arc<dyn Fn(u64, u64) + Send + Sync>;

/// What a pipeline may use of the machine, and where its warnings go.
///
/// ```
/// let mut settings = lagline_core::Settings::default().on_warning(|notice| eprintln!("{notice}"));
/// settings.threads = 4;
/// settings.memory_limit = Some(1 << 30);
/// let pipeline = lagline_core::Pipeline::with_settings(settings);
/// ```
#[derive(Clone)]
#[non_exhaustive]
pub struct Settings {
    /// Partitions of a keyed operator, and threads of a reader. By default, the tokio runtime's workers.
    pub threads: usize,
    /// The most rows in one batch from a source.
    pub batch_rows: usize,
    /// The most bytes waiting in front of one node.
    pub queue_bytes: usize,
    /// The most bytes of recent output that each node keeps for queries. With 0 it keeps
    /// none, and sources read only the columns that their operators need.
    pub snapshot_bytes: usize,
    /// The most bytes that all operators together may hold. Past it, the graph stops with an error.
    pub memory_limit: Option<usize>,
    /// How often the sinks after a live source commit.
    pub commit_interval: Duration,
    /// The plugins for sources and operators that are added from Rust. Take them from a registry.
    pub extensions: Extensions,
    pub(crate) warning_handler: Option<WarningHandler>,
    pub(crate) progress_handler: Option<ProgressHandler>,
}

impl Default for Settings {
    fn default() -> Self {
        let threads = match tokio::runtime::Handle::try_current() {
            Ok(runtime) => runtime.metrics().num_workers(),
            Err(_) => std::thread::available_parallelism().map_or(1, NonZero::get),
        };
        Self {
            threads,
            batch_rows: 8192,
            queue_bytes: 8 << 20,
            snapshot_bytes: 8 << 20,
            memory_limit: None,
            commit_interval: Duration::from_secs(1),
            extensions: Extensions::default(),
            warning_handler: None,
            progress_handler: None,
        }
    }
}

impl Settings {
    /// Calls `handler` the first time that a node repairs or loses something, for each reason and file.
    #[must_use]
    pub fn on_warning(mut self, handler: impl Fn(&Notice) + Send + Sync + 'static) -> Self {
        self.warning_handler = Some(Arc::new(handler));
        self
    }

    /// Calls `handler` with the bytes that a source has read and the bytes it has in all.
    #[must_use]
    pub fn on_progress(mut self, handler: impl Fn(u64, u64) + Send + Sync + 'static) -> Self {
        self.progress_handler = Some(Arc::new(handler));
        self
    }

    /// Raises the values that cannot work, and fits the buffers under the memory limit.
    pub(crate) fn normalized(mut self) -> Self {
        let buffer_limit = self.memory_limit.map_or(usize::MAX, |limit| limit / 8);
        self.threads = self.threads.max(1);
        self.batch_rows = self.batch_rows.max(1);
        self.queue_bytes = self.queue_bytes.min(buffer_limit).clamp(1, 1 << 30);
        self.snapshot_bytes = self.snapshot_bytes.min(buffer_limit);
        self.commit_interval = self.commit_interval.max(Duration::from_millis(1));
        self
    }
}

impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings")
            .field("threads", &self.threads)
            .field("batch_rows", &self.batch_rows)
            .field("memory_limit", &self.memory_limit)
            .finish_non_exhaustive()
    }
}
