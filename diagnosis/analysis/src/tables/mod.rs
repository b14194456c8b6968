//! The steps of the diagnosis as tables.

mod report_rows;
mod rows;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use lagline_core::{Error, Result};
use serde::Deserialize;

use self::report_rows::ReportList;
pub use self::report_rows::ReportRows;
use self::rows::{CollectiveRow, ProfileRow, RankRow, ReportRow, SignalRow, batches, collectives, profiles};
use crate::assessment::assess;
use crate::chunks::{Chunk, Totals};
use crate::describe;
use crate::detect::Detectors;
use crate::ending::JobEnd;
use crate::hang::{self, CommState, WaitRow};
use crate::job::Job;
use crate::model::JobModel;
use crate::observer::Observer;
use crate::report::Report;
use crate::table::{Row, Text, table};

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
}

/// Makes one job's rows of a table, a chunk at a time.
pub(crate) struct JobRows {
    table: Table,
    min_cost: f64,
    detectors: Detectors,
    observer: Option<Box<dyn Observer>>,
    /// What the chunks so far add up to.
    totals: Totals,
    steps_of_rank: foldhash::HashMap<Option<i64>, i64>,
    matches: i64,
    pub(crate) end: JobEnd,
}

impl JobRows {
    pub(crate) fn new(table: Table, min_cost: f64, detectors: Detectors, observer: Option<Box<dyn Observer>>) -> Self {
        let (totals, steps_of_rank, matches, end) = Default::default();
        Self { table, min_cost, detectors, observer, totals, steps_of_rank, matches, end }
    }

    /// The rows of one chunk. Those about the whole job come with the last.
    pub(crate) fn of_chunk(&mut self, job: &Job, chunk: &Chunk, state: &CommState) -> Result<Vec<RecordBatch>> {
        let is_own = |step: &i64| chunk.own.contains(step);
        match self.table {
            Table::Ranks => {
                let name = Text::from(job.id.name.as_str());
                let rows = Vec::from_iter(job.ranks.iter().map(|rank| {
                    let steps = self.steps_of_rank.entry(rank.number).or_default();
                    *steps += rank.steps[chunk.places(job)].iter().flatten().count() as i64;
                    RankRow::new(job, &name, rank, *steps)
                }));
                batches(rows.into_iter().filter(|_| chunk.is_last))
            }
            Table::Collectives => {
                let first_id = self.matches;
                self.matches += job.matches.len() as i64;
                let rows = collectives(job).filter(|row| is_own(&row.step));
                batches(rows.map(|row| CollectiveRow { match_id: row.match_id.map(|id| first_id + id), ..row }))
            }
            Table::StepProfiles => batches(profiles(job).filter(|row| is_own(&row.step))),
            Table::Signals => {
                batches(assess(job, &self.detectors, self.min_cost)?.candidates.into_iter().filter_map(|costed| {
                    let mut row = SignalRow::new(job, costed);
                    row.steps.retain(is_own);
                    Some(row).filter(|row| !row.steps.is_empty())
                }))
            }
            Table::Waits if chunk.is_last => batches(hang::rows(job, state).into_iter()),
            Table::Waits => Ok(Vec::new()),
            _ => match self.report(job, chunk)? {
                Some(report) => self.of_report(self.end.amend(hang::amend(report, job, state), job), job),
                None => Ok(Vec::new()),
            },
        }
    }

    /// `None` before the last chunk.
    fn report(&mut self, job: &Job, chunk: &Chunk) -> Result<Option<Report>> {
        let own = chunk.places(job);
        if !chunk.is_whole_job() && !own.is_empty() {
            let mut assessment = assess(job, &self.detectors, self.min_cost)?;
            self.totals.add(job, chunk, &mut assessment);
            if let Some(observer) = &mut self.observer {
                observer.observe(JobModel(job), own, &describe::report(job, &assessment).findings)?;
            }
        }
        if !chunk.is_last {
            return Ok(None);
        }
        if let Some(of_chunks) = std::mem::take(&mut self.totals).report(self.min_cost, job.thresholds) {
            return Ok(Some(of_chunks));
        }
        let report = describe::report(job, &assess(job, &self.detectors, self.min_cost)?);
        if let Some(observer) = &mut self.observer {
            observer.observe(JobModel(job), 0..job.steps.len(), &report.findings)?;
        }
        Ok(Some(report))
    }

    fn of_report(&self, report: Report, job: &Job) -> Result<Vec<RecordBatch>> {
        let (name, json) = (job.id.name.clone(), || serde_json::to_string(&report).map_err(Error::other));
        match self.table {
            Table::Findings => ReportList::Findings.batches(report),
            Table::Suspects => ReportList::Suspects.batches(report),
            Table::Notes => ReportList::Notes.batches(report),
            Table::Jobs => ReportList::Jobs.batches(report),
            Table::Pages => {
                let charts = self.observer.as_ref().map(|observer| observer.charts(&report)).unwrap_or_default();
                batches([PageRow { job: name, report: json()?, charts }].into_iter())
            }
            _ => batches([ReportRow { job: name, job_run: job.id.run, report: json()? }].into_iter()),
        }
    }
}

table! {
    struct PageRow {
        job: String,
        report: String,
        charts: String,
    }
}
