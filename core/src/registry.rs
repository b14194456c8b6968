use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use serde::de::DeserializeOwned;

use crate::options::{self, Options};
use crate::{
    Context, Error, Extensions, OperatorFactory, OperatorPlan, Result, Sink, SinkFactory, Source, SourceFactory,
};

type Factories<F> = BTreeMap<&'static str, (PartInfo, Arc<F>)>;
type BuildSource = dyn Fn(&Options, &Context, &Extensions) -> Result<Box<dyn Source>> + Send + Sync;
type PlanOperator = dyn Fn(&Options, &SchemaRef, &Extensions) -> Result<OperatorPlan> + Send + Sync;
type BuildSink = dyn Fn(&Options, &SchemaRef, &Context) -> Result<Box<dyn Sink>> + Send + Sync;

/// The kinds of source, operator and sink that pipeline files and SQL can name.
///
/// Built-in parts and plugins register through the same calls.
#[derive(Clone, Default)]
pub struct Registry {
    sources: Factories<BuildSource>,
    operators: Factories<PlanOperator>,
    sinks: Factories<BuildSink>,
    tables: Vec<DerivedTable>,
    extensions: Extensions,
}

/// What the registry knows of one kind of part.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct PartInfo {
    /// Its `type` in a pipeline file, and its name as a SQL function.
    pub name: &'static str,
    /// One sentence on what it does.
    pub about: &'static str,
    /// The names of its options.
    pub options: &'static [&'static str],
    /// A sentence on each of those that have one, after its name.
    pub option_docs: &'static [(&'static str, &'static str)],
    /// Those options of an operator that name a file, a folder or an address.
    pub file_options: &'static [&'static str],
    /// Whether it is a SQL table function.
    pub in_sql: bool,
}

impl PartInfo {
    fn of<T: DeserializeOwned>(name: &'static str, about: &'static str, in_sql: bool) -> Self {
        let options = options::field_names::<T>().unwrap_or_default();
        Self { name, about, options, option_docs: &[], file_options: &[], in_sql }
    }
}

/// A table that is computed from `events`, or from another derived table, when a query names it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DerivedTable {
    /// The table's name.
    pub name: String,
    /// The table it is computed from.
    pub input: String,
    /// The registered operator that computes it.
    pub operator: String,
    /// That operator's options.
    pub options: Options,
    /// Whether it is [shared](Self::shared).
    pub is_shared: bool,
}

impl DerivedTable {
    /// The table `name`, as `operator` computes it from `input` with its default options.
    pub fn new(name: &str, operator: &str, input: &str) -> Self {
        let (name, input, operator) = (name.into(), input.into(), operator.into());
        Self { name, input, operator, options: Options::new(), is_shared: false }
    }

    /// Has a query compute it once, however often it reads this table and those that are derived from it.
    ///
    /// The rows stay in memory until that query ends, so use it for a table that is small and costly.
    #[must_use]
    pub fn shared(self) -> Self {
        Self { is_shared: true, ..self }
    }

    /// Sets one option of the operator.
    #[must_use]
    pub fn option(mut self, name: &str, value: impl Into<serde_json::Value>) -> Self {
        self.options.insert(name.into(), value.into());
        self
    }
}

impl Registry {
    /// An empty registry. `lagline::registry()` gives one with the built-in parts.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a kind of source. A name that is taken is an error.
    pub fn add_source<F: SourceFactory + DeserializeOwned>(&mut self) -> Result<&mut Self> {
        let info = PartInfo { option_docs: F::OPTION_DOCS, ..PartInfo::of::<F>(F::NAME, F::ABOUT, F::IN_SQL) };
        let build: Arc<BuildSource> = Arc::new(|options, context, extensions| {
            options::parse::<F>(options)?.with_extensions(extensions).build(context)
        });
        add(&mut self.sources, "source type", info, build)?;
        Ok(self)
    }

    /// Adds a kind of operator, which is a SQL table function too. A name that is taken is an error.
    pub fn add_operator<F: OperatorFactory + DeserializeOwned>(&mut self) -> Result<&mut Self> {
        let (option_docs, file_options) = (F::OPTION_DOCS, F::FILE_OPTIONS);
        let info = PartInfo { option_docs, file_options, ..PartInfo::of::<F>(F::NAME, F::ABOUT, true) };
        let plan: Arc<PlanOperator> = Arc::new(|options, input, extensions| {
            options::parse::<F>(options)?.with_extensions(extensions).plan(input)
        });
        add(&mut self.operators, "operator type", info, plan)?;
        Ok(self)
    }

