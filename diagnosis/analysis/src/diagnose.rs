//! The options of the `diagnose` operator.

use std::path::PathBuf;
use std::sync::Arc;

use lagline_core::{Error, Result};
use serde::Deserialize;

use crate::activity::Activity;
use crate::detect::Detectors;
use crate::observer::Observers;
use crate::tables::{JobRows, Table};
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

    pub(crate) fn chunk_rows(&self) -> usize {
        self.stretch_rows.unwrap_or(DEFAULT_STRETCH_ROWS)
    }

    /// What makes the rows of one job.
    pub(crate) fn rows(&self) -> JobRows {
        JobRows::new(self.table, self.min_cost, self.detectors.clone(), self.observer.as_ref().map(|make| make.0()))
    }
}
