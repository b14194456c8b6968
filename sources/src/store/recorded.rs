//! The derived tables that stores hold for their recorded jobs.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use lagline_core::jobs::{FIRST_RUN, JobId};
use lagline_core::store::Snapshot;
use lagline_core::{Context, Error, InputRecord, Result, StoredTable, events};

use super::plan;
use super::reader::Reader;
use crate::threaded::Threaded;

/// Where the events of a source come from.
pub(crate) struct Recorded<'a> {
    pub(crate) stores: &'a [Arc<Snapshot>],
    /// Whether it reads files too.
    pub(crate) has_files: bool,
    /// Overrides the rows' own jobs.
    pub(crate) job: Option<&'a str>,
}

impl Recorded<'_> {
    pub(crate) fn table(&self, table: &str, schema: &SchemaRef, context: &Context) -> Result<Option<StoredTable>> {
        let stores: Vec<_> = self.stores.iter().filter(|store| store.is_derived(table)).cloned().collect();
        let recorded: BTreeSet<JobId> = stores.iter().flat_map(|store| store.recorded_jobs()).collect();
        let jobs = match self.job {
            _ if recorded.is_empty() => return Ok(None),
            Some(_) if self.has_other_events(&recorded) => {
                return Err(Error::config("option `job` cannot join a recorded job with other inputs"));
            }
            Some(job) => vec![JobId::new(job, FIRST_RUN)],
            None => recorded.iter().cloned().collect(),
        };
        self.check_one_way(&recorded)?;
        let (table, job) = (table.to_owned(), self.job.map(String::from));
        let rows = Threaded::source(schema.clone(), context, move |request, put| {
            // One store may be a copy of another.
            let mut seen = HashSet::new();
            seen.extend(stores.iter().flat_map(|store| store.inputs(&table)).filter_map(|input| input.replaces));
            let mut files = Vec::new();
            for store in &stores {
                let new = store.files_by_input(&table).into_iter().filter(|(input, _)| seen.insert(input.hash.clone()));
                files.extend(new.flat_map(|(_, files)| files).map(|file| (&**store, file)));
            }
            let turns = plan::turns(files.into_iter(), &table, &request.scan, job.as_deref());
            Reader { table: &table, request, job: job.as_deref() }.read(turns, put)
        });
        let whole_names = self.whole_names(&jobs);
        Ok(Some(StoredTable { jobs, whole_names, rows }))
    }

    /// Refuses a store whose events would be passed over, as their job is read from another store's summaries.
    fn check_one_way(&self, recorded: &BTreeSet<JobId>) -> Result<()> {
        let inputs = |store: &Snapshot| store.inputs(events::TABLE).into_iter().chain(store.summarized_inputs());
        let is_of = |input: &InputRecord, jobs: &BTreeSet<JobId>| {
            input.captures.iter().map(|capture| capture.id()).find(|job| jobs.contains(job))
        };
        let mut covered = HashSet::new();
        for store in self.stores {
            let own = store.recorded_jobs();
            covered.extend(inputs(store).filter(|input| is_of(input, &own).is_some()).map(|input| input.hash));
        }
        for store in self.stores {
            let mut others = inputs(store).filter(|input| !covered.contains(&input.hash));
            if let Some(job) = others.find_map(|input| is_of(&input, recorded)) {
                let cause = format!("another store keeps its job `{job}` as summaries; keep it one way in both");
                return Err(Error::input(store.root(), cause));
            }
        }
        Ok(())
    }

    /// The names of which it reads no other runs than `jobs`, which are in order. A file may hold any name.
    fn whole_names(&self, jobs: &[JobId]) -> Vec<String> {
        let spans = self.stores.iter().flat_map(|store| store.files(events::TABLE)).flat_map(|file| &file.jobs);
        let others = spans.filter_map(|span| span.id()).filter(|job| jobs.binary_search(job).is_err());
        let others: HashSet<String> = others.map(|job| job.name).collect();
        jobs.iter().map(|job| job.name.clone()).filter(|name| !self.has_files && !others.contains(name)).collect()
    }

    fn has_other_events(&self, recorded: &BTreeSet<JobId>) -> bool {
        let mut spans = self.stores.iter().flat_map(|store| store.files(events::TABLE)).flat_map(|file| &file.jobs);
        self.has_files || spans.any(|span| span.id().is_none_or(|job| !recorded.contains(&job)))
    }
}
