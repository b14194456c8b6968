//! For a program that runs a session's plans on other machines, as `lagline-cluster` does.
//!
//! It exposes DataFusion's types, so it changes with DataFusion's major version.

use std::sync::Arc;

use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::{AggregateUDF, ScalarUDF};
use datafusion::optimizer::OptimizerRule;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use lagline_core::Registry;

pub use crate::error::{describe, from_engine, to_engine};
pub use crate::exec::conform;
pub use crate::memory::default_memory_limit;
pub use crate::work::Work;

use crate::Session;
use crate::aggregates::{NumberTextKeys, sum_functions};
use crate::arithmetic::checked_functions;
use crate::exec::LaglineExec;
use crate::function::{Functions, Udf};
use crate::memory::WeighWindows;

/// What `step` does, if it is one of lagline's.
pub fn work_of(step: &dyn ExecutionPlan) -> Option<&Work> {
    step.downcast_ref::<LaglineExec>().map(|step| &step.work)
}

/// The scalar and the aggregate functions that a session's plan may call, beside DataFusion's or in their place.
pub fn functions(registry: &Registry) -> (Vec<Arc<ScalarUDF>>, Vec<Arc<AggregateUDF>>) {
    let mut scalars = Vec::from_iter(checked_functions().into_iter().map(Arc::new));
    let mut aggregates = Vec::from(sum_functions());
    for function in registry.functions() {
        match function.udf.clone() {
            Udf::Scalar(udf) => scalars.push(Arc::new(udf)),
            Udf::Aggregate(udf) => aggregates.push(Arc::new(udf)),
        }
    }
    (scalars, aggregates)
}

/// Lets `change` alter how `session` plans, once the rules that hold only within one process are gone.
pub fn replan(session: &Session, change: impl FnOnce(SessionState) -> SessionState) {
    session.engine.remove_optimizer_rule(NumberTextKeys.name());
    let state = session.engine.state();
    let rules = state.physical_optimizers().iter().filter(|rule| rule.name() != WeighWindows.name()).cloned().collect();
    let state = SessionStateBuilder::new_from_existing(state).with_physical_optimizer_rules(rules).build();
    *session.engine.state_ref().write() = change(state);
}
