use std::fmt;
use std::sync::Arc;

use datafusion::catalog::{MemTable, SchemaProvider, TableProvider};
use datafusion::common::TableReference;
use datafusion::config::Dialect;
use datafusion::logical_expr::{DdlStatement, LogicalPlan};
use datafusion::prelude::{DataFrame, SessionContext};
use futures::future::BoxFuture;
use lagline_core::arrow::array::RecordBatch;
use lagline_core::arrow::datatypes::SchemaRef;
use lagline_core::{Context, Error, Monitor, Options, Registry, Result, Settings, events};
use serde::Serialize;

use crate::engine::{CATALOG, SCHEMA, engine};
use crate::error::from_engine;
use crate::tables::{ComputedTable, SharedTables, SourceTable, graph};
use crate::{Rows, built_in, call, confinement, memory, names};

/// DataFusion's own answer lists its bookkeeping tables too, and in no order.
const SHOW_TABLES: &str = "SELECT table_name FROM information_schema.tables WHERE table_schema = 'public' ORDER BY 1";

/// Tables, and queries over them. The registry's operators are its table functions.
///
/// Queries run on the caller's tokio runtime, and any number may run at once. The case of a table's name does not count.
///
/// ```
/// use lagline_core::events::{self, Event, EventBuilder, Kind};
/// use lagline_core::{Registry, Settings};
/// use lagline_sql::Session;
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> lagline_core::Result<()> {
/// let mut rows = EventBuilder::new();
/// rows.push(&Event::new(Kind::Kernel, "gemm"))?;
///
/// let session = Session::new(Registry::new(), Settings::default())?;
/// session.add_batches("kernels", events::schema(), [rows.finish()?])?;
/// let batches = session.collect("SELECT name, count(*) FROM kernels GROUP BY name").await?;
/// assert_eq!(batches[0].num_rows(), 1);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Session {
    pub(crate) engine: SessionContext,
    catalog: Arc<dyn SchemaProvider>,
    registry: Arc<Registry>,
    settings: Settings,
    is_confined: bool,
}

impl Session {
    /// A session with no tables. Without a memory limit, it takes a third of the memory that is free now.
    pub fn new(mut registry: Registry, mut settings: Settings) -> Result<Self> {
        built_in::register(&mut registry)?;
        // The pipelines that a query runs cannot be queried themselves, and without snapshots their sources read less.
        settings.snapshot_bytes = 0;
        settings.memory_limit = settings.memory_limit.or_else(memory::default_memory_limit);
        let registry = Arc::new(registry);
        let engine = engine(&registry, &settings, false).map_err(from_engine)?;
        let catalog = engine.state_ref().read().schema_for_ref(events::TABLE).map_err(from_engine)?;
        Ok(Self { engine, catalog, registry, settings, is_confined: false })
    }

    /// A session over the same tables, for queries from others.
    ///
    /// It answers only queries, refuses the options that name files, and never spills to disk. It does not bound time,
    /// nor what a function such as `repeat` allocates: only a process of its own can, as `lagline serve` gives each query.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> lagline_core::Result<()> {
    /// let session = lagline_sql::Session::new(Default::default(), Default::default())?.confined()?;
    /// assert!(session.collect("SELECT 1").await.is_ok());
    /// assert!(session.collect("CREATE VIEW one AS SELECT 1").await.is_err());
    /// # Ok(()) }
    /// ```
    pub fn confined(&self) -> Result<Self> {
        let engine = engine(&self.registry, &self.settings, true).map_err(from_engine)?;
        let catalog = engine.catalog(CATALOG).ok_or_else(|| Error::other("the session has no catalog"))?;
        catalog.register_schema(SCHEMA, self.catalog.clone()).map_err(from_engine)?;
        Ok(Self { engine, is_confined: true, ..self.clone() })
    }

    /// Adds `events` from a registered source, the registry's derived tables, and `nodes`, `edges` and `stats`.
    ///
    /// The source is as for [`add_source`](Self::add_source). The other tables read it when a query names them.
    pub fn add_events(&self, kind: &str, options: impl Serialize) -> Result<()> {
        let events = self.source(kind, options)?;
        let derived = graph::derived(&events)?;
        self.add(events::TABLE, events)?;
        self.add_all(derived)
    }

    /// Adds a table that a registered source fills. `options` is a map or a struct, as in a pipeline file.
    ///
    /// The source is opened now, so that a wrong option or path is refused here, and the first query reads that one.
    /// Each later query opens it again, and so sees the input as it is then.
    pub fn add_source(&self, name: &str, kind: &str, options: impl Serialize) -> Result<()> {
        self.add(name, self.source(kind, options)?)
    }

    /// Adds a table of batches that are in memory.
    pub fn add_batches(
        &self,
        name: &str,
        schema: SchemaRef,
        batches: impl IntoIterator<Item = RecordBatch>,
    ) -> Result<()> {
        self.add(name, MemTable::try_new(schema, vec![Vec::from_iter(batches)]).map_err(from_engine)?)
    }

    /// Adds each node of a graph as a table of its recent output, and `nodes`, `edges` and `stats`.
    ///
    /// The graph may be waiting, running or over. A query sees each table as it is when the query reads it.
    pub fn add_graph(&self, monitor: &Monitor) -> Result<()> {
        self.add_all(graph::monitored(monitor, &Context::new(self.settings.clone()))?)
    }

