//! What a confined session refuses.

use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::SQLOptions;
use lagline_core::{Error, Options, Registry, Result};

/// Refuses a plan that changes anything, also under an EXPLAIN or in a subquery.
pub(crate) fn check_plan(plan: &LogicalPlan) -> Result<()> {
    let only_queries = SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false);
    let refusal = "only queries are answered here: a statement cannot create, change or set anything";
    only_queries.verify_plan(plan).map_err(|_| Error::config(refusal))
}

/// Refuses an option that names a file, before the operator can open it.
pub(crate) fn check_options(registry: &Registry, operator: &str, options: &Options) -> Result<()> {
    let part = registry.operators().into_iter().find(|part| part.name == operator);
    match part.iter().flat_map(|part| part.file_options).find(|name| options.contains_key(**name)) {
        Some(name) => Err(Error::config(format!("option `{name}` names a file, which a query cannot do here"))),
        None => Ok(()),
    }
}
