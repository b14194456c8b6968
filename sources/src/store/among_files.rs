//! The stores among the paths of the `files` source. They are read before its files.

use std::path::Path;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use lagline_core::store::{Snapshot, is_data_file};
use lagline_core::{Error, Message, Result, events, jobs};

use super::catalog::Catalog;
use super::copy::{Copier, Destination};
use super::reader::Reader;
use super::selection::Selection;
use super::{plan, runs};
use crate::files::format::Task;
use crate::ordered::Put;
use crate::threaded::Request;

#[derive(Default)]
pub(crate) struct Stores(Vec<Arc<Snapshot>>);

impl Stores {
    pub(crate) fn add(&mut self, root: &Path) -> Result<()> {
        self.0.push(Arc::new(Snapshot::read(root)?));
        Ok(())
    }

    /// Their inputs, with one number for each run among them and the store that is written.
    pub(crate) fn catalog(&self, destination: Option<&Destination<'_>>, task: &Task) -> Result<Catalog> {
        let (destination, job) = (destination.and_then(Destination::snapshot), task.options.job.as_deref());
        Ok(Catalog::new(&runs::numbered(&self.0, destination, job, &task.context)?))
    }

    /// Refuses to make one job of a store that has told several apart.
    pub(crate) fn check_single_jobs(&self) -> Result<()> {
        let Some((store, jobs)) = self.0.iter().map(|it| (it, it.jobs())).find(|(_, jobs)| jobs.len() > 1) else {
            return Ok(());
        };
        let cause = format!("--job would merge its jobs ({}); choose one with --only-job", jobs::listed(&jobs));
        Err(Error::input(store.root(), cause))
    }

    /// Whether `path` is a file of one of their tables, and so is read with its store.
    pub(crate) fn have_file(&self, path: &Path) -> bool {
        let root = Some(path).filter(|path| is_data_file(path)).and_then(|path| path.canonicalize().ok());
        let root = root.as_ref().and_then(|path| path.parent()?.parent());
        root.is_some_and(|root| self.0.iter().any(|store| store.root().canonicalize().is_ok_and(|own| own == root)))
    }

    /// Whether one of them holds `table` as a derived one.
    pub(crate) fn have_derived(&self, table: &str) -> bool {
        self.0.iter().any(|store| store.is_derived(table))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Selection {
    /// Reads the events as those of one store. Unless that `is_all`, nothing is complete yet.
    pub(crate) fn read(&self, task: &Task, schema: &SchemaRef, is_all: bool, put: Put<'_, Message>) -> Result<()> {
        let job = task.options.job.as_deref();
        let mut turns = plan::turns(self.pieces(events::TABLE), events::TABLE, &task.scan, job);
        if !is_all {
            turns.iter_mut().for_each(|turn| turn.after.clear());
        }
        Reader { table: events::TABLE, request: &request(task, schema), job }.read(turns, put)
    }

    /// Reads all that `destination` lacks.
    pub(crate) fn copy(
        &self,
        from: &Catalog,
        destination: &Destination<'_>,
        task: &Task,
        schema: &SchemaRef,
        put: Put<'_, Message>,
    ) -> Result<()> {
        Copier::new(from, destination, &request(task, schema), &task.options)?.copy(from, self, put)
    }
}

fn request(task: &Task, schema: &SchemaRef) -> Request {
    Request { scan: task.scan.clone(), schema: schema.clone(), context: task.context.clone() }
}
