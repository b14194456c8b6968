//! `lagline compare`

use std::path::{Path, PathBuf};

use super::app::App;
use super::diagnose::ReportFormat;
use super::inputs::Inputs;
use super::page::PageFile;
use crate::diagnosis::compare::{self, Profile};
use crate::{Error, Result};

const PATHS_HELP: &str = "Each a file, a folder, a quoted glob, a store, or - for standard input";

/// Say what got slower or faster between two recordings, and what appeared or vanished
#[derive(Debug, clap::Args)]
#[command(mut_arg("paths", |paths| {
    paths.required(true).num_args(1..).value_names(["BEFORE AFTER"]).help(PATHS_HELP)
}))]
#[command(mut_arg("follow", |follow| follow.hide(true)))]
#[command(override_usage = "lagline compare [OPTIONS] <BEFORE> <AFTER>")]
#[command(after_help = "Examples:
  lagline compare before/ after/
  lagline compare 'monday/*.json' 'friday/*.json' --html changes.html")]
pub(super) struct Compare {
    #[command(flatten)]
    inputs: Inputs,
    /// How to print the comparison
    #[arg(long, value_enum, default_value_t)]
    format: ReportFormat,
    #[command(flatten)]
    page: PageFile,
    /// Which of BEFORE's jobs to compare [default: the one with the most steps]
    #[arg(long, value_name = "NAME")]
    before_job: Option<String>,
    /// Which of AFTER's jobs to compare [default: the one with the most steps]
    #[arg(long, value_name = "NAME")]
    after_job: Option<String>,
}

impl Compare {
    pub(super) async fn run(mut self, app: &App) -> Result<()> {
        let [before, after] = <[PathBuf; 2]>::try_from(std::mem::take(&mut self.inputs.paths)).map_err(|paths| {
            let count = paths.len();
            Error::config(format!(
                "compare takes two paths, BEFORE and AFTER, not {count}; for several files give a folder or a quoted glob"
            ))
        })?;
        if before == after && before == Path::new("-") {
            return Err(Error::config("only one of BEFORE and AFTER can be standard input"));
        }
        if self.inputs.files().follow {
            return Err(Error::config("compare reads each side to its end, so it cannot --follow"));
        }
        let page_file = self.page.destination()?;
        let before = self.read(app, before).await?;
        let after = self.read(app, after).await?;
        let options = self.before_job.iter().fold(compare::Compare::default(), compare::Compare::before_job);
        let options = self.after_job.iter().fold(options, compare::Compare::after_job);
        let comparison = options.profiles(&before, &after)?;
        page_file.map_or(Ok(()), |file| file.save_text(&comparison.to_html()))?;
        self.format.print(app, &comparison, &comparison.styled())
    }

    /// Each side has a pipeline of its own, so that their jobs are never joined.
    async fn read(&mut self, app: &App, path: PathBuf) -> Result<Profile> {
        self.inputs.paths = vec![path.clone()];
        let mut pipeline = app.pipeline();
        let events = pipeline.source("inputs", self.inputs.files()).map_err(Error::without_node)?;
        let profile = Profile::attach(&mut pipeline, events).map_err(Error::without_node)?;
        let _shown = app.console.show_progress();
        if app.drain(pipeline).await.map_err(Error::without_node)?.was_interrupted {
            app.console.warn(format_args!("interrupted: only a part of {} is compared", path.display()));
        }
        let profile = profile.take();
        if profile.is_empty() { Err(Error::input(path, profile.why_empty())) } else { Ok(profile) }
    }
}
