//! `sum` and `avg`. DataFusion's wrap round when integers overflow, as a few epoch times do, and
//! round floats differently for each batch size.

use std::sync::Arc;

use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::functions_aggregate::{average::avg_udaf, sum::sum_udaf};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Expr, ExprSchemable, GroupsAccumulator, LogicalPlan, ReversedUDAF,
    Signature, Volatility, WindowFunctionDefinition,
};
use datafusion::optimizer::AnalyzerRule;
use lagline_core::arrow::array::{ArrayRef, ArrowPrimitiveType, Float64Array, Int64Array};
use lagline_core::arrow::datatypes::{DataType, FieldRef, Float64Type, Int64Type};

use super::fold::{self, Fold, Groups, Moving, Whole};
use super::wide_sum::{Distinct, Total, WideSum, too_large};

/// Swaps the functions once their arguments' types are known.
#[derive(Debug)]
pub(crate) struct ExactSums;

impl AnalyzerRule for ExactSums {
    fn name(&self) -> &str {
        "exact_sums"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let swapped = plan.transform_up_with_subqueries(|plan| {
            let (LogicalPlan::Aggregate(_) | LogicalPlan::Window(_)) = &plan else { return Ok(Transformed::no(plan)) };
            let input = plan.inputs()[0].schema().clone();
            plan.map_expressions(|expr| expr.transform_up(|expr| swap(expr, &input)))
        });
        Ok(swapped?.data)
    }
}

/// The sum and the mean.
pub(crate) fn sum_functions() -> [Arc<AggregateUDF>; 2] {
    [false, true].map(|is_mean| Arc::new(Sum { is_mean, signature: Signature::any(1, Volatility::Immutable) }.into()))
}

fn swap(mut expr: Expr, input: &DFSchema) -> Result<Transformed<Expr>> {
    let (function, arguments, is_distinct) = match &mut expr {
        Expr::AggregateFunction(call) => (&mut call.func, &call.params.args, call.params.distinct),
        Expr::WindowFunction(call) => match &mut call.fun {
            WindowFunctionDefinition::AggregateUDF(function) => (function, &call.params.args, call.params.distinct),
            WindowFunctionDefinition::WindowUDF(_) => return Ok(Transformed::no(expr)),
        },
        _ => return Ok(Transformed::no(expr)),
    };
    let is_mean = *function == avg_udaf();
    let is_swapped = (is_mean || *function == sum_udaf())
        && match arguments[0].get_type(input)? {
            DataType::Int64 | DataType::UInt64 | DataType::Duration(_) => true,
            DataType::Float64 => !is_distinct,
            // DataFusion's mean of decimals adds them up in a wider type.
            other => other.is_decimal() && !is_mean,
        };
    if is_swapped {
        *function = sum_functions()[usize::from(is_mean)].clone();
    }
    Ok(Transformed::new_transformed(expr, is_swapped))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Sum {
    is_mean: bool,
    signature: Signature,
}

/// A [`Fold`] of any type.
trait Accumulators {
    fn saved_type(&self) -> DataType;
    fn whole(&self) -> Box<dyn Accumulator>;
    fn moving(&self) -> Box<dyn Accumulator>;
    fn groups(&self) -> Box<dyn GroupsAccumulator>;
}

impl<F: Fold> Accumulators for F {
    fn saved_type(&self) -> DataType {
        F::Input::DATA_TYPE
    }

    fn whole(&self) -> Box<dyn Accumulator> {
        Box::new(Whole::new(self.clone()))
    }

    fn moving(&self) -> Box<dyn Accumulator> {
        Box::new(Moving::new(self.clone()))
    }

    fn groups(&self) -> Box<dyn GroupsAccumulator> {
        Box::new(Groups::new(self.clone()))
    }
}

impl Sum {
    /// It is chosen this late because the optimizer may turn DISTINCT into a GROUP BY.
    fn fold(&self, result: &DataType, is_distinct: bool) -> Box<dyn Accumulators> {
        match result {
            DataType::Float64 => Box::new(if self.is_mean { FloatSum::Mean } else { FloatSum::Total }),
            _ if is_distinct => Box::new(WideSum::<Distinct>::new(result, self.is_mean)),
            DataType::Int64 => Box::new(IntegerSum),
            _ => Box::new(WideSum::<Total>::new(result, self.is_mean)),
        }
    }
}

impl AggregateUDFImpl for Sum {
    fn name(&self) -> &str {
        if self.is_mean { "avg" } else { "sum" }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        sum_udaf().return_type(arguments)
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        ReversedUDAF::Identical
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(fold::state_fields(call.name, &self.fold(call.return_type(), call.is_distinct).saved_type()))
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(self.fold(call.return_type(), call.is_distinct).whole())
    }

    fn create_sliding_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(self.fold(call.return_type(), call.is_distinct).moving())
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(self.fold(call.return_type(), call.is_distinct).groups())
    }
}

/// The usual sum, which is faster than a [`WideSum`].
#[derive(Clone, Debug)]
struct IntegerSum;

impl Fold for IntegerSum {
    type Input = Int64Type;
    /// The total, and the count of its terms.
    type Group = (i128, i64);

    fn add((total, count): &mut (i128, i64), value: i64) {
        (*total, *count) = (*total + i128::from(value), *count + 1);
    }

    fn remove((total, count): &mut (i128, i64), value: i64) -> bool {
        (*total, *count) = (*total - i128::from(value), *count - 1);
        true
    }

    fn save((total, count): (i128, i64)) -> Vec<i64> {
        vec![(total >> 64) as i64, total as i64, count]
    }

    fn merge((total, count): &mut (i128, i64), saved: &[i64]) {
        if let &[high, low, terms] = saved {
            (*total, *count) = (*total + (i128::from(high) << 64 | i128::from(low as u64)), *count + terms);
        }
    }

    fn finish(&self, groups: &mut [(i128, i64)]) -> Result<ArrayRef> {
        let totals = groups.iter().map(|&(total, count)| (count > 0).then(|| i64::try_from(total)).transpose());
        Ok(Arc::new(totals.collect::<Result<Int64Array, _>>().map_err(|_| too_large(&DataType::Int64))?))
    }
}

#[derive(Clone, Debug)]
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

    fn remove(sum: &mut Compensated, value: f64) -> bool {
        sum.add(-value);
        sum.count -= 1.0;
        sum.rounded.is_finite()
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
