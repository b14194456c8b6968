//! Operators and sources as table functions.
//!
//! DataFusion's own table functions take neither a table nor named options, so calls are planned here.

mod arguments;
mod recorded;
mod table_argument;

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::TableReference;
use datafusion::config::ConfigOptions;
use datafusion::datasource::provider_as_source;
use datafusion::error::Result as EngineResult;
use datafusion::logical_expr::planner::{PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::optimizer::AnalyzerRule;
use datafusion::optimizer::analyzer::type_coercion::TypeCoercion;
use datafusion::sql::sqlparser::ast::{Expr, FunctionArg, FunctionArgExpr, ObjectName, Query, TableFactor};
use lagline_core::{Error, Registry, Result, Settings};

pub(crate) use table_argument::tables_to_subqueries;

use crate::confinement;
use crate::error::{from_engine, to_engine};
use crate::tables::{OperatorTable, SourceTable};

/// The names of the registry's table functions.
pub(crate) fn function_names(registry: &Registry) -> impl Iterator<Item = &'static str> {
    registry.operators().into_iter().chain(registry.sources()).filter(|part| part.in_sql).map(|part| part.name)
}

/// The one among `known` that a call names. As with any SQL function, case does not matter.
pub(crate) fn called<'a>(name: &ObjectName, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let [name] = name.0.as_slice() else { return None };
    let name = &name.as_ident()?.value;
    known.into_iter().find(|known| known.eq_ignore_ascii_case(name))
}

fn called_operator(name: &ObjectName, registry: &Registry) -> Option<&'static str> {
    called(name, registry.operators().iter().map(|part| part.name))
}

#[derive(Debug)]
pub(crate) struct CallPlanner {
    pub(crate) registry: Arc<Registry>,
    pub(crate) settings: Settings,
    pub(crate) is_confined: bool,
}

impl RelationPlanner for CallPlanner {
    fn plan_relation(
        &self,
        relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> EngineResult<RelationPlanning> {
        let TableFactor::Table { name, alias, args: Some(call), .. } = &relation else {
            return Ok(RelationPlanning::Original(Box::new(relation)));
        };
        let Some(function) = called(name, function_names(&self.registry)) else {
            return Ok(RelationPlanning::Original(Box::new(relation)));
        };
        let plan = match (called_operator(name, &self.registry), call.args.as_slice()) {
            (None, options) => self.source(function, options),
            (Some(_), [FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Subquery(input))), options @ ..]) => {
                let input = plan_input(input, context)?;
                self.operator(function, input, options, context.context_provider().options())
            }
            (Some(_), _) => Err(Error::config(format!(
                "the first argument must be a table or a subquery, as in {function}(events)"
            ))),
        };
        let plan = plan.map_err(|error| to_engine(Error::config(format!("{function}: {error}"))))?;
        Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(plan, alias.clone()))))
    }
}

impl CallPlanner {
    fn source(&self, kind: &str, options: &[FunctionArg]) -> Result<LogicalPlan> {
        scan(kind, SourceTable::new(&self.registry, &self.settings, kind, arguments::options(options)?)?)
    }

    fn operator(
        &self,
        kind: &str,
        input: LogicalPlan,
        options: &[FunctionArg],
        config: &ConfigOptions,
    ) -> Result<LogicalPlan> {
        let options = arguments::options(options)?;
        if self.is_confined {
            confinement::check_options(&self.registry, kind, &options)?;
            // The check of the whole plan takes this call for a table, and does not look inside.
            confinement::check_plan(&input)?;
        }
        let over = |input: LogicalPlan| {
            // Until types are coerced, a UNION claims those of its first branch.
            let input = TypeCoercion::new().analyze(input, config).map_err(from_engine)?;
            OperatorTable::new(&self.registry, &self.settings, kind, &options, input)
        };
        let table = over(input.clone())?;
        let Some((derived, does_more)) = table.plan.first_stage() else { return scan(kind, table) };
        match recorded::stored_instead(&input, derived)? {
            Some(stored) if does_more => scan(kind, over(stored)?),
            Some(stored) => {
                LogicalPlanBuilder::from(stored).alias(kind).and_then(LogicalPlanBuilder::build).map_err(from_engine)
            }
            None => scan(kind, table),
        }
    }
}

fn scan(function: &str, table: impl TableProvider) -> Result<LogicalPlan> {
    let scan = LogicalPlanBuilder::scan(TableReference::bare(function), provider_as_source(Arc::new(table)), None);
    scan.and_then(LogicalPlanBuilder::build).map_err(from_engine)
}

fn plan_input(query: &Query, context: &mut dyn RelationPlannerContext) -> EngineResult<LogicalPlan> {
    let subquery = Box::new(query.clone());
    context.plan(TableFactor::Derived { lateral: false, subquery, alias: None, sample: None })
}
