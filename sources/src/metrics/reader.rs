//! From the rows of any container to events. The first rows are held back until they have decided the plan.

use std::collections::BTreeMap;

use lagline_core::events::Event;
use lagline_core::{Error, Result};

use super::plan::Plan;
use super::row::{Columns, Row, Writer};
use super::series::Series;
use super::source::Refusal;

/// So many cells decide the plan.
const SAMPLE_CELLS: usize = 200_000;
const MAX_SERIES: usize = 20_000;

/// Takes an event, with the name that the file gives its run, and how often that had restarted before.
pub(crate) type Put<'a> = &'a mut dyn FnMut((&str, usize), &Event<'_>) -> Result<()>;

#[derive(Default)]
pub(super) struct Reader {
    pub(super) columns: Columns,
    /// The seconds in the unit of the times that have none.
    unit: Option<f64>,
    /// That of the rows that have none.
    rank: Option<i64>,
    sample: Vec<Row>,
    cells: usize,
    pub(super) plan: Option<Plan>,
    series: BTreeMap<Writer, Series>,
}

impl Reader {
    pub(super) fn new(unit: Option<f64>, rank: Option<i64>) -> Self {
        Self { unit, rank, ..Self::default() }
    }

    pub(super) fn push(&mut self, row: &Row, put: Put<'_>) -> Result<()> {
        let Some(plan) = &self.plan else {
            self.sample.push(row.clone());
            self.cells += row.cells.len();
            return if self.cells < SAMPLE_CELLS { Ok(()) } else { self.start(put) };
        };
        if !self.series.contains_key(&row.writer) {
            if self.series.len() == MAX_SERIES {
                return Err(Error::other(Refusal::TooMany(MAX_SERIES, "pairs of run and rank")));
            }
            self.series.insert(row.writer.clone(), Series::default());
        }
        let put = &mut |run, event: Event<'_>| put_of(&row.writer, self.rank, run, event, put);
        self.series.get_mut(&row.writer).map_or(Ok(()), |series| series.push(row, plan, &self.columns, put))
    }

    /// How many rows wait for a plan.
    pub(super) fn waiting(&self) -> usize {
        self.sample.len()
    }

    /// The plan that the rows so far would give.
    pub(super) fn try_plan(&mut self) -> Result<Plan, Refusal> {
        self.columns.settle(&self.sample);
        Plan::new(&self.columns, &self.sample, self.unit)
    }

    /// Decides the plan with the rows so far, unless it is decided.
    pub(super) fn start(&mut self, put: Put<'_>) -> Result<()> {
        if self.plan.is_none() {
            self.plan = Some(self.try_plan().map_err(Error::other)?);
        }
        std::mem::take(&mut self.sample).iter().try_for_each(|row| self.push(row, put))
    }

    /// Gives the latest step of each series. At the end, it gives all that it holds back.
    pub(super) fn flush(&mut self, is_end: bool, put: Put<'_>) -> Result<()> {
        if is_end {
            self.start(put)?;
        }
        let Some(plan) = &self.plan else { return Ok(()) };
        self.series.iter_mut().try_for_each(|(writer, series)| {
            series.flush(is_end, plan, &mut |run, event| put_of(writer, self.rank, run, event, put))
        })
    }
}

fn put_of(writer: &Writer, rank: Option<i64>, run: usize, mut event: Event<'_>, put: Put<'_>) -> Result<()> {
    event.rank = writer.rank.or(rank);
    put((&writer.run, run), &event)
}

/// Where a container puts its rows.
pub(super) struct Rows<'a> {
    pub(super) reader: &'a mut Reader,
    pub(super) put: Put<'a>,
}

impl Rows<'_> {
    pub(super) fn columns(&mut self) -> &mut Columns {
        &mut self.reader.columns
    }

    pub(super) fn push(&mut self, row: &mut Row) -> Result<()> {
        self.reader.columns.undo_means(row);
        self.reader.push(row, self.put)
    }
}
