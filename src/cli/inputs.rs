//! The arguments that say what to read.

use std::path::PathBuf;

use serde_json::json;

use super::app::App;
use crate::sources::Files;
use crate::sql::Session;
use crate::{Error, Result, SourceFactory};

/// PATH..., and how to read them. A command that cannot do without a path sets
/// `#[command(mut_arg("paths", |paths| paths.required(true)))]`.
#[derive(Debug, clap::Args)]
pub(super) struct Inputs {
    /// A file, a folder, a glob, a store, an address such as s3://bucket/prefix, or - for standard input
    #[arg(value_name = "PATH")]
    pub(super) paths: Vec<PathBuf>,
    /// Take all inputs as one job of this name
    #[arg(long, value_name = "NAME")]
    job: Option<String>,
    /// Read only the job of this name, or with NAME#N one run of it
    #[arg(long, value_name = "NAME", conflicts_with = "job")]
    only_job: Option<String>,
    /// The name of the host span that marks a step, in place of ProfilerStep#N
    #[arg(long, value_name = "NAME")]
    step_marker: Option<String>,
    /// Count kernels whose name holds this text as communication; may be repeated
    #[arg(long = "comm-kernel", value_name = "TEXT")]
    comm_kernels: Vec<String>,
    /// Read logs by this regular expression, with named groups such as step, duration and rank; may be repeated
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true)]
    pattern: Vec<String>,
    /// The unit of a table's times that have none, and of a pattern's duration group: ns, us, ms, s or min
    #[arg(long, value_name = "UNIT")]
    unit: Option<String>,
    /// Go on reading as the files grow, until Ctrl-C
    #[arg(long)]
    follow: bool,
}

impl Inputs {
    /// The source that reads them.
    pub(super) fn files(&self) -> Files {
        let mut files = Files::new(&self.paths).comm_kernels(&self.comm_kernels).follow(self.follow);
        files.job.clone_from(&self.job);
        files.only_job.clone_from(&self.only_job);
        files.step_marker.clone_from(&self.step_marker);
        files.pattern.clone_from(&self.pattern);
        files.unit.clone_from(&self.unit);
        files
    }
}

/// All that a query can read.
#[derive(Debug, clap::Args)]
pub(super) struct Tables {
    #[command(flatten)]
    inputs: Inputs,
    /// Load a CSV, JSON Lines or Parquet file, as it is, as a table; may be repeated
    #[arg(long = "table", value_name = "NAME=FILE", value_parser = parse_table)]
    files: Vec<(String, String)>,
}

impl Tables {
    pub(super) fn session(&self, app: &App) -> Result<Session> {
        let session = app.session()?;
        if !self.inputs.paths.is_empty() {
            session.add_events(Files::NAME, self.inputs.files())?;
        }
        for (name, path) in &self.files {
            let added = session.add_source(name, "table", json!({ "path": path }));
            added.map_err(|error| Error::config(format!("--table {name}: {error}")))?;
        }
        Ok(session)
    }
}

fn parse_table(text: &str) -> Result<(String, String), &'static str> {
    let parts = text.split_once('=').filter(|(name, path)| !name.is_empty() && !path.is_empty());
    parts.map(|(name, path)| (name.into(), path.into())).ok_or("write NAME=FILE, as in steps=steps.csv")
}
