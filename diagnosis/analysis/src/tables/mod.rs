//! The steps of the diagnosis as tables.

mod report_rows;
mod rows;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use lagline_core::{Error, Result};
use serde::Deserialize;

use self::report_rows::ReportList;
pub use self::report_rows::ReportRows;
use self::rows::{
    CollectiveRow, ProfileRow, RankRow, ReportRow, SignalRow, batches, collectives, profiles, ranks, signals,
};
use crate::assessment::assess;
use crate::describe;
use crate::detect::Detectors;
use crate::hang::{self, CommState, WaitRow};
use crate::job::Job;
use crate::model::JobModel;
use crate::observer::{Observer, Observers};
use crate::report::Report;
use crate::stretches::{Stretch, Totals};
use crate::table::{Row, table};

/// Which step of the diagnosis to emit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "each is the table of its name")]
pub enum Table {
    Ranks,
    Collectives,
    StepProfiles,
    Signals,
    Waits,
    #[default]
    Findings,
    Suspects,
    Notes,
    Jobs,
    Reports,
    /// Each report with the figures for its page. Their form is not promised, so it is no table of its own.
    Pages,
}

impl Table {
    pub(crate) fn schema(self) -> SchemaRef {
        match self {
            Self::Ranks => RankRow::schema(),
            Self::Collectives => CollectiveRow::schema(),
            Self::StepProfiles => ProfileRow::schema(),
            Self::Signals => SignalRow::schema(),
            Self::Waits => WaitRow::schema(),
            Self::Findings => ReportList::Findings.schema(),
            Self::Suspects => ReportList::Suspects.schema(),
            Self::Notes => ReportList::Notes.schema(),
            Self::Jobs => ReportList::Jobs.schema(),
            Self::Reports => ReportRow::schema(),
            Self::Pages => PageRow::schema(),
        }
    }

    pub(crate) fn batches(
        self,
        job: &Job,
        gathered: &mut Gathered,
        scene: &CommState,
        detectors: &Detectors,
        least_cost: f64,
    ) -> Result<Vec<RecordBatch>> {
        match self {
            Self::Ranks => batches(ranks(job)),
            Self::Collectives => batches(collectives(job)),
            Self::StepProfiles => batches(profiles(job)),
            Self::Signals => batches(signals(job, detectors, least_cost)?),
            Self::Waits => batches(hang::rows(job, scene).into_iter()),
            _ => {
                let report = describe::report(job, &assess(job, detectors, least_cost)?);
                if let Some(observer) = &mut gathered.observer {
                    observer.observe(JobModel(job), 0..job.steps.len(), &report.findings)?;
                }
                self.of_report(hang::amend(report, job, scene), job, gathered)
            }
        }
    }

    /// The same for one stretch of a long job. Rows about the whole job come with the last.
    pub(crate) fn batches_of_stretch(
        self,
        (job, stretch): (&Job, &Stretch),
        gathered: &mut Gathered,
        scene: &CommState,
        detectors: &Detectors,
        least_cost: f64,
    ) -> Result<Vec<RecordBatch>> {
        let is_own = |step: &i64| stretch.own.contains(step);
        match self {
            Self::Ranks => {
                let counts = job.ranks.iter().map(|rank| rank.steps[stretch.places(job)].iter().flatten().count());
                let rows = Vec::from_iter(std::iter::zip(ranks(job), counts).map(|(row, count)| {
                    let steps = gathered.steps_of_rank.entry(row.rank).or_default();
                    *steps += count as i64;
                    RankRow { steps: *steps, ..row }
                }));
                batches(rows.into_iter().filter(|_| stretch.is_last))
            }
            Self::Collectives => {
                let first_id = gathered.matches;
                gathered.matches += job.matches.len() as i64;
                let rows = collectives(job).filter(|row| is_own(&row.step));
                batches(rows.map(|row| CollectiveRow { match_id: row.match_id.map(|id| first_id + id), ..row }))
            }
            Self::StepProfiles => batches(profiles(job).filter(|row| is_own(&row.step))),
            Self::Signals => batches(signals(job, detectors, least_cost)?.filter_map(|mut row| {
                row.steps.retain(is_own);
                Some(row).filter(|row| !row.steps.is_empty())
            })),
            Self::Waits if stretch.is_last => self.batches(job, gathered, scene, detectors, least_cost),
            Self::Waits => Ok(Vec::new()),
            _ => {
                let found = gathered.totals.add(job, stretch, detectors, least_cost)?;
                if let Some((found, observer)) = found.zip(gathered.observer.as_mut()) {
                    observer.observe(JobModel(job), stretch.places(job), &describe::report(job, &found).findings)?;
                }
                match stretch.is_last.then(|| std::mem::take(&mut gathered.totals).report(least_cost, job.thresholds)) {
                    None => Ok(Vec::new()),
                    Some(None) => self.batches(job, gathered, scene, detectors, least_cost),
                    Some(Some(report)) => self.of_report(hang::amend(report, job, scene), job, gathered),
                }
            }
        }
    }

    fn of_report(self, report: Report, job: &Job, gathered: &Gathered) -> Result<Vec<RecordBatch>> {
        match self {
            Self::Pages => {
                let charts = gathered.observer.as_ref().map(|observer| observer.charts(&report)).unwrap_or_default();
                let report = serde_json::to_string(&report).map_err(Error::other)?;
                batches([PageRow { job: job.id.name.clone(), report, charts }].into_iter())
            }
            Self::Findings => ReportList::Findings.batches(report),
            Self::Suspects => ReportList::Suspects.batches(report),
            Self::Notes => ReportList::Notes.batches(report),
            Self::Jobs => ReportList::Jobs.batches(report),
            _ => {
                let report = serde_json::to_string(&report).map_err(Error::other)?;
                batches([ReportRow { job: job.id.name.clone(), job_run: job.id.run, report }].into_iter())
            }
        }
    }
}

/// What the stretches of a long job have come to so far.
#[derive(Default)]
pub(crate) struct Gathered {
    totals: Totals,
    observer: Option<Box<dyn Observer>>,
    steps_of_rank: foldhash::HashMap<Option<i64>, i64>,
    matches: i64,
}

impl Gathered {
    pub(crate) fn new(observers: Option<&Observers>) -> Self {
        Self { observer: observers.map(|observers| observers.0()), ..Self::default() }
    }
}

table! {
    struct PageRow {
        job: String,
        report: String,
        charts: String,
    }
}
