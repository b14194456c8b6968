use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use arrow::datatypes::{Field, Schema, SchemaRef};

use super::monitor::{BUILT_IN_TABLES, Monitor, NodeInfo, Role};
use super::recent::RecentOutput;
use crate::context::Shared;
use crate::{
    Context, Error, OperatorFactory, OperatorPlan, Options, Registry, Result, Scan, Settings, Sink, SinkFactory,
    Source, SourceFactory, columns,
};

/// A source or an operator in a [`Pipeline`], to be given to later nodes as an input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Node {
    pipeline: u64,
    pub(super) index: usize,
}

pub(super) enum Part {
    Source { source: Box<dyn Source>, narrowed: bool },
    Operator(OperatorPlan),
    Sink(Box<dyn Sink>),
}

impl Part {
    pub(super) fn source(source: Box<dyn Source>) -> Self {
        Self::Source { source, narrowed: false }
    }
}

/// A graph of sources, operators and sinks. Each node is checked as it is added.
///
/// ```
/// use lagline_core::events::{self, Event, EventBuilder, Kind};
/// use lagline_core::{BatchSource, Pipeline};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> lagline_core::Result<()> {
/// let mut rows = EventBuilder::new();
/// rows.push(&Event::new(Kind::Step, "step"))?;
///
/// let mut pipeline = Pipeline::new();
/// pipeline.source_instance("steps", BatchSource::new(events::schema(), [rows.finish()?]))?;
/// let monitor = pipeline.run().await?;
/// assert_eq!(monitor.table("steps")?[0].num_rows(), 1);
/// # Ok(()) }
/// ```
pub struct Pipeline {
    /// Tells its nodes from those of other pipelines.
    id: u64,
    shared: Shared,
    pub(super) settings: Settings,
    /// Inputs come before the nodes that read them, so the graph has no cycle.
    pub(super) nodes: Vec<Arc<NodeInfo>>,
    pub(super) parts: Vec<Part>,
}

impl Default for Pipeline {
    fn default() -> Self {
        Self::with_settings(Settings::default())
    }
}

