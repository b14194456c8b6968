//! The derived tables that stores hold for their recorded jobs.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use lagline_core::jobs::{FIRST_RUN, JobId};
use lagline_core::{Capture, Context, Error, Result, StoredTable, events};

use super::plan;
use super::reader::Reader;
use super::selection::Selection;
use crate::files::of_job;
use crate::threaded::Threaded;

/// Where the events of a source come from.
#[derive(Clone)]
pub(crate) struct Recorded {
    pub(crate) selection: Arc<Selection>,
    /// Whether it also reads files that the stored derived rows do not cover.
    pub(crate) has_files: bool,
    /// Overrides the rows' own jobs.
    pub(crate) job: Option<String>,
    /// Leaves the other jobs out.
    pub(crate) only_job: Option<String>,
}

impl Recorded {
    pub(crate) fn table(&self, table: &str, schema: &SchemaRef, context: &Context) -> Result<Option<StoredTable>> {
        let mut recorded = self.selection.recorded_jobs(|store| store.is_derived(table));
        recorded.retain(|job| self.only_job.as_ref().is_none_or(|wanted| job.is_called(wanted)));
        let mut spans = self.selection.pieces(events::TABLE).flat_map(|(_, file)| &file.jobs);
        let jobs = match &self.job {
            _ if recorded.is_empty() => return Ok(None),
            Some(_) if self.has_files || spans.any(|span| span.id().is_none_or(|job| !recorded.contains(&job))) => {
                return Err(Error::config("option `job` cannot join a recorded job with other inputs"));
            }
            Some(job) => vec![JobId::new(job, FIRST_RUN)],
            None => recorded.iter().cloned().collect(),
        };
        self.selection.check_one_way(&recorded)?;
        let (table, Self { selection, job, only_job, .. }) = (table.to_owned(), self.clone());
        let rows = Threaded::source(schema.clone(), context, move |request, put| {
            let pieces = selection.pieces(&table).filter(|(_, piece)| {
                only_job.is_none() || piece.jobs.iter().any(|span| span.id().is_some_and(|job| recorded.contains(&job)))
            });
            let turns = plan::turns(pieces, &table, &request.scan, job.as_deref());
            let put = &mut |message| put(of_job(message, only_job.as_deref())?);
            Reader { table: &table, request, job: job.as_deref() }.read(turns, put)
        });
        let whole_names = self.whole_names(&jobs);
        Ok(Some(StoredTable { jobs, whole_names, rows }))
    }

    /// The names of which it reads no other runs than `jobs`, which are in order. A file may hold any name.
    fn whole_names(&self, jobs: &[JobId]) -> Vec<String> {
        let spans = self.selection.pieces(events::TABLE).flat_map(|(_, file)| &file.jobs);
        let captures = self.selection.inputs().flat_map(|input| &input.captures);
        let all = spans.filter_map(|span| span.id()).chain(captures.map(Capture::id));
        let others: HashSet<String> = all.filter(|job| jobs.binary_search(job).is_err()).map(|job| job.name).collect();
        jobs.iter().map(|job| job.name.clone()).filter(|name| !self.has_files && !others.contains(name)).collect()
    }
}
