//! The options of the `diagnose` operator, and its plan.

use std::path::PathBuf;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use lagline_core::{Error, OperatorFactory, OperatorPlan, Result};
use serde::Deserialize;

use crate::activity::Activity;
use crate::detect::Detectors;
use crate::diagnosing::{Diagnosing, Judge};
use crate::hosts::Hosts;
use crate::observer::Observers;
use crate::tables::Table;
use crate::thresholds::Thresholds;
use crate::vocabulary::Vocabulary;

pub(crate) const DEFAULT_MIN_COST: f64 = 0.02;
const DEFAULT_STRETCH_ROWS: usize = 500_000;

pub(crate) fn check_min_cost(share: f64) -> Result<()> {
    let refusal = || Error::config(format!("option `min_cost` is a share from 0 to 1, not {share}"));
    (0.0..=1.0).contains(&share).then_some(()).ok_or_else(refusal)
}

/// What to diagnose with. `Diagnose`, which users build, holds one and documents the options.
#[derive(Clone, Debug, Deserialize)]
#[serde(default)]
pub struct Analysis {
    /// The share of the time that a finding has to cost.
    pub min_cost: f64,
    /// The numbers that decide a finding or a verdict.
    pub thresholds: Arc<Thresholds>,
    /// The table of names.
    pub vocabulary: Vocabulary,
    /// A file that says where each rank ran.
    pub hosts: Option<PathBuf>,
    /// About how many rows of `activity` make a chunk.
    pub stretch_rows: Option<usize>,
    /// What to emit.
    pub table: Table,
    /// The users' detectors.
    #[serde(skip)]
    pub detectors: Detectors,
    /// Who sees each job while its report is made.
    #[serde(skip)]
    pub observer: Option<Observers>,
}

impl Default for Analysis {
    fn default() -> Self {
        Self {
            min_cost: DEFAULT_MIN_COST,
            thresholds: Arc::default(),
            vocabulary: Vocabulary::default(),
            hosts: None,
            stretch_rows: None,
            table: Table::default(),
            detectors: Detectors::default(),
            observer: None,
        }
    }
}

impl Analysis {
    /// The operator that makes its input from events.
    pub fn activity(&self) -> Activity {
        let activity = Activity::default().thresholds(self.thresholds.clone()).vocabulary(self.vocabulary.clone());
        activity.whole_ranks(true).holding(self.stretch_rows)
    }

    /// Checks the options against the input, which is events or `activity`.
    pub fn plan(self, input: &SchemaRef) -> Result<OperatorPlan> {
        check_min_cost(self.min_cost)?;
        self.thresholds.check()?;
        let hosts = Arc::new(self.hosts.as_deref().map(Hosts::from_file).transpose()?.unwrap_or_default());
        if self.stretch_rows == Some(0) {
            return Err(Error::config("option `stretch_rows` has to be above 0"));
        }
        let activity = input.column_with_name("part").is_none().then(|| self.activity().plan(input)).transpose()?;
        let Self { min_cost, thresholds, vocabulary, detectors, table, stretch_rows, observer, .. } = self;
        let stretch_rows = stretch_rows.unwrap_or(DEFAULT_STRETCH_ROWS);
        let judge = Judge { table, min_cost, thresholds, vocabulary, detectors, stretch_rows, hosts, observer };
        // One instance takes the jobs in order, so that the rows come in one order on any number of threads.
        let plan = |activity: Option<OperatorPlan>| {
            let judge = judge.clone();
            let instance = move || Diagnosing::new(activity.as_ref().map(OperatorPlan::instance), judge.clone());
            OperatorPlan::new(table.schema(), instance)
        };
        let Some(activity) = activity else { return Ok(plan(None)) };
        let whole = activity.input_columns().into_iter().fold(plan(Some(activity.clone())), OperatorPlan::reads);
        Ok(whole.in_stages(Activity::NAME, activity, plan(None)))
    }
}
