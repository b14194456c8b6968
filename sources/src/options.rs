//! The options of the `files` source. Each format is given them.

use std::path::PathBuf;

use lagline_core::{Error, Extensions, Result, options};
use lagline_store::read::JobChoice;
use serde::{Deserialize, Serialize};

/// Timing events from files, folders, globs or standard input (`-`), plain or compressed with gzip or zstd.
///
/// ```no_run
/// use lagline_core::Pipeline;
/// use lagline_sources::Files;
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> lagline_core::Result<()> {
/// let mut pipeline = Pipeline::new();
/// let traces = pipeline.source("traces", Files::new(["traces/"]).step_marker("train_step"))?;
/// let events = pipeline.collect(traces).await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Files {
    /// What to read. Folders are searched to any depth, and so are prefixes such as `s3://bucket/traces`.
    #[serde(deserialize_with = "options::one_or_many")]
    pub paths: Vec<PathBuf>,
    /// Puts all events in one job of this name.
    #[serde(default)]
    pub job: Option<String>,
    /// Takes the job of this name, or with `NAME#N` one run of it, and leaves the others out.
    #[serde(default)]
    pub only_job: Option<String>,
    /// The name of the host span that marks a step, in place of `ProfilerStep#N`.
    #[serde(default)]
    pub step_marker: Option<String>,
    /// More texts that mark a kernel as communication if its name holds one, in any letter case.
    #[serde(default, deserialize_with = "options::one_or_many")]
    pub comm_kernels: Vec<String>,
    /// Regular expressions for the lines of your own log, with named groups such as `step`, `duration` and `rank`.
    #[serde(default, deserialize_with = "options::one_or_many")]
    pub pattern: Vec<String>,
    /// The unit of a table's times that have none, and of a pattern's `duration` group: `ns`, `us`, `ms`, `s` or `min`.
    #[serde(default)]
    pub unit: Option<String>,
    /// Goes on reading as the files grow, and as new ones come, until the pipeline is stopped.
    #[serde(default)]
    pub follow: bool,
    /// The registered formats and grammars.
    #[serde(skip)]
    pub(crate) extensions: Extensions,
}

impl Files {
    /// Reads these paths.
    pub fn new(paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        Self { paths: paths.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// Sets [`job`](Self#structfield.job).
    #[must_use]
    pub fn job(mut self, name: impl Into<String>) -> Self {
        self.job = Some(name.into());
        self
    }

    /// Sets [`only_job`](Self#structfield.only_job).
    #[must_use]
    pub fn only_job(mut self, name: impl Into<String>) -> Self {
        self.only_job = Some(name.into());
        self
    }

    /// Sets [`step_marker`](Self#structfield.step_marker).
    #[must_use]
    pub fn step_marker(mut self, name: impl Into<String>) -> Self {
        self.step_marker = Some(name.into());
        self
    }

    /// Sets [`comm_kernels`](Self#structfield.comm_kernels).
    #[must_use]
    pub fn comm_kernels(mut self, texts: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.comm_kernels = texts.into_iter().map(Into::into).collect();
        self
    }

    /// Adds a [`pattern`](Self#structfield.pattern).
    ///
    /// ```
    /// # use lagline_sources::Files;
    /// let files = Files::new(["train.log"]).pattern(r"batch (?<step>\d+) in (?<duration>[\d.]+)").unit("ms");
    /// ```
    #[must_use]
    pub fn pattern(mut self, pattern: impl Into<String>) -> Self {
        self.pattern.push(pattern.into());
        self
    }

    /// Sets [`unit`](Self#structfield.unit).
    #[must_use]
    pub fn unit(mut self, unit: impl Into<String>) -> Self {
        self.unit = Some(unit.into());
        self
    }

    /// Sets [`follow`](Self#structfield.follow).
    #[must_use]
    pub fn follow(mut self, follow: bool) -> Self {
        self.follow = follow;
        self
    }

    pub(crate) fn choice(&self) -> JobChoice {
        JobChoice { job: self.job.clone(), only_job: self.only_job.clone() }
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.job.is_some() && self.only_job.is_some() {
            return Err(Error::config(
                "option `job` makes one job of all inputs, so `only_job` has none to choose from",
            ));
        }
        let has_empty = [
            ("paths", self.paths.is_empty() || self.paths.iter().any(|path| path.as_os_str().is_empty())),
            ("job", self.job.as_deref() == Some("")),
            ("only_job", self.only_job.as_deref() == Some("")),
            ("step_marker", self.step_marker.as_deref() == Some("")),
            ("comm_kernels", self.comm_kernels.iter().any(String::is_empty)),
        ];
        match has_empty.iter().find(|(_, is_empty)| *is_empty) {
            Some((option, _)) => Err(Error::config(format!("option `{option}` cannot be empty"))),
            None => Ok(()),
        }
    }
}
