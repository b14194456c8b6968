//! The calls that have one answer: a diagnosis, a comparison, a query.

use std::collections::BTreeMap;
use std::path::PathBuf;

use lagline::diagnosis::Diagnose;
use lagline::diagnosis::compare::{Compare, Profile};
use lagline::sql::Session;
use lagline::{Error, Node, Pipeline, Registry, Result, Scan, Settings};
use pyo3::prelude::*;
use serde_json::json;

use crate::call::Inbox;
use crate::events::Events;
use crate::table::Batches;
use crate::{error, operator};

/// A result as JSON, as text and as HTML.
type Rendered = (String, String, String);
/// The registered Python operators, each as its `plan`.
pub(crate) type Operators = BTreeMap<String, Py<PyAny>>;

#[derive(FromPyObject)]
enum Table {
    Memory(Py<Batches>),
    File(String),
}

/// The settings of a call or a graph, and the way back to its caller.
#[pyclass(frozen, module = "lagline._engine")]
#[derive(Clone)]
pub(crate) struct Engine {
    pub(crate) settings: Settings,
    pub(crate) inbox: Inbox,
}

#[pymethods]
impl Engine {
    #[new]
    fn new(threads: Option<usize>, memory_limit: Option<usize>) -> Self {
        let inbox = Inbox::default();
        let warnings = inbox.clone();
        let mut settings = Settings::default()
            .on_warning(move |notice| warnings.warn(lagline::printable(&notice.to_string()).to_string()));
        settings.threads = threads.unwrap_or(settings.threads);
        settings.memory_limit = memory_limit;
        Self { settings, inbox }
    }

    fn diagnose(
        &self,
        py: Python<'_>,
        events: Events,
        min_cost: Option<f64>,
        hosts: Option<PathBuf>,
    ) -> PyResult<Option<Rendered>> {
        let options = hosts.into_iter().fold(Diagnose::default(), Diagnose::hosts);
        let options = min_cost.into_iter().fold(options, Diagnose::min_cost);
        let engine = self.clone();
        self.run(py, async move || {
            let (mut pipeline, events) = engine.reading(events)?;
            let page = options.attach_page(&mut pipeline, events).map_err(Error::without_node)?;
            pipeline.run().await.map_err(Error::without_node)?;
            let page = page.take();
            let report = page.report();
            let json = serde_json::to_string(report).map_err(Error::other)?;
            Ok((!report.jobs.is_empty()).then(|| (json, report.to_string(), page.to_html())))
        })
    }

    fn compare(
        &self,
        py: Python<'_>,
        before: Events,
        after: Events,
        before_job: Option<String>,
        after_job: Option<String>,
    ) -> PyResult<Rendered> {
        let options = before_job.into_iter().fold(Compare::default(), Compare::before_job);
        let options = after_job.into_iter().fold(options, Compare::after_job);
        let engine = self.clone();
        self.run(py, async move || {
            let (before, after) = (engine.profile(before, "before").await?, engine.profile(after, "after").await?);
            let comparison = options.profiles(&before, &after)?;
            let json = serde_json::to_string(&comparison).map_err(Error::other)?;
            Ok((json, comparison.to_string(), comparison.to_html()))
        })
    }

    fn sql(
        &self,
        py: Python<'_>,
        query: String,
        events: Option<Events>,
        tables: BTreeMap<String, Table>,
        operators: Operators,
    ) -> PyResult<Batches> {
        let (mut registry, settings) = (self.registry(operators)?, self.settings.clone());
        self.run(py, async move || {
            let events = events.map(|events| events.register(&mut registry)).transpose()?;
            let session = Session::new(registry, settings)?;
            events.into_iter().try_for_each(|(kind, options)| session.add_events(kind, options))?;
            for (name, table) in tables {
                match table {
                    Table::Memory(table) => {
                        session.add_batches(&name, table.get().schema.clone(), table.get().all())?
                    }
                    Table::File(path) => session.add_source(&name, "table", json!({ "path": path }))?,
                }
            }
            answer(&session, &query).await
        })
    }
}

impl Engine {
    pub(crate) fn run<T: Send + 'static>(
        &self,
        py: Python<'_>,
        work: impl AsyncFnOnce() -> Result<T> + Send + 'static,
    ) -> PyResult<T> {
        self.inbox.run(py, self.settings.threads, work)
    }

    pub(crate) fn registry(&self, operators: Operators) -> PyResult<Registry> {
        let mut registry = lagline::registry();
        for (name, plan) in operators {
            operator::register(&mut registry, &name, plan, &self.inbox).map_err(error::exception)?;
        }
        Ok(registry)
    }

    fn reading(&self, events: Events) -> Result<(Pipeline, Node)> {
        let mut settings = self.settings.clone();
        // This pipeline cannot be queried, and without snapshots its source reads less.
        settings.snapshot_bytes = 0;
        let (mut pipeline, mut registry) = (Pipeline::with_settings(settings), lagline::registry());
        let (kind, options) = events.register(&mut registry)?;
        let node = pipeline.registered_source("inputs", &registry, kind, &options, &Scan::default());
        Ok((pipeline, node.map_err(Error::without_node)?))
    }

    /// Each side has a pipeline of its own, so that their jobs are never joined.
    async fn profile(&self, events: Events, side: &str) -> Result<Profile> {
        let (pipeline, events) = self.reading(events)?;
        let profile = Profile::read(pipeline, events).await.map_err(Error::without_node)?;
        if profile.is_empty() { Err(Error::input(side, profile.why_empty())) } else { Ok(profile) }
    }
}

pub(crate) async fn answer(session: &Session, query: &str) -> Result<Batches> {
    let batches = session.collect(query).await?;
    Ok(Batches::of(batches[0].schema(), batches))
}
