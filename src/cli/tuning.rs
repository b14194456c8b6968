//! The options that tune the diagnosis, and `lagline thresholds`.

use std::process::ExitCode;

use super::app::App;
use crate::Result;
use crate::diagnosis::{self, Diagnose, Watch};

#[derive(Debug, clap::Args)]
#[group(id = "tuning")]
pub(super) struct Tuning {
    /// Change a threshold of the diagnosis; `lagline thresholds` lists them. May be repeated
    #[arg(long, value_name = "NAME=VALUE")]
    threshold: Vec<String>,
}

impl Tuning {
    pub(super) fn diagnose(&self) -> Result<Diagnose> {
        Ok(Diagnose::default().thresholds(self.thresholds()?))
    }

    pub(super) fn watch(&self) -> Result<Watch> {
        Ok(Watch::default().thresholds(self.thresholds()?))
    }

    fn thresholds(&self) -> Result<diagnosis::Thresholds> {
        let mut thresholds = diagnosis::Thresholds::default();
        self.threshold.iter().try_for_each(|setting| thresholds.set(setting))?;
        Ok(thresholds)
    }
}

/// List the thresholds of the diagnosis, with their meanings and defaults
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:
  lagline thresholds > defaults.toml")]
pub(super) struct Thresholds {}

impl Thresholds {
    pub(super) fn run(self, app: &App) -> Result<ExitCode> {
        app.console.print(diagnosis::Thresholds::default()).map(|()| ExitCode::SUCCESS)
    }
}