impl Pipeline {
    /// An empty pipeline with the default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// An empty pipeline.
    pub fn with_settings(settings: Settings) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let (id, shared) = (NEXT_ID.fetch_add(1, Relaxed), Shared::default());
        Self { id, shared, settings: settings.normalized(), nodes: Vec::new(), parts: Vec::new() }
    }

    /// Adds a source, from its options.
    pub fn source<F: SourceFactory>(&mut self, name: &str, factory: F) -> Result<Node> {
        let factory = factory.with_extensions(&self.settings.extensions);
        self.add(name, F::NAME, &[], |_, context| factory.build(context).map(Part::source))
    }

    /// Adds a source that the caller has made.
    pub fn source_instance(&mut self, name: &str, source: impl Source) -> Result<Node> {
        self.add(name, "custom", &[], |_, _| Ok(Part::source(Box::new(source))))
    }

    /// Adds a source of a registered kind, and offers it to skip what `scan` does not need.
    pub fn registered_source(
        &mut self,
        name: &str,
        registry: &Registry,
        kind: &str,
        options: &Options,
        scan: &Scan,
    ) -> Result<Node> {
        self.add(name, kind, &[], |_, context| {
            let mut source = registry.build_source(kind, options, context)?;
            let narrowed = *scan != Scan::default();
            if narrowed {
                source.narrow(scan);
            }
            Ok(Part::Source { source, narrowed })
        })
    }

    /// Offers a source that was added earlier to skip what `scan` does not need. Only the first offer counts.
    ///
    /// Its readers may then get fewer columns than its [`schema`](Self::schema) has.
    pub fn narrow(&mut self, node: Node, scan: &Scan) -> Result<()> {
        self.info(node)?;
        if let Part::Source { source, narrowed: narrowed @ false } = &mut self.parts[node.index] {
            source.narrow(scan);
            *narrowed = true;
        }
        Ok(())
    }

    /// Adds an operator, from its options. Several inputs must have the same columns.
    pub fn operator<F: OperatorFactory>(&mut self, name: &str, inputs: &[Node], factory: F) -> Result<Node> {
        let factory = factory.with_extensions(&self.settings.extensions);
        self.add_operator(name, F::NAME, inputs, |input| factory.plan(input))
    }

    /// Adds an operator of a registered kind.
    pub fn registered_operator(
        &mut self,
        name: &str,
        inputs: &[Node],
        registry: &Registry,
        kind: &str,
        options: &Options,
    ) -> Result<Node> {
        self.add_operator(name, kind, inputs, |input| registry.plan_operator(kind, options, input))
    }

    /// Adds an operator that the caller has planned.
    pub fn operator_instance(&mut self, name: &str, inputs: &[Node], plan: OperatorPlan) -> Result<Node> {
        self.add_operator(name, "custom", inputs, |_| Ok(plan))
    }

    /// Adds a sink, from its options. Several inputs must have the same columns.
    pub fn sink<F: SinkFactory>(&mut self, name: &str, inputs: &[Node], factory: F) -> Result<()> {
        self.add(name, F::NAME, inputs, |input, context| factory.build(input?, context).map(Part::Sink)).map(drop)
    }

    /// Adds a sink of a registered kind.
    pub fn registered_sink(
        &mut self,
        name: &str,
        inputs: &[Node],
        registry: &Registry,
        kind: &str,
        options: &Options,
    ) -> Result<()> {
        self.add(name, kind, inputs, |input, context| {
            registry.build_sink(kind, options, input?, context).map(Part::Sink)
        })
        .map(drop)
    }

    /// Adds a sink that the caller has made.
    pub fn sink_instance(&mut self, name: &str, inputs: &[Node], sink: impl Sink) -> Result<()> {
        self.add(name, "custom", inputs, |input, _| input.map(|_| Part::Sink(Box::new(sink)))).map(drop)
    }

    /// The source or operator called `name`.
    pub fn node(&self, name: &str) -> Option<Node> {
        let index = self.nodes.iter().position(|node| node.name == name && node.role != Role::Sink)?;
        Some(Node { pipeline: self.id, index })
    }

    /// The columns that `node` emits.
    pub fn schema(&self, node: Node) -> Result<SchemaRef> {
        Ok(self.info(node)?.schema.clone())
    }

    /// A view into the nodes added so far, which stays valid while they run and afterwards.
    pub fn monitor(&self) -> Monitor {
        Monitor { nodes: self.nodes.as_slice().into() }
    }

    pub(super) fn info(&self, node: Node) -> Result<&NodeInfo> {
        let info = self.nodes.get(node.index).filter(|_| node.pipeline == self.id);
        info.map(Arc::as_ref).ok_or_else(|| Error::config("an input belongs to another pipeline"))
    }

    fn add_operator(
        &mut self,
        name: &str,
        kind: &str,
        inputs: &[Node],
        plan: impl FnOnce(&SchemaRef) -> Result<OperatorPlan>,
    ) -> Result<Node> {
        let input = self.check_name(name).and_then(|()| self.input_schema(inputs)?.ok_or_else(no_input));
        let plan = input.and_then(|input| plan(&input)).map_err(|error| error.in_node(name))?;
        self.add_staged(name, kind, inputs, plan)
    }

    pub(super) fn add(
        &mut self,
        name: &str,
        kind: &str,
        inputs: &[Node],
        build: impl FnOnce(Result<&SchemaRef>, &Context) -> Result<Part>,
    ) -> Result<Node> {
        let context = Context::new(self.settings.clone()).sharing(&self.shared);
        let checked = self.check_name(name).and_then(|()| {
            let input = self.input_schema(inputs)?;
            let part = build(input.as_ref().ok_or_else(no_input), &context)?;
            let input = input.unwrap_or_else(|| Arc::new(Schema::empty()));
            let (role, schema) = match &part {
                Part::Source { source, .. } => (Role::Source, source.schema()),
                Part::Operator(plan) => (Role::Operator, check_plan(plan, &input)?),
                Part::Sink(_) => (Role::Sink, input),
            };
            Ok((part, role, schema))
        });
        let (part, role, schema) = checked.map_err(|error| error.in_node(name))?;
        self.parts.push(part);
        self.nodes.push(Arc::new(NodeInfo {
            name: name.into(),
            kind: kind.into(),
            role,
            schema,
            inputs: inputs.iter().map(|input| input.index).collect(),
            recent: RecentOutput::new(self.settings.snapshot_bytes),
            context,
        }));
        Ok(Node { pipeline: self.id, index: self.nodes.len() - 1 })
    }

    fn check_name(&self, name: &str) -> Result<()> {
        if BUILT_IN_TABLES.contains(&name) {
            return Err(Error::config("that name belongs to a built-in table; choose another"));
        }
        if self.nodes.iter().any(|node| node.name == name) {
            return Err(Error::config("another node has that name"));
        }
        Ok(())
    }

    /// The columns that all inputs share; each may be null if it may in any input.
    fn input_schema(&self, inputs: &[Node]) -> Result<Option<SchemaRef>> {
        let Some(&first) = inputs.first() else { return Ok(None) };
        let first = self.info(first)?;
        let mut fields: Vec<Field> = first.schema.fields().iter().map(|field| field.as_ref().clone()).collect();
        for (position, &input) in inputs.iter().enumerate().skip(1) {
            let other = self.info(input)?;
            if inputs[..position].contains(&input) {
                return Err(Error::config(format!("the input `{}` is named twice", other.name)));
            }
            if let Some(difference) = schema_difference(&first.schema, &other.schema) {
                let (a, b) = (&first.name, &other.name);
                return Err(Error::config(format!("the inputs `{a}` and `{b}` have different columns: {difference}")));
            }
            for (field, theirs) in fields.iter_mut().zip(other.schema.fields()) {
                field.set_nullable(field.is_nullable() || theirs.is_nullable());
            }
        }
        Ok(Some(Arc::new(Schema::new_with_metadata(fields, first.schema.metadata().clone()))))
    }
}

fn no_input() -> Error {
    Error::config("it needs at least one input")
}

fn check_plan(plan: &OperatorPlan, input: &Schema) -> Result<SchemaRef> {
    for column in plan.input_columns().iter().flatten().chain(&plan.keys).chain(&plan.order) {
        columns::field(input, column)?;
    }
    for column in &plan.output_order {
        columns::field(plan.schema(), column)?;
    }
    Ok(plan.schema().clone())
}

/// The first column in which two schemas differ, by name or type.
pub(super) fn schema_difference(a: &Schema, b: &Schema) -> Option<String> {
    fn column(schema: &Schema, index: usize) -> Option<(&String, &arrow::datatypes::DataType)> {
        schema.fields().get(index).map(|field| (field.name(), field.data_type()))
    }
    let index = (0..a.fields().len().max(b.fields().len())).find(|&index| column(a, index) != column(b, index))?;
    let describe = |schema| column(schema, index).map_or("nothing".into(), |(name, kind)| format!("`{name}` ({kind})"));
    Some(format!("{} against {}", describe(a), describe(b)))
}
