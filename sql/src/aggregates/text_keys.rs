//! Groups by numbers in place of dictionary-encoded strings.
//!
//! DataFusion would copy, hash and compare the whole string in every row, and a kernel's name runs to a kilobyte.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::{
    Aggregate, ColumnarValue, Expr, LogicalPlan, Projection, ScalarUDF, Signature, SimpleScalarUDF, Volatility,
};
use datafusion::optimizer::optimizer::ApplyOrder;
use datafusion::optimizer::{OptimizerConfig, OptimizerRule};
use lagline_core::arrow::array::{Array, ArrayRef, AsArray, DictionaryArray, Int64Array};
use lagline_core::arrow::datatypes::{DataType, Int32Type};
use lagline_core::columns::text_type;
use lagline_core::lock;

#[derive(Debug)]
pub(crate) struct NumberTextKeys;

impl OptimizerRule for NumberTextKeys {
    fn name(&self) -> &str {
        "number_text_keys"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(&self, plan: LogicalPlan, _: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let LogicalPlan::Aggregate(aggregate) = &plan else { return Ok(Transformed::no(plan)) };
        let is_text = |position: &usize| {
            matches!(aggregate.group_expr[*position], Expr::Column(_))
                && *aggregate.schema.field(*position).data_type() == text_type()
        };
        let positions: Vec<usize> = (0..aggregate.group_expr.len()).filter(is_text).collect();
        if positions.is_empty() {
            return Ok(Transformed::no(plan));
        }
        by_numbers(aggregate, &positions).map(Transformed::yes)
    }
}

/// The same rows as `aggregate`, with the keys at `positions` numbered before it and spelt out again after it.
fn by_numbers(aggregate: &Aggregate, positions: &[usize]) -> Result<LogicalPlan> {
    let texts = Arc::<Mutex<Texts>>::default();
    let to_number = conversion("key_number", DataType::Int64, texts.clone(), |texts, column| {
        Arc::new(texts.numbers(column.as_dictionary()))
    });
    let to_text =
        conversion("key_text", text_type(), texts, |texts, column| Arc::new(texts.texts(column.as_primitive())));
    let mut keys = aggregate.group_expr.clone();
    for &position in positions {
        keys[position] = to_number.call(vec![keys[position].clone()]);
    }
    let numbered = Aggregate::try_new(aggregate.input.clone(), keys, aggregate.aggr_expr.clone())?;
    let mut columns: Vec<Expr> = numbered.schema.columns().into_iter().map(Expr::Column).collect();
    for &position in positions {
        let (table, field) = aggregate.schema.qualified_field(position);
        let text = to_text.call(vec![columns[position].clone()]);
        columns[position] = text.alias_qualified(table.cloned(), field.name());
    }
    Projection::try_new(columns, Arc::new(LogicalPlan::Aggregate(numbered))).map(LogicalPlan::Projection)
}

/// The strings that one aggregate has met, numbered in that order.
#[derive(Debug, Default)]
struct Texts {
    numbers: HashMap<Arc<str>, i64>,
    texts: Vec<Arc<str>>,
}

impl Texts {
    fn number(&mut self, text: &str) -> i64 {
        self.numbers.get(text).copied().unwrap_or_else(|| {
            let (text, number) = (Arc::<str>::from(text), self.texts.len() as i64);
            self.texts.push(text.clone());
            self.numbers.insert(text, number);
            number
        })
    }

    /// Looks each string up once a batch, and only if a row has it.
    fn numbers(&mut self, column: &DictionaryArray<Int32Type>) -> Int64Array {
        let strings = column.values().as_string::<i32>();
        let mut known = vec![None; strings.len()];
        let mut number = |code: usize| *known[code].get_or_insert_with(|| self.number(strings.value(code)));
        column.keys_iter().map(|code| code.filter(|&code| strings.is_valid(code)).map(&mut number)).collect()
    }

    fn texts(&self, numbers: &Int64Array) -> DictionaryArray<Int32Type> {
        numbers.iter().map(|number| Some(&*self.texts[number? as usize])).collect()
    }
}

/// A function of one column, which `convert` computes with the aggregate's `texts`.
fn conversion(
    name: &str,
    result: DataType,
    texts: Arc<Mutex<Texts>>,
    convert: fn(&mut Texts, &ArrayRef) -> ArrayRef,
) -> ScalarUDF {
    let call = move |arguments: &[ColumnarValue]| {
        let columns = ColumnarValue::values_to_arrays(arguments)?;
        Ok(ColumnarValue::Array(convert(&mut lock(&texts), &columns[0])))
    };
    SimpleScalarUDF::new_with_signature(name, Signature::any(1, Volatility::Stable), result, Arc::new(call)).into()
}
