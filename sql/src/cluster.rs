//! What `lagline-cluster` needs in order to run a session's plans on other machines. This interface is not promised.

use std::sync::Arc;

use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::AggregateUDF;
use datafusion::optimizer::OptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use lagline_core::arrow::datatypes::SchemaRef;
use lagline_core::{Options, Scan};

pub use crate::error::{describe, from_engine, to_engine};
pub use crate::exec::conform;

use crate::Session;
use crate::aggregates::{NumberTextKeys, quantile_function, sum_functions};
use crate::exec::LaglineExec;
pub use crate::short_name::short_name_function;
use crate::sorting::WeighTextKeys;

/// What one of lagline's steps in a physical plan does, in terms that another process can act on.
#[derive(Clone, Debug)]
pub enum Work {
    /// Reads a registered source.
    Source {
        /// Its type.
        kind: String,
        /// Its options.
        options: Options,
        /// What the query needs of it.
        scan: Scan,
    },
    /// Computes a table from `events`.
    Derived {
        /// Its name in the registry.
        table: String,
    },
    /// Runs a registered operator over the step's one input.
    Operator {
        /// Its type.
        name: String,
        /// Its options.
        options: Options,
        /// The columns that it was planned against. The input has only those that it reads.
        offered: SchemaRef,
    },
    /// Yields what only this process knows.
    Local,
}

/// What `step` does, if it is one of lagline's.
pub fn work_of(step: &dyn ExecutionPlan) -> Option<&Work> {
    step.downcast_ref::<LaglineExec>().map(|step| &step.work)
}

/// The aggregates that stand in for DataFusion's, under the same names.
pub fn aggregates() -> Vec<Arc<AggregateUDF>> {
    sum_functions().into_iter().chain([Arc::new(quantile_function())]).collect()
}

/// Lets `change` alter how `session` plans, once the rules that hold only within one process are gone.
pub fn replan(session: &Session, change: impl FnOnce(SessionState) -> SessionState) {
    session.engine.remove_optimizer_rule(NumberTextKeys.name());
    // The executors may have a memory limit where the client has none.
    let state = SessionStateBuilder::new_from_existing(session.engine.state());
    let state = state.with_physical_optimizer_rule(Arc::new(WeighTextKeys)).build();
    *session.engine.state_ref().write() = change(state);
}