    /// Starts one statement.
    pub async fn query(&self, sql: &str) -> Result<Rows> {
        self.start(sql).await
    }

    /// Runs one statement to its end. There is at least one batch, so that an empty result has its columns too.
    ///
    /// A result that takes more than half of the free memory is an error.
    pub async fn collect(&self, sql: &str) -> Result<Vec<RecordBatch>> {
        memory::collect(self.query(sql).await?).await
    }

    /// Checks a statement's syntax, names, options and types. It reads no row and changes nothing.
    pub async fn check(&self, sql: &str) -> Result<()> {
        self.optimize(sql).await
    }

    /// The parts that it was made with.
    pub fn registry(&self) -> &Registry {
        &self.registry
    }

    /// The names of the tables and views, sorted.
    pub fn table_names(&self) -> Vec<String> {
        let mut names = self.catalog.table_names();
        names.sort();
        names
    }

    /// The columns of a table or view.
    pub async fn schema(&self, table: &str) -> Result<SchemaRef> {
        let unknown = || lagline_core::options::unknown("table", table, self.table_names().iter().map(String::as_str));
        Ok(self.catalog.table(table).await.map_err(from_engine)?.ok_or_else(unknown)?.schema())
    }

    /// The names of all scalar, aggregate, window and table functions, sorted.
    pub fn function_names(&self) -> Vec<String> {
        let state = self.engine.state();
        let others = state
            .scalar_functions()
            .keys()
            .chain(state.aggregate_functions().keys())
            .chain(state.window_functions().keys());
        let mut names: Vec<String> = others.cloned().chain(self.table_function_names()).collect();
        names.sort();
        names.dedup();
        names
    }

    fn table_function_names(&self) -> Vec<String> {
        let mut names: Vec<String> = self.engine.state_ref().read().table_functions().keys().cloned().collect();
        names.extend(call::function_names(&self.registry).map(String::from));
        names.sort();
        names
    }

    // An `async fn` is compiled in the crate that awaits it, with all the generic code that it reaches: here megabytes
    // of DataFusion and its parser. These two box their futures, so that this crate compiles that, once.
    #[inline(never)]
    fn start<'a>(&'a self, sql: &'a str) -> BoxFuture<'a, Result<Rows>> {
        Box::pin(async move {
            let mut plan = self.plan(sql).await?;
            if let LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(table)) = &mut plan
                && !(table.if_not_exists && self.catalog.table_exist(table.name.table()))
            {
                table.input = Arc::new(self.held(&table.input).await?);
            }
            execute(self.engine.execute_logical_plan(plan).await.map_err(from_engine)?).await
        })
    }

    #[inline(never)]
    fn optimize<'a>(&'a self, sql: &'a str) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let plan = self.plan(sql).await?;
            self.engine.state().optimize(&plan).map(drop).map_err(from_engine)
        })
    }

    /// Runs a query, and gives a plan that reads its rows from memory. DataFusion would hold any number of them.
    async fn held(&self, query: &LogicalPlan) -> Result<LogicalPlan> {
        let batches = memory::collect(execute(DataFrame::new(self.engine.state(), query.clone())).await?).await?;
        self.engine.read_batches(batches).map(DataFrame::into_unoptimized_plan).map_err(from_engine)
    }

    async fn plan(&self, sql: &str) -> Result<LogicalPlan> {
        let state = self.engine.state();
        let mut statement = state.sql_to_statement(sql, &Dialect::Generic).map_err(from_engine)?;
        if statement.to_string() == "SHOW TABLES" {
            statement = state.sql_to_statement(SHOW_TABLES, &Dialect::Generic).map_err(from_engine)?;
        }
        call::tables_to_subqueries(&mut statement, &self.registry);
        names::check(&statement, &self.table_names(), &self.table_function_names())?;
        let plan = state.statement_to_plan(statement).await.map_err(from_engine)?;
        if self.is_confined {
            confinement::check_plan(&plan)?;
        }
        Ok(plan)
    }

    fn source(&self, kind: &str, options: impl Serialize) -> Result<SourceTable> {
        let options: Options = serde_json::to_value(options)
            .and_then(serde_json::from_value)
            .map_err(|error| Error::config(format!("the options of `{kind}`: {error}")))?;
        SourceTable::new(&self.registry, &self.settings, kind, options)
    }

    fn add_all(&self, tables: Vec<(String, ComputedTable)>) -> Result<()> {
        tables.into_iter().try_for_each(|(name, table)| self.add(&name, table))
    }

    fn add(&self, name: &str, table: impl TableProvider) -> Result<()> {
        let name = name.to_lowercase();
        if self.catalog.table_exist(&name) {
            return Err(Error::config(format!("there is already a table `{name}`")));
        }
        self.engine.register_table(TableReference::bare(name), Arc::new(table)).map(drop).map_err(from_engine)
    }
}

async fn execute(query: DataFrame) -> Result<Rows> {
    let (mut state, plan) = query.into_parts();
    state.config_mut().set_extension(Arc::new(SharedTables::default()));
    DataFrame::new(state, plan).execute_stream().await.map(Rows).map_err(from_engine)
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("tables", &self.table_names()).finish_non_exhaustive()
    }
}
