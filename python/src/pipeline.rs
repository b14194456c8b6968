//! A pipeline that Python builds node by node, and then runs once.

use std::sync::{Arc, Mutex};

use lagline::arrow::array::RecordBatch;
use lagline::sql::Session;
use lagline::{Error, Monitor, Node, Pipeline, Registry, Result, Scan, Sink, Stopper, async_trait};
use lagline_core::lock;
use pyo3::prelude::*;

use crate::engine::{Engine, Operators, answer};
use crate::events::{Events, options};
use crate::table::Batches;
use crate::{error, operator};

#[pyclass(frozen, module = "lagline._engine")]
pub(crate) struct Graph {
    engine: Engine,
    shared: Arc<Shared>,
}

struct Shared {
    /// Locked only on the engine's threads: adding a Python operator takes the GIL while it is held.
    unstarted: Mutex<Option<Pipeline>>,
    monitor: Mutex<Monitor>,
    stopping: Mutex<Stopping>,
}

#[derive(Default)]
struct Stopping {
    is_asked: bool,
    stopper: Option<Stopper>,
}

/// Each method that adds a source or an operator returns an empty table of its columns.
#[pymethods]
impl Graph {
    #[new]
    fn new(engine: Py<Engine>) -> Self {
        let engine = engine.get().clone();
        let pipeline = Pipeline::with_settings(engine.settings.clone());
        let (monitor, unstarted) = (Mutex::new(pipeline.monitor()), Mutex::new(Some(pipeline)));
        Self { engine, shared: Arc::new(Shared { unstarted, monitor, stopping: Mutex::default() }) }
    }

    fn source(&self, py: Python<'_>, name: String, kind: String, json: String) -> PyResult<Batches> {
        self.add_node(py, move |pipeline| {
            pipeline.registered_source(&name, &lagline::registry(), &kind, &options(&json)?, &Scan::default())
        })
    }

    fn table(&self, py: Python<'_>, name: String, table: Py<Batches>) -> PyResult<Batches> {
        let source = table.get().source(self.engine.settings.batch_rows);
        self.add_node(py, move |pipeline| pipeline.source_instance(&name, source))
    }

    fn events(&self, py: Python<'_>, name: String, events: Events) -> PyResult<Batches> {
        self.add_node(py, move |pipeline| {
            let mut registry = lagline::registry();
            let (kind, options) = events.register(&mut registry)?;
            pipeline.registered_source(&name, &registry, kind, &options, &Scan::default())
        })
    }

    /// With a `plan`, it is a Python operator.
    fn operator(
        &self,
        py: Python<'_>,
        name: String,
        inputs: Vec<String>,
        kind: String,
        json: String,
        plan: Option<Py<PyAny>>,
    ) -> PyResult<Batches> {
        let mut registry = if plan.is_some() { Registry::new() } else { lagline::registry() };
        if let Some(plan) = plan {
            operator::register(&mut registry, &kind, plan, &self.engine.inbox).map_err(error::exception)?;
        }
        self.add_node(py, move |pipeline| {
            pipeline.registered_operator(&name, &nodes(pipeline, &inputs)?, &registry, &kind, &options(&json)?)
        })
    }

    fn sink(&self, py: Python<'_>, name: String, inputs: Vec<String>, kind: String, json: String) -> PyResult<()> {
        self.add(py, move |pipeline| {
            pipeline.registered_sink(&name, &nodes(pipeline, &inputs)?, &lagline::registry(), &kind, &options(&json)?)
        })
    }

    /// Runs it to its end, and returns all the output of the node `collected`.
    fn run(&self, py: Python<'_>, collected: Option<String>) -> PyResult<Option<Batches>> {
        let shared = self.shared.clone();
        self.engine.run(py, async move || {
            let mut pipeline = lock(&shared.unstarted).take().ok_or_else(has_started)?;
            let (collector, mut schema) = (Collector::default(), None);
            if let Some(name) = collected {
                let node = node(&pipeline, &name)?;
                schema = Some(pipeline.schema(node)?);
                pipeline.sink_instance("(caller)", &[node], collector.clone())?;
            }
            let running = pipeline.start()?;
            shared.change_stopping(|stopping| stopping.stopper = Some(running.stopper()));
            running.wait().await?;
            Ok(schema.map(|schema| Batches::of(schema, std::mem::take(&mut *lock(&collector.0)))))
        })
    }

    fn stop(&self) {
        self.shared.change_stopping(|stopping| stopping.is_asked = true);
    }

    /// A query has an `engine` of its own, as it may run beside the graph.
    fn sql(&self, py: Python<'_>, engine: Py<Engine>, query: String, operators: Operators) -> PyResult<Batches> {
        let (engine, monitor) = (engine.get(), lock(&self.shared.monitor).clone());
        let (registry, settings) = (engine.registry(operators)?, engine.settings.clone());
        engine.run(py, async move || {
            let session = Session::new(registry, settings)?;
            session.add_graph(&monitor)?;
            answer(&session, &query).await
        })
    }
}

impl Graph {
    fn add<T: Send + 'static>(
        &self,
        py: Python<'_>,
        add: impl FnOnce(&mut Pipeline) -> Result<T> + Send + 'static,
    ) -> PyResult<T> {
        let shared = self.shared.clone();
        self.engine.inbox.run(py, 1, async move || {
            let mut unstarted = lock(&shared.unstarted);
            let pipeline = unstarted.as_mut().ok_or_else(has_started)?;
            let added = add(pipeline)?;
            *lock(&shared.monitor) = pipeline.monitor();
            Ok(added)
        })
    }

    fn add_node(
        &self,
        py: Python<'_>,
        add: impl FnOnce(&mut Pipeline) -> Result<Node> + Send + 'static,
    ) -> PyResult<Batches> {
        self.add(py, |pipeline| {
            let node = add(pipeline)?;
            Ok(Batches::of(pipeline.schema(node)?, []))
        })
    }
}

impl Shared {
    /// The wish to stop can come before the start.
    fn change_stopping(&self, change: impl FnOnce(&mut Stopping)) {
        let mut stopping = lock(&self.stopping);
        change(&mut stopping);
        stopping.stopper.iter().filter(|_| stopping.is_asked).for_each(Stopper::stop);
    }
}

#[derive(Clone, Default)]
struct Collector(Arc<Mutex<Vec<RecordBatch>>>);

#[async_trait]
impl Sink for Collector {
    async fn write(&mut self, batch: RecordBatch) -> Result<()> {
        lock(&self.0).push(batch);
        Ok(())
    }
}

fn has_started() -> Error {
    Error::config("this pipeline has already been run; build a new one")
}

fn node(pipeline: &Pipeline, name: &str) -> Result<Node> {
    pipeline.node(name).ok_or_else(|| Error::config(format!("there is no source or operator `{name}`")))
}

fn nodes(pipeline: &Pipeline, names: &[String]) -> Result<Vec<Node>> {
    names.iter().map(|name| node(pipeline, name)).collect()
}
