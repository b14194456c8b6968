//! A table of events that arrives batch by batch, and not as a file.

use std::path::Path;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use lagline_core::columns::repeated_text;
use lagline_core::{Error, Notice, NoticeKind, Result, Scan, events};
use lagline_jobs as jobs;

use super::conversion::Converted;
use super::convert::Converter;
use super::header::{self, Role};
use super::plan::Plan;
use super::values;
use super::wide::Counts;
use crate::table::{Chunk, MAX_COLUMNS, Places};

/// What errors call the table.
const PLACE: &str = "the stream";

/// Gives the batches of one table all the columns of events, by the rules for a table in a file.
pub struct EventBatches {
    default_job: &'static str,
    /// The first rows decide it.
    plan: Option<Plan>,
    counts: Counts,
    roles: Vec<Role>,
    rows: u64,
    has_events: bool,
}

impl EventBatches {
    /// Rows that name no job get `default_job`.
    pub fn new(default_job: &'static str) -> Self {
        Self { default_job, plan: None, counts: Counts::default(), roles: Vec::new(), rows: 0, has_events: false }
    }

    /// The events in the table's next rows. `report` is told of what is left out.
    pub fn convert(&mut self, batch: RecordBatch, report: impl Fn(Notice)) -> Result<Vec<RecordBatch>> {
        let chunk = Chunk { batch, places: Places::After(self.rows), mark: None };
        self.rows += chunk.batch.num_rows() as u64;
        let plan = match &mut self.plan {
            Some(plan) => plan,
            none => none.insert(plan_for(&chunk).map_err(|cause| Error::input(PLACE, cause))?),
        };
        plan.notices.drain(..).for_each(&report);
        let (counts, roles) = (std::mem::take(&mut self.counts), std::mem::take(&mut self.roles));
        let mut converter = Converter { plan, scan: &Scan::default(), path: Path::new(PLACE), counts, roles };
        let (mut batches, mut all_drops) = (Vec::new(), Vec::new());
        converter.convert(&chunk, &mut |Converted { events, drops }| {
            self.has_events |= events.num_rows() > 0;
            all_drops.extend(drops);
            batches.push(with_all_columns(&events, self.default_job)?);
            Ok(())
        })?;
        (self.counts, self.roles) = (converter.counts, converter.roles);
        let first_loss = all_drops.iter().find(|notice| notice.kind == NoticeKind::Dropped);
        if let Some(Notice { place, reason, .. }) = first_loss.filter(|_| !self.has_events) {
            let place = place.as_deref().unwrap_or_default();
            return Err(Error::input_at(PLACE, place, format!("{reason}; no row can be read")));
        }
        all_drops.into_iter().for_each(report);
        Ok(batches)
    }
}

fn plan_for(first: &Chunk) -> Result<Plan, String> {
    let names: Vec<String> = first.batch.schema_ref().fields().iter().map(|field| field.name().clone()).collect();
    if names.len() > MAX_COLUMNS {
        return Err(format!("it has more than {MAX_COLUMNS} columns"));
    }
    if !header::is_timings(&names, first.batch.num_rows()) && !header::is_subset(&names) {
        let given = names.join(", ");
        return Err(format!("its columns ({given}) are not those of events, such as rank, step and duration_ns"));
    }
    Plan::new(first, Path::new(PLACE), None)
}

fn with_all_columns(batch: &RecordBatch, default_job: &str) -> Result<RecordBatch> {
    let (schema, rows) = (events::schema(), batch.num_rows());
    let columns = schema.fields().iter().map(|field| match (batch.column_by_name(field.name()), &**field.name()) {
        (None, "job") => repeated_text(default_job, rows),
        (Some(jobs), "job") if jobs.logical_null_count() > 0 => {
            let default = repeated_text(default_job, rows)?;
            Ok(Arc::new(values::or_else(jobs.as_dictionary().clone(), default.as_dictionary())) as ArrayRef)
        }
        (Some(column), _) => Ok(column.clone()),
        (None, _) => Ok(jobs::default_column(field, rows)),
    });
    Ok(RecordBatch::try_new(schema.clone(), columns.collect::<Result<_>>()?)?)
}
