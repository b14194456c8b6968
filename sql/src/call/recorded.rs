//! Keeps the diagnosis off the events of recorded and thinned jobs, of which a store has only some.
//!
//! Where a call's input only chooses jobs, ranks and steps, the stored table takes the place of the events.

use std::sync::Arc;

use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::error::Result as EngineResult;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, col};
use lagline_core::{Error, Result, Scan};
use lagline_jobs::{self as jobs, JobId};

use crate::error::from_engine;
use crate::pushdown;
use crate::tables::{SourceTable, graph};

const STEP: &str = "step";
/// These mean the same in the events and in the table that is derived from them.
const CHOICES: [&str; 4] = [jobs::NAME, jobs::RUN, "rank", STEP];

/// The derived `table` of the rows that `input` chooses; `None` if `input` lacks no events of any job.
pub(super) fn stored_instead(input: &LogicalPlan, table: &str) -> Result<Option<LogicalPlan>> {
    visit(input, table, &mut Vec::new(), true)
}

/// `conditions` hold for all rows that get from `plan` to the call. `is_plain` says that nothing else is done to them.
fn visit(plan: &LogicalPlan, table: &str, conditions: &mut Vec<Expr>, is_plain: bool) -> Result<Option<LogicalPlan>> {
    match plan {
        LogicalPlan::Filter(filter) => {
            conditions.extend(split_conjunction(&filter.predicate).into_iter().cloned().map(unnormalize_col));
            visit(&filter.input, table, conditions, is_plain)
        }
        LogicalPlan::SubqueryAlias(alias) => visit(&alias.input, table, conditions, is_plain),
        LogicalPlan::Projection(projection) if projection.expr.iter().all(|expr| expr.try_as_col().is_some()) => {
            let keeps_all = projection.expr.len() == projection.input.schema().fields().len();
            visit(&projection.input, table, conditions, is_plain && keeps_all)
        }
        LogicalPlan::TableScan(scan) => {
            let Ok(provider) = source_as_provider(&scan.source) else { return Ok(None) };
            let Some(source) = provider.downcast_ref::<SourceTable>() else { return Ok(None) };
            of_source(source, table, conditions, is_plain)
        }
        _ => plan.inputs().into_iter().try_fold(None, |_, input| visit(input, table, &mut Vec::new(), false)),
    }
}

fn of_source(source: &SourceTable, table: &str, conditions: &[Expr], is_plain: bool) -> Result<Option<LogicalPlan>> {
    let Some(derived) = graph::derived_table(source, table) else { return Ok(None) };
    let scan = Scan::new(None, conditions.iter().filter_map(|it| pushdown::filter(it, &source.schema)).collect());
    let is_chosen = |job: &JobId| scan.admits(jobs::NAME, job.name.as_str()) && scan.admits(jobs::RUN, job.run);
    let Some(job) = source.stored_jobs(table, &derived.schema)?.into_iter().find(is_chosen) else { return Ok(None) };
    let is_choice = |condition: &Expr| condition.column_refs().iter().all(|column| CHOICES.contains(&column.name()));
    if !is_plain || !conditions.iter().all(is_choice) {
        return Err(Error::config(format!(
            "the store has only some events of job `{job}`; choose by job, rank and step alone, or read `{table}`"
        )));
    }
    // Rows with no step say where a rank ran, and what it was waiting for.
    let widened = |condition: &Expr| match condition.column_refs().iter().any(|column| column.name() == STEP) {
        true => condition.clone().or(col(STEP).is_null()),
        false => condition.clone(),
    };
    let build = || -> EngineResult<LogicalPlan> {
        let all = LogicalPlanBuilder::scan(table, provider_as_source(Arc::new(derived)), None)?;
        conditions.iter().map(widened).try_fold(all, LogicalPlanBuilder::filter)?.build()
    };
    build().map(Some).map_err(from_engine)
}
