//! The output of an operator over a subquery.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Column, project_schema};
use datafusion::error::Result as EngineResult;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, TableType};
use datafusion::physical_plan::ExecutionPlan;
use futures::{StreamExt, TryStreamExt, stream};
use lagline_core::arrow::datatypes::{Field, Schema, SchemaRef};
use lagline_core::{BatchSource, Error, Message, OperatorPlan, Options, Pipeline, Registry, Result, Settings, columns};

use super::without_node_named;
use crate::error::from_engine;
use crate::exec::{Batches, LaglineExec, conform};
use crate::work::Work;

/// No operator can have this name, so it cannot clash with the operator's node.
const INPUT: &str = "(input)";

/// To the optimizer this is a table like any other, so nothing outside the call can be pushed into its input.
#[derive(Clone, Debug)]
pub(crate) struct OperatorTable {
    name: String,
    work: Work,
    pub(crate) plan: OperatorPlan,
    input: LogicalPlan,
    input_schema: SchemaRef,
    settings: Settings,
}

impl OperatorTable {
    /// Checks the options against `input`, whose types must be final, and drops the columns that go unread.
    pub(crate) fn new(
        registry: &Registry,
        settings: &Settings,
        name: &str,
        options: &Options,
        input: LogicalPlan,
    ) -> Result<Self> {
        let offered = nullable_schema(&input);
        let plan = registry.plan_operator(name, options, &offered)?;
        let wanted = plan.input_columns();
        for column in wanted.iter().flatten() {
            columns::field(&offered, column)?;
        }
        let mut read = input.schema().columns();
        read.retain(|column| wanted.as_ref().is_none_or(|wanted| wanted.contains(&column.name)));
        refuse_repeated_names(&read)?;
        let input = LogicalPlanBuilder::from(input).project(read.into_iter().map(Expr::Column));
        let input = input.and_then(LogicalPlanBuilder::build).map_err(from_engine)?;
        let (input_schema, settings) = (nullable_schema(&input), settings.clone());
        let work = Work::Operator { name: name.into(), options: options.clone(), offered };
        Ok(Self { name: name.into(), work, plan, input, input_schema, settings })
    }
}

/// The output of the operator `node` over `rows`, which have the columns of `schema`.
pub(super) fn apply(
    (node, plan): (&str, OperatorPlan),
    (rows, schema): (Batches, SchemaRef),
    settings: &Settings,
) -> Result<Batches> {
    let source =
        BatchSource::from_stream(schema.clone(), rows.map(move |batch| conform(&batch?, &schema).map(Message::Batch)));
    let mut pipeline = Pipeline::with_settings(settings.clone());
    let input = pipeline.source_instance(INPUT, source)?;
    let output = pipeline.operator_instance(node, &[input], plan)?;
    Ok(pipeline.stream(output)?.map_err(|error| without_node_named(INPUT, error)).boxed())
}

#[async_trait]
impl TableProvider for OperatorTable {
    fn schema(&self) -> SchemaRef {
        self.plan.schema().clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _filters: &[Expr],
        _limit: Option<usize>,
    ) -> EngineResult<Arc<dyn ExecutionPlan>> {
        let input = session.create_physical_plan(&self.input).await?;
        let (label, schema) = (format!("operator {}", self.name), project_schema(self.plan.schema(), projection)?);
        let Self { name, work, plan, input_schema, settings, .. } = self.clone();
        Ok(LaglineExec::plan(label, work, schema, vec![input], move |inputs| {
            let rows = stream::iter(inputs).flatten().boxed();
            apply((&format!("{name}()"), plan.clone()), (rows, input_schema.clone()), &settings)
        }))
    }
}

/// The optimizer may change its mind on which columns can be null, so an operator is told that all can.
fn nullable_schema(plan: &LogicalPlan) -> SchemaRef {
    let fields = plan.schema().fields().iter().map(|field| field.as_ref().clone().with_nullable(true));
    Arc::new(Schema::new(fields.collect::<Vec<Field>>()))
}

fn refuse_repeated_names(columns: &[Column]) -> Result<()> {
    for (position, Column { name, .. }) in columns.iter().enumerate() {
        if columns[..position].iter().any(|earlier| earlier.name == *name) {
            return Err(Error::config(format!("its input has two columns named `{name}`; rename one with AS")));
        }
    }
    Ok(())
}
