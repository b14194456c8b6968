//! `percentile_cont`, also called `quantile_cont`. DataFusion's cuts the weight between two values to six
//! digits, sorts the whole input for WITHIN GROUP, and takes no list of fractions.

use std::sync::Arc;

use datafusion::common::{ScalarValue, not_impl_err, plan_datafusion_err, plan_err};
use datafusion::error::Result;
use datafusion::functions_aggregate::percentile_cont::percentile_cont_udaf;
use datafusion::logical_expr::function::{AccumulatorArgs, AggregateFunctionSimplification, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Expr, GroupsAccumulator, Signature, Volatility, lit,
};
use datafusion::physical_expr::expressions::Literal;
use lagline_core::arrow::array::{ArrayRef, AsArray, Float64Array, ListArray};
use lagline_core::arrow::datatypes::{DataType, FieldRef, Float64Type};

use super::fold::{self, Fold, Groups, Whole};

pub(crate) fn quantile_function() -> AggregateUDF {
    Quantile { aliases: ["quantile_cont".into()], signature: Signature::user_defined(Volatility::Immutable) }.into()
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Quantile {
    aliases: [String; 1],
    signature: Signature,
}

impl AggregateUDFImpl for Quantile {
    fn name(&self) -> &str {
        "percentile_cont"
    }

    fn aliases(&self) -> &[String] {
        &self.aliases
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, arguments: &[DataType]) -> Result<Vec<DataType>> {
        let is_number = |data_type: &DataType| data_type.is_numeric() || data_type.is_null();
        match arguments {
            [value, fraction] if is_number(value) && is_number(fraction) => Ok(vec![DataType::Float64; 2]),
            [value, DataType::List(fraction)] if is_number(value) && is_number(fraction.data_type()) => {
                Ok(vec![DataType::Float64, DataType::new_list(DataType::Float64, true)])
            }
            _ => plan_err!("it takes numbers, and a fraction or a list of fractions"),
        }
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(arguments[1].clone())
    }

    fn supports_within_group_clause(&self) -> bool {
        true
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    /// A plan that is sent to a cluster loses an order that does not count, so DESC goes into the fractions.
    fn simplify(&self) -> Option<AggregateFunctionSimplification> {
        Some(Box::new(|mut call, _| {
            let is_descending = call.params.order_by.first().is_some_and(|order| !order.asc);
            if let Some(fractions) = call.params.args[1].as_literal().filter(|_| is_descending).and_then(mirrored) {
                (call.params.args[1], call.params.order_by) = (lit(fractions), Vec::new());
            }
            Ok(Expr::AggregateFunction(call))
        }))
    }

    fn state_fields(&self, arguments: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(fold::state_fields(arguments.name, &DataType::Float64))
    }

    fn accumulator(&self, arguments: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        if arguments.is_distinct {
            return built_in(arguments);
        }
        Ok(Box::new(Whole::new(Fractions::of(&arguments)?)))
    }

    fn create_sliding_accumulator(&self, arguments: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        built_in(arguments)
    }

    fn groups_accumulator_supported(&self, arguments: AccumulatorArgs) -> bool {
        !arguments.is_distinct
    }

    fn create_groups_accumulator(&self, arguments: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(Groups::new(Fractions::of(&arguments)?)))
    }
}

/// The same quantiles, counted from the other end.
fn mirrored(fractions: &ScalarValue) -> Option<ScalarValue> {
    let mirror = |fraction: Option<f64>| ScalarValue::Float64(fraction.map(|fraction| 1.0 - fraction));
    match fractions {
        ScalarValue::Float64(fraction) => Some(mirror(*fraction)),
        ScalarValue::List(list) => {
            let fractions = Vec::from_iter(list.value(0).as_primitive_opt::<Float64Type>()?.iter().map(mirror));
            Some(ScalarValue::List(ScalarValue::new_list_nullable(&fractions, &DataType::Float64)))
        }
        _ => None,
    }
}

fn built_in(arguments: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
    if Fractions::of(&arguments)?.is_list {
        return not_impl_err!("a list of fractions with DISTINCT or over a moving window");
    }
    percentile_cont_udaf().accumulator(arguments)
}

/// Which quantiles are wanted.
#[derive(Clone, Debug)]
struct Fractions {
    fractions: Vec<f64>,
    is_list: bool,
}

impl Fractions {
    fn of(arguments: &AccumulatorArgs) -> Result<Self> {
        let (fractions, is_list) = match arguments.exprs[1].downcast_ref().map(Literal::value) {
            Some(ScalarValue::Float64(fraction)) => (vec![*fraction], false),
            Some(ScalarValue::List(list)) => (list.value(0).as_primitive::<Float64Type>().iter().collect(), true),
            _ => (vec![None], false),
        };
        let is_descending = arguments.order_bys.first().is_some_and(|order| order.options.descending);
        let checked = |fraction: Option<f64>| {
            let fraction = fraction.filter(|fraction| (0.0..=1.0).contains(fraction));
            let fraction =
                fraction.ok_or_else(|| plan_datafusion_err!("a percentile must be a constant from 0 to 1"))?;
            Ok(if is_descending { 1.0 - fraction } else { fraction })
        };
        Ok(Self { fractions: fractions.into_iter().map(checked).collect::<Result<_>>()?, is_list })
    }
}

impl Fold for Fractions {
    type Input = Float64Type;
    type Group = Vec<f64>;

    fn heap_bytes(values: &Vec<f64>) -> usize {
        values.capacity() * size_of::<f64>()
    }

    fn add(values: &mut Vec<f64>, value: f64) {
        values.push(value);
    }

    fn save(values: Vec<f64>) -> Vec<f64> {
        values
    }

    fn merge(values: &mut Vec<f64>, saved: &[f64]) {
        values.extend(saved);
    }

    fn finish(&self, groups: &mut [Vec<f64>]) -> Result<ArrayRef> {
        if !self.is_list {
            return Ok(Arc::new(Float64Array::from_iter(groups.iter_mut().map(|it| quantile(it, self.fractions[0])))));
        }
        let lists = groups.iter_mut().map(|values| {
            (!values.is_empty()).then(|| self.fractions.iter().map(|&fraction| quantile(values, fraction)))
        });
        Ok(Arc::new(ListArray::from_iter_primitive::<Float64Type, _, _>(lists)))
    }
}

/// Interpolates linearly between the two nearest values, as NumPy and DuckDB do.
fn quantile(values: &mut [f64], fraction: f64) -> Option<f64> {
    let position = fraction * values.len().checked_sub(1)? as f64;
    let (_, &mut low, above) = values.select_nth_unstable_by(position as usize, f64::total_cmp);
    let high = above.iter().copied().min_by(f64::total_cmp).filter(|&high| position.fract() > 0.0 && high != low);
    Some(high.map_or(low, |high| low + (high - low) * position.fract()))
}
