//! Turns the steps that a session plans for one machine into steps that spread over many.

mod split;
mod tables;

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result as EngineResult;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use lagline::sources::Files;
use lagline::sql::cluster::{Work, to_engine, work_of};
use lagline::{Result, SourceFactory};

pub(crate) use tables::Tables;

use crate::step::{Action, Call, Columns, Share, Step, StepExec};

type Plan = Arc<dyn ExecutionPlan>;

/// It comes before DataFusion's rules, which then add the exchanges that the steps ask for.
#[derive(Debug)]
pub(crate) struct Spread {
    pub(crate) tables: Tables,
    /// The plan inside a node that would send it to the cluster.
    pub(crate) remote_plan: fn(&Plan) -> Option<Plan>,
}

impl Spread {
    fn replacement(&self, node: &Plan) -> Result<Option<Plan>> {
        // An operator's input has been planned as if it were a query of its own.
        if let Some(plan) = (self.remote_plan)(node) {
            return Ok(Some(plan));
        }
        let output = node.schema();
        Ok(Some(match (work_of(&**node), node.children().as_slice()) {
            (Some(Work::Source { kind, scan, .. }), _) if kind == Files::NAME => self.tables.events(scan, output)?,
            (Some(Work::Source { kind, options, .. }), _) => {
                let action = Action::Source { kind: kind.clone(), options: options.clone() };
                Arc::new(StepExec::new(Step::new(action, output), Share::plan(&[Share::default()])?))
            }
            (Some(Work::Derived { table }), _) => self.tables.derived(table, output)?,
            (Some(Work::Operator { name, options, offered }), &[input]) => {
                let call = Call { name: name.clone(), options: options.clone(), offered: Columns(offered.clone()) };
                self.tables.call(call, input.clone(), output)?
            }
            _ => return Ok(None),
        }))
    }
}

impl PhysicalOptimizerRule for Spread {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> EngineResult<Plan> {
        let replace =
            |node| Ok(self.replacement(&node).map_err(to_engine)?.map_or(Transformed::no(node), Transformed::yes));
        Ok(plan.transform_up(replace)?.data)
    }

    fn name(&self) -> &str {
        "spread"
    }

    fn schema_check(&self) -> bool {
        true
    }
}
