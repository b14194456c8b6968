//! Lets a sort by a dictionary-encoded string spill in time.
//!
//! DataFusion spells such keys out when it merges, but reserves memory only by the size of the encoded batches. So the
//! spelt-out keys travel through the sort as columns of their own, which it does count.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{Column, cast};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use lagline_core::arrow::datatypes::DataType;

type Plan = Arc<dyn ExecutionPlan>;

#[derive(Debug)]
pub(crate) struct WeighTextKeys;

impl PhysicalOptimizerRule for WeighTextKeys {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        plan.transform_up(|plan| {
            // A sort that keeps only its first rows never spills.
            let sort = plan.downcast_ref::<SortExec>().filter(|sort| sort.fetch().is_none());
            Ok(sort.map(weighed).transpose()?.flatten().map_or(Transformed::no(plan), Transformed::yes))
        })
        .data()
    }

    fn name(&self) -> &str {
        "weigh_text_keys"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn weighed(sort: &SortExec) -> Result<Option<Plan>> {
    let schema = sort.input().schema();
    let column =
        |(index, name): (usize, &String)| (Arc::new(Column::new(name, index)) as Arc<dyn PhysicalExpr>, name.clone());
    let own = Vec::from_iter(schema.fields().iter().map(|field| field.name()).enumerate().map(column));
    let mut all = own.clone();
    for key in sort.expr() {
        if let DataType::Dictionary(_, values) = key.expr.data_type(&schema)? {
            all.push((cast(key.expr.clone(), &schema, *values)?, format!("(key {})", all.len())));
        }
    }
    if all.len() == own.len() {
        return Ok(None);
    }
    let input = Arc::new(ProjectionExec::try_new(all, sort.input().clone())?);
    let sort = SortExec::new(sort.expr().clone(), input).with_preserve_partitioning(sort.preserve_partitioning());
    Ok(Some(Arc::new(ProjectionExec::try_new(own, Arc::new(sort))?)))
}
