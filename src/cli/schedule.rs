//! `lagline schedule`

use super::app::App;
use super::diagnose::ReportFormat;
use crate::Result;
use crate::diagnosis::schedule::{self, Order};

const EXAMPLES: &str = "\
Times are in any one unit, and the results are in that unit too.

Examples:
  A long third stage, forward only:
    lagline schedule --forward 1,1,2,1 --microbatches 4
  Four equal stages under 1F1B:
    lagline schedule --order 1f1b --stages 4 --forward 10 --backward 20 --microbatches 8
  The best number of microbatches for a step's work:
    lagline schedule --stages 4 --total --forward 32 --backward 32 --overhead 0.5";

/// Plan a pipeline: its timeline, its bubbles, and the best number of microbatches
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES, allow_negative_numbers = true)]
pub(super) struct Schedule {
    /// Each stage's time for one microbatch's forward pass, or one time for all stages
    #[arg(long, value_name = "TIME,...", value_delimiter = ',', required = true)]
    forward: Vec<f64>,
    /// Likewise for the backward pass [default: forward only]
    #[arg(long, value_name = "TIME,...", value_delimiter = ',')]
    backward: Vec<f64>,
    /// The number of stages [default: as many as there are times]
    #[arg(long, value_name = "N")]
    stages: Option<usize>,
    /// The microbatches in a step [default with --total: the best number]
    #[arg(long, value_name = "N", required_unless_present = "total")]
    microbatches: Option<usize>,
    /// Take the times as a whole step's work, to be split among the microbatches
    #[arg(long)]
    total: bool,
    /// What each pass takes on top of its work
    #[arg(long, value_name = "TIME", default_value_t)]
    overhead: f64,
    /// The order of the passes
    #[arg(long, value_name = "gpipe|1f1b", default_value = "gpipe")]
    order: Order,
    /// Other numbers of microbatches to split the same work into [default: 1,2,4,...,128]
    #[arg(long, value_name = "N,...", value_delimiter = ',')]
    sweep: Vec<usize>,
    /// How to print the plan
    #[arg(long, value_enum, default_value_t)]
    format: ReportFormat,
}

impl Schedule {
    pub(super) fn run(self, app: &App) -> Result<()> {
        let schedule = schedule::Schedule::new(self.forward).backward(self.backward).total(self.total);
        let schedule = schedule.overhead(self.overhead).order(self.order).sweep(self.sweep);
        let schedule = self.stages.into_iter().fold(schedule, schedule::Schedule::stages);
        let schedule = self.microbatches.into_iter().fold(schedule, schedule::Schedule::microbatches);
        let plan = schedule.plan()?;
        self.format.print(app, &plan, &plan.to_string().into())
    }
}
