//! `lagline diagnose`

use std::path::PathBuf;
use std::process::ExitCode;

use super::app::App;
use super::destination::Destination;
use super::inputs::Inputs;
use super::page::PageFile;
use super::tuning::Tuning;
use crate::diagnosis::{self, PendingPage, PendingReport, Verdict};
use crate::{Error, Result};

/// Say which rank holds a job up, since when, why, and at what cost
#[derive(Debug, clap::Args)]
#[command(mut_arg("paths", |paths| paths.required(true)))]
#[command(after_help = "Examples:
  lagline diagnose traces/
  lagline diagnose slurm-1234.out --html report.html
  lagline diagnose runs/ --format json --fail-on-finding")]
pub(super) struct Diagnose {
    #[command(flatten)]
    inputs: Inputs,
    /// How to print the report
    #[arg(long, value_enum, default_value_t)]
    format: ReportFormat,
    #[command(flatten)]
    page: PageFile,
    /// Exit with status 1 if there is a finding
    #[arg(long)]
    fail_on_finding: bool,
    /// Where each rank ran: lines of `RANK HOST [DEVICE]`, or a launcher's `HOST [slots=N]`
    #[arg(long, value_name = "FILE")]
    hosts: Option<PathBuf>,
    /// The share of the time that a fault has to cost to be a finding; for a lasting one, of its own steps [default: 0.02]
    #[arg(long, value_name = "SHARE")]
    min_cost: Option<f64>,
    #[command(flatten)]
    tuning: Tuning,
}

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
pub(super) enum ReportFormat {
    #[default]
    Text,
    Json,
}

impl ReportFormat {
    pub(super) fn print(self, app: &App, report: &impl serde::Serialize, text: &diagnosis::StyledText) -> Result<()> {
        match self {
            Self::Text => app.console.print_report(text),
            Self::Json => app.console.print(serde_json::to_string_pretty(report).map_err(Error::other)? + "\n"),
        }
    }
}

enum Pending {
    Report(PendingReport),
    Page(PendingPage, Destination),
}

impl Diagnose {
    pub(super) async fn run(self, app: &App) -> Result<ExitCode> {
        let options = self.hosts.iter().fold(self.tuning.diagnose()?, diagnosis::Diagnose::hosts);
        let options = self.min_cost.into_iter().fold(options, diagnosis::Diagnose::min_cost);
        let mut pipeline = app.pipeline();
        let files = self.inputs.files();
        let follows = files.follow;
        let events = pipeline.source("inputs", files).map_err(Error::without_node)?;
        let page_file = self.page.destination()?;
        let pending = match page_file {
            Some(file) => options.attach_page(&mut pipeline, events).map(|page| Pending::Page(page, file)),
            None => options.attach(&mut pipeline, events).map(Pending::Report),
        };
        let pending = pending.map_err(Error::without_node)?;
        if follows {
            app.console.note("following: press Ctrl-C to stop and get the report");
        } else {
            app.console.working();
        }
        if app.drain(pipeline).await.map_err(Error::without_node)?.was_interrupted && !follows {
            app.console.warn("interrupted: the report covers only what had been read");
        }
        let (report, page) = match pending {
            Pending::Report(report) => (report.take(), None),
            Pending::Page(page, file) => {
                let page = page.take();
                (page.report().clone(), Some((page, file)))
            }
        };
        if report.jobs.is_empty() {
            return Err(Error::other("the input holds no timing events"));
        }
        if let Some(error) = report.jobs[0].error.as_ref().filter(|_| report.jobs.iter().all(|job| job.error.is_some()))
        {
            return Err(Error::other(error.clone()));
        }
        // First, since the reader of standard output may leave early.
        page.map_or(Ok(()), |(page, file)| file.save_text(&page.to_html()))?;
        self.format.print(app, &report, &report.styled())?;
        Ok(ExitCode::from(u8::from(self.fail_on_finding && report.verdict == Verdict::Problem)))
    }
}
