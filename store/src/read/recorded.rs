//! The derived tables that stores hold for their recorded jobs.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use lagline_core::{Context, Error, Result, StoredTable, blocking, events};
use lagline_jobs::{Capture, FIRST_RUN, JobId, StoredJobs};

use super::choice::JobChoice;
use super::plan;
use super::reader::Reader;
use super::selection::Selection;

/// Where the events of a source come from.
#[derive(Clone)]
pub struct Recorded {
    /// The rows of the stores that are read.
    pub selection: Arc<Selection>,
    /// Whether it also reads files that the stored derived rows do not cover.
    pub has_files: bool,
    /// Which jobs are read.
    pub choice: JobChoice,
}

impl Recorded {
    /// The stored rows of a derived `table`, if there are any.
    pub fn table(&self, table: &str, schema: &SchemaRef, context: &Context) -> Result<Option<StoredTable>> {
        let mut recorded = self.selection.recorded_jobs(|store| store.is_derived(table));
        recorded.retain(|job| self.choice.takes(job));
        let mut spans = self.selection.pieces(events::TABLE).flat_map(|(_, file)| &file.jobs);
        let jobs = match &self.choice.job {
            _ if recorded.is_empty() => return Ok(None),
            Some(_) if self.has_files || spans.any(|span| span.id().is_none_or(|job| !recorded.contains(&job))) => {
                return Err(Error::config("option `job` cannot join a recorded job with other inputs"));
            }
            Some(job) => vec![JobId::new(job, FIRST_RUN)],
            None => recorded.iter().cloned().collect(),
        };
        self.selection.check_one_way(&recorded)?;
        let (table, Self { selection, choice, .. }) = (table.to_owned(), self.clone());
        let rows = blocking::source(schema.clone(), context, move |request, put| {
            let pieces = selection.pieces(&table).filter(|(_, piece)| {
                choice.only_job.is_none()
                    || piece.jobs.iter().any(|span| span.id().is_some_and(|job| recorded.contains(&job)))
            });
            let reads = plan::reads(pieces, &table, &request.scan, choice.job.as_deref());
            let put = &mut |message| put(choice.filter(message)?);
            Reader { table: &table, request, job: choice.job.as_deref() }.read(reads, put)
        });
        let whole_names = self.whole_names(&jobs);
        Ok(Some(StoredTable { coverage: Arc::new(StoredJobs { jobs: jobs.into_iter().collect(), whole_names }), rows }))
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