    /// Adds a kind of sink. A name that is taken is an error.
    pub fn add_sink<F: SinkFactory + DeserializeOwned>(&mut self) -> Result<&mut Self> {
        let build: Arc<BuildSink> =
            Arc::new(|options, input, context| options::parse::<F>(options)?.build(input, context));
        add(&mut self.sinks, "sink type", PartInfo::of::<F>(F::NAME, F::ABOUT, false), build)?;
        Ok(self)
    }

    /// Adds a kind of source that another language defines. `build` checks the options itself.
    pub fn add_source_fn(
        &mut self,
        name: &'static str,
        about: &'static str,
        build: impl Fn(&Options, &Context) -> Result<Box<dyn Source>> + Send + Sync + 'static,
    ) -> Result<&mut Self> {
        let build: Arc<BuildSource> = Arc::new(move |options, context, _| build(options, context));
        add(&mut self.sources, "source type", PartInfo::of::<Options>(name, about, false), build)?;
        Ok(self)
    }

    /// Adds a kind of operator that another language defines. `plan` checks the options itself.
    pub fn add_operator_fn(
        &mut self,
        name: &'static str,
        about: &'static str,
        plan: impl Fn(&Options, &SchemaRef) -> Result<OperatorPlan> + Send + Sync + 'static,
    ) -> Result<&mut Self> {
        let plan: Arc<PlanOperator> = Arc::new(move |options, input, _| plan(options, input));
        add(&mut self.operators, "operator type", PartInfo::of::<Options>(name, about, true), plan)?;
        Ok(self)
    }

    /// Adds a derived table. Its operator and its input have to be registered already.
    pub fn add_table(&mut self, table: DerivedTable) -> Result<&mut Self> {
        let _ = get(&self.operators, "operator type", &table.operator)?;
        if table.input != crate::events::TABLE {
            self.table(&table.input)?;
        }
        if table.name == crate::events::TABLE || self.table(&table.name).is_ok() {
            return Err(Error::config(format!("the table `{}` is already registered", table.name)));
        }
        self.tables.push(table);
        Ok(self)
    }

    /// The plugins of other kinds, such as file formats and detectors.
    pub fn extensions(&self) -> &Extensions {
        &self.extensions
    }

    /// The same, for the crates that define those kinds to add to.
    pub fn extensions_mut(&mut self) -> &mut Extensions {
        &mut self.extensions
    }

    /// The kinds of source, by name.
    pub fn sources(&self) -> Vec<PartInfo> {
        self.sources.values().map(|(info, _)| *info).collect()
    }

    /// The kinds of operator, by name.
    pub fn operators(&self) -> Vec<PartInfo> {
        self.operators.values().map(|(info, _)| *info).collect()
    }

    /// The kinds of sink, by name.
    pub fn sinks(&self) -> Vec<PartInfo> {
        self.sinks.values().map(|(info, _)| *info).collect()
    }

    /// The derived tables, each after the one it is computed from.
    pub fn tables(&self) -> &[DerivedTable] {
        &self.tables
    }

    /// The derived table called `name`.
    pub fn table(&self, name: &str) -> Result<&DerivedTable> {
        let names = self.tables.iter().map(|table| table.name.as_str());
        self.tables.iter().find(|table| table.name == name).ok_or_else(|| options::unknown("table", name, names))
    }

    /// Makes a source of the registered `kind`.
    pub fn build_source(&self, kind: &str, options: &Options, context: &Context) -> Result<Box<dyn Source>> {
        get(&self.sources, "source type", kind)?(options, context, &self.extensions)
    }

    /// Checks an operator of the registered `kind` against its input.
    pub fn plan_operator(&self, kind: &str, options: &Options, input: &SchemaRef) -> Result<OperatorPlan> {
        get(&self.operators, "operator type", kind)?(options, input, &self.extensions)
    }

    /// Makes a sink of the registered `kind`.
    pub fn build_sink(
        &self,
        kind: &str,
        options: &Options,
        input: &SchemaRef,
        context: &Context,
    ) -> Result<Box<dyn Sink>> {
        get(&self.sinks, "sink type", kind)?(options, input, context)
    }
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = self.sources.keys().chain(self.operators.keys()).chain(self.sinks.keys());
        f.debug_list().entries(names).entries(&self.tables).entry(&self.extensions).finish()
    }
}

fn add<F: ?Sized>(factories: &mut Factories<F>, what: &str, info: PartInfo, build: Arc<F>) -> Result<()> {
    if factories.contains_key(info.name) {
        return Err(Error::config(format!("the {what} `{}` is already registered", info.name)));
    }
    factories.insert(info.name, (info, build));
    Ok(())
}

fn get<'a, F: ?Sized>(factories: &'a Factories<F>, what: &str, name: &str) -> Result<&'a F> {
    let unknown = || options::unknown(what, name, factories.keys().copied());
    factories.get(name).map(|(_, build)| &**build).ok_or_else(unknown)
}
