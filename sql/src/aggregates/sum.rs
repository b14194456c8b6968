//! `sum` and `avg`. DataFusion's wrap round when integers overflow, as a few epoch times do, and
//! round floats differently for each batch size.

use std::sync::Arc;

use datafusion::common::DFSchema;
use datafusion::common::exec_datafusion_err;
use datafusion::common::tree_node::Transformed;
use datafusion::common::tree_node::TreeNode;
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::functions_aggregate::{average::avg_udaf, sum::sum_udaf};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Expr, ExprSchemable, GroupsAccumulator, LogicalPlan, Signature,
    Volatility,
};
use datafusion::optimizer::AnalyzerRule;
use lagline_core::arrow::array::{ArrayRef, Float64Array, Int64Array};
use lagline_core::arrow::datatypes::{DataType, FieldRef, Float64Type, Int64Type};

use super::fold::{self, Fold, Groups, Whole};

/// Swaps the functions once their arguments' types are known. Other types, DISTINCT and windows keep DataFusion's.
#[derive(Debug)]
pub(crate) struct ExactSums;

impl AnalyzerRule for ExactSums {
    fn name(&self) -> &str {
        "exact_sums"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let swapped = plan.transform_up_with_subqueries(|plan| {
            let LogicalPlan::Aggregate(aggregate) = &plan else { return Ok(Transformed::no(plan)) };
            let input = aggregate.input.schema().clone();
            plan.map_expressions(|expr| expr.transform_up(|expr| swap(expr, &input)))
        });
        Ok(swapped?.data)
    }
}

/// The sum of integers, the sum of floats and their mean.
pub(crate) fn sum_functions() -> [Arc<AggregateUDF>; 3] {
    [Sum::function("sum", IntegerSum), Sum::function("sum", FloatSum::Total), Sum::function("avg", FloatSum::Mean)]
}

fn swap(mut expr: Expr, input: &DFSchema) -> Result<Transformed<Expr>> {
    let Expr::AggregateFunction(call) = &mut expr else { return Ok(Transformed::no(expr)) };
    let ([argument], false) = (call.params.args.as_slice(), call.params.distinct) else {
        return Ok(Transformed::no(expr));
    };
    let [integer_sum, float_sum, mean] = sum_functions();
    call.func = match argument.get_type(input)? {
        DataType::Int64 if call.func == sum_udaf() => integer_sum,
        DataType::Float64 if call.func == sum_udaf() => float_sum,
        DataType::Float64 if call.func == avg_udaf() => mean,
        _ => return Ok(Transformed::no(expr)),
    };
    Ok(Transformed::yes(expr))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Sum<F> {
    name: &'static str,
    fold: F,
    signature: Signature,
}

impl<F: Fold + Eq + std::hash::Hash> Sum<F> {
    fn function(name: &'static str, fold: F) -> Arc<AggregateUDF> {
        Arc::new(Self { name, fold, signature: Signature::any(1, Volatility::Immutable) }.into())
    }
}

impl<F: Fold + Eq + std::hash::Hash> AggregateUDFImpl for Sum<F> {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(arguments[0].clone())
    }

    fn state_fields(&self, arguments: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(fold::state_fields(arguments.name, arguments.return_type()))
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Whole::new(self.fold.clone())))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(Groups::new(self.fold.clone())))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct IntegerSum;

impl Fold for IntegerSum {
    type Input = Int64Type;
    type Group = Option<i128>;

    fn add(total: &mut Option<i128>, value: i64) {
        *total.get_or_insert(0) += i128::from(value);
    }

    fn save(total: Option<i128>) -> Vec<i64> {
        total.map_or(Vec::new(), |total| vec![(total >> 64) as i64, total as i64])
    }

    fn merge(total: &mut Option<i128>, saved: &[i64]) {
        if let &[high, low] = saved {
            *total.get_or_insert(0) += i128::from(high) << 64 | i128::from(low as u64);
        }
    }

    fn finish(&self, totals: &mut [Option<i128>]) -> Result<ArrayRef> {
        let totals: Result<Int64Array, _> = totals.iter().map(|total| total.map(i64::try_from).transpose()).collect();
        let totals = totals.map_err(|_| {
            exec_datafusion_err!("a sum does not fit in 64 bits; cast its argument to DOUBLE or DECIMAL(38, 0)")
        })?;
        Ok(Arc::new(totals))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum FloatSum {
    Total,
    Mean,
}

/// A sum with twice a float's digits, so that the order of its terms does not show once it is rounded to one.
#[derive(Clone, Debug, Default)]
struct Compensated {
    rounded: f64,
    lost: f64,
    count: f64,
}

impl Compensated {
    /// Knuth's two-sum, which finds the rounding error of an addition exactly.
    fn add(&mut self, value: f64) {
        let rounded = self.rounded + value;
        let taken = rounded - self.rounded;
        self.lost += (self.rounded - (rounded - taken)) + (value - taken);
        self.rounded = rounded;
    }

    fn total(&self) -> f64 {
        if self.rounded.is_finite() { self.rounded + self.lost } else { self.rounded }
    }
}

impl Fold for FloatSum {
    type Input = Float64Type;
    type Group = Compensated;

    fn add(sum: &mut Compensated, value: f64) {
        sum.add(value);
        sum.count += 1.0;
    }

    fn save(sum: Compensated) -> Vec<f64> {
        vec![sum.rounded, sum.lost, sum.count]
    }

    fn merge(sum: &mut Compensated, saved: &[f64]) {
        if let &[rounded, lost, count] = saved {
            sum.add(rounded);
            sum.lost += lost;
            sum.count += count;
        }
    }

    fn finish(&self, sums: &mut [Compensated]) -> Result<ArrayRef> {
        let result = |sum: &Compensated| match self {
            Self::Total => sum.total(),
            Self::Mean => sum.total() / sum.count,
        };
        Ok(Arc::new(Float64Array::from_iter(sums.iter().map(|sum| (sum.count > 0.0).then(|| result(sum))))))
    }
}
