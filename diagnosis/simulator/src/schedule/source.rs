//! A plan as tables.

use arrow::array::RecordBatch;
use lagline_core::{BatchSource, Context, Result, Source, SourceFactory};
use lagline_diagnosis::table::{Row, table};
use serde::Deserialize;

use super::{Direction, Outcome, Pass, Plan, Schedule, StageLoad};

/// The part of its plan that a [`Schedule`] yields as a source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Table {
    /// A row for each [`Pass`].
    #[default]
    Timeline,
    /// A row for each [`StageLoad`].
    Stages,
    /// A row for each [`Outcome`] of the sweep, with `is_best`.
    Sweep,
    /// The row of the sweep that the timeline belongs to.
    Summary,
}

table! {
    struct PassRow {
        stage: i64,
        microbatch: i64,
        direction: &'static str,
        start: f64,
        finish: f64,
        bubble_before: f64,
    }
}

table! {
    struct StageRow {
        stage: i64,
        busy: f64,
        bubble: f64,
        most_in_flight: i64,
    }
}

table! {
    struct OutcomeRow {
        microbatches: i64,
        overhead: f64,
        duration_per_operation: f64,
        elapsed: f64,
        utilization: f64,
        compute_utilization: f64,
        bubble_share: f64,
        is_best: bool,
    }
}

impl SourceFactory for Schedule {
    const NAME: &'static str = "schedule";
    const ABOUT: &'static str = "The timeline, bubbles and utilization of a GPipe or 1F1B pipeline.";
    const OPTION_DOCS: &'static [(&'static str, &'static str)] = &[
        (
            "forward",
            "A list of each stage's time for one microbatch's forward pass, or one time for all stages; required.",
        ),
        ("backward", "The same for the backward pass; by default there is none."),
        ("stages", "The number of stages; by default as many as there are times."),
        ("microbatches", "The microbatches in a step; required, but with `total` by default the best number."),
        ("total", "Whether the times are a whole step's work, to be split among the microbatches; by default false."),
        ("overhead", "What each pass takes on top of its work, however small the microbatch; by default 0."),
        ("order", "`'gpipe'`, the default, runs all forward passes first, and `'1f1b'` alternates as soon as it can."),
        ("sweep", "Other numbers of microbatches to split the same work into; by default 1, 2, 4 and so on to 128."),
        ("table", "What to return: `'timeline'`, the default, `'stages'`, `'sweep'` or `'summary'`."),
    ];
    const IN_SQL: bool = true;

    fn build(self, context: &Context) -> Result<Box<dyn Source>> {
        let (batch, most) = (self.plan()?.batch(self.table)?, context.settings().batch_rows);
        let (schema, rows) = (batch.schema(), batch.num_rows());
        let batches = (0..rows).step_by(most).map(move |first| batch.slice(first, most.min(rows - first)));
        Ok(Box::new(BatchSource::new(schema, batches)))
    }
}

impl Plan {
    fn batch(&self, table: Table) -> Result<RecordBatch> {
        let outcome_row = |outcome| outcome_row(outcome, self.best_microbatches);
        match table {
            Table::Timeline => Row::batch(&Vec::from_iter(self.timeline.iter().map(pass_row))),
            Table::Stages => Row::batch(&Vec::from_iter(self.stages.iter().map(stage_row))),
            Table::Sweep => Row::batch(&Vec::from_iter(self.sweep.iter().map(outcome_row))),
            Table::Summary => Row::batch(&[outcome_row(&self.outcome)]),
        }
    }
}

fn pass_row(&Pass { stage, microbatch, direction, start, finish, bubble_before, .. }: &Pass) -> PassRow {
    let direction = match direction {
        Direction::Forward => "forward",
        Direction::Backward => "backward",
    };
    PassRow { stage: stage as i64, microbatch: microbatch as i64, direction, start, finish, bubble_before }
}

fn stage_row(&StageLoad { stage, busy, bubble, most_in_flight }: &StageLoad) -> StageRow {
    StageRow { stage: stage as i64, busy, bubble, most_in_flight: most_in_flight as i64 }
}

fn outcome_row(outcome: &Outcome, best_microbatches: usize) -> OutcomeRow {
    OutcomeRow {
        microbatches: outcome.microbatches as i64,
        overhead: outcome.overhead,
        duration_per_operation: outcome.duration_per_operation,
        elapsed: outcome.elapsed,
        utilization: outcome.utilization,
        compute_utilization: outcome.compute_utilization,
        bubble_share: outcome.bubble_share,
        is_best: outcome.microbatches == best_microbatches,
    }
}
