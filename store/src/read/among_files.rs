//! The stores among the paths of the `files` source. They are read before its files.

use std::path::Path;
use std::sync::Arc;

use lagline_core::blocking::{Put, Request};
use lagline_core::{Context, Error, Message, Result, events};
use lagline_jobs as jobs;

use super::catalog::Catalog;
use super::choice::JobChoice;
use super::copy::{Copier, Destination};
use super::reader::Reader;
use super::selection::Selection;
use super::{plan, runs};
use crate::layout::is_data_file;
use crate::log::Snapshot;

/// The stores that are read together.
#[derive(Default)]
pub struct Stores(Vec<Arc<Snapshot>>);

impl Stores {
    /// Adds the store at `root`.
    pub fn add(&mut self, root: &Path) -> Result<()> {
        self.0.push(Arc::new(Snapshot::read(root)?));
        Ok(())
    }

    /// Their inputs, with one number for each run among them and the store that is written.
    pub fn catalog(
        &self,
        destination: Option<&Destination<'_>>,
        job: Option<&str>,
        context: &Context,
    ) -> Result<Catalog> {
        let destination = destination.and_then(Destination::snapshot);
        Ok(Catalog::new(&runs::numbered(&self.0, destination, job, context)?))
    }

    /// Refuses to make one job of a store that has told several apart.
    pub fn check_single_jobs(&self) -> Result<()> {
        let Some((store, jobs)) = self.0.iter().map(|it| (it, it.jobs())).find(|(_, jobs)| jobs.len() > 1) else {
            return Ok(());
        };
        let cause = format!("--job would merge its jobs ({}); choose one with --only-job", jobs::listed(&jobs));
        Err(Error::input(store.root(), cause))
    }

    /// Whether `path` is a file of one of their tables, and so is read with its store.
    pub fn have_file(&self, path: &Path) -> bool {
        let root = Some(path).filter(|path| is_data_file(path)).and_then(|path| path.canonicalize().ok());
        let root = root.as_ref().and_then(|path| path.parent()?.parent());
        root.is_some_and(|root| self.0.iter().any(|store| store.root().canonicalize().is_ok_and(|own| own == root)))
    }

    /// Whether one of them holds `table` as a derived one.
    pub fn have_derived(&self, table: &str) -> bool {
        self.0.iter().any(|store| store.is_derived(table))
    }

    /// Whether there is none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Selection {
    /// Reads the events as those of one store. It sends watermarks only if `is_all`: no other input follows.
    pub fn read(&self, request: &Request, job: Option<&str>, is_all: bool, put: Put<'_, Message>) -> Result<()> {
        let mut reads = plan::reads(self.pieces(events::TABLE), events::TABLE, &request.scan, job);
        if !is_all {
            reads.iter_mut().for_each(|read| read.after.clear());
        }
        Reader { table: events::TABLE, request, job }.read(reads, put)
    }

    /// Reads all that `destination` lacks.
    pub fn copy(
        &self,
        from: &Catalog,
        destination: &Destination<'_>,
        request: &Request,
        choice: &JobChoice,
        put: Put<'_, Message>,
    ) -> Result<()> {
        Copier::new(from, destination, request, choice)?.copy(from, self, put)
    }
}
