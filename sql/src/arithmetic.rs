//! `+`, `-` and `*` that fail on overflow, where DataFusion's wrap round.
//!
//! They are functions, and not a flag on DataFusion's operators, so that they also hold where constants are folded
//! and in a plan that is sent to a cluster.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, exec_err};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::type_coercion::binary::BinaryTypeCoercer;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    BinaryExpr, ColumnarValue, Expr, ExprSchemable, LogicalPlan, Operator, ReturnFieldArgs, ScalarFunctionArgs,
    ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use datafusion::optimizer::AnalyzerRule;
use datafusion::physical_expr_common::datum::apply;
use lagline_core::arrow::array::{ArrayRef, AsArray, Datum};
use lagline_core::arrow::compute::kernels::numeric;
use lagline_core::arrow::datatypes::{DataType, Decimal128Type, Decimal256Type, Field, FieldRef};
use lagline_core::arrow::error::ArrowError;

/// Swaps the operators once their operands' types are known.
#[derive(Debug)]
pub(crate) struct CheckOverflow;

impl AnalyzerRule for CheckOverflow {
    fn name(&self) -> &str {
        "check_overflow"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let swapped = plan.transform_up_with_subqueries(|plan| {
            let (mut input, names) = (merge_schema(&plan.inputs()), NamePreserver::new(&plan));
            if let LogicalPlan::TableScan(scan) = &plan {
                input.merge(&DFSchema::try_from_qualified_schema(scan.table_name.clone(), &scan.source.schema())?);
            }
            let swap_all = |expr: Expr| {
                let name = names.save(&expr);
                Ok(expr.transform_up(|expr| swap(expr, &input))?.update_data(|expr| name.restore(expr)))
            };
            plan.map_expressions(|expr| match expr {
                Expr::GroupingSet(_) => expr.map_children(swap_all),
                _ => swap_all(expr),
            })
        });
        Ok(swapped?.data)
    }
}

fn swap(expr: Expr, input: &DFSchema) -> Result<Transformed<Expr>> {
    let operation = match &expr {
        Expr::BinaryExpr(BinaryExpr { op: Operator::Plus, .. }) => Operation::Add,
        Expr::BinaryExpr(BinaryExpr { op: Operator::Minus, .. }) => Operation::Subtract,
        Expr::BinaryExpr(BinaryExpr { op: Operator::Multiply, .. }) => Operation::Multiply,
        Expr::Negative(_) => Operation::Negate,
        _ => return Ok(Transformed::no(expr)),
    };
    let mut operands = Vec::new();
    expr.apply_children(|operand| {
        operands.push(operand.clone());
        Ok(TreeNodeRecursion::Continue)
    })?;
    // Floats do not wrap, and the arithmetic of times is checked already.
    for operand in &operands {
        let data_type = operand.get_type(input)?;
        if !data_type.is_integer() && !data_type.is_decimal() {
            return Ok(Transformed::no(expr));
        }
    }
    Ok(Transformed::yes(operation.function().call(operands)))
}

/// The functions that replace the operators.
pub(crate) fn checked_functions() -> [ScalarUDF; 4] {
    [Operation::Add, Operation::Subtract, Operation::Multiply, Operation::Negate].map(Operation::function)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Operation {
    Add,
    Subtract,
    Multiply,
    Negate,
}

impl Operation {
    fn function(self) -> ScalarUDF {
        Checked { operation: self, signature: Signature::variadic_any(Volatility::Immutable) }.into()
    }

    fn operator(self) -> Operator {
        match self {
            Self::Add => Operator::Plus,
            Self::Subtract | Self::Negate => Operator::Minus,
            Self::Multiply => Operator::Multiply,
        }
    }

    fn compute(self, left: &dyn Datum, right: &dyn Datum) -> Result<ArrayRef, ArrowError> {
        let result = match self {
            Self::Add => numeric::add(left, right),
            Self::Subtract => numeric::sub(left, right),
            Self::Multiply => numeric::mul(left, right),
            Self::Negate => numeric::neg(left.get().0),
        }?;
        // A decimal's bits hold a little more than its digits, and it would be printed without its last digit.
        match *result.data_type() {
            DataType::Decimal128(digits, _) => {
                result.as_primitive::<Decimal128Type>().validate_decimal_precision(digits)
            }
            DataType::Decimal256(digits, _) => {
                result.as_primitive::<Decimal256Type>().validate_decimal_precision(digits)
            }
            _ => Ok(()),
        }?;
        Ok(result)
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Checked {
    operation: Operation,
    signature: Signature,
}

impl ScalarUDFImpl for Checked {
    fn name(&self) -> &str {
        match self.operation {
            Operation::Add => "checked_add",
            Operation::Subtract => "checked_subtract",
            Operation::Multiply => "checked_multiply",
            Operation::Negate => "checked_negate",
        }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, operands: &[DataType]) -> Result<DataType> {
        match operands {
            [left, right] => BinaryTypeCoercer::new(left, &self.operation.operator(), right).get_result_type(),
            _ => Ok(operands[0].clone()),
        }
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        let types = Vec::from_iter(call.arg_fields.iter().map(|field| field.data_type().clone()));
        let is_nullable = call.arg_fields.iter().any(|field| field.is_nullable());
        Ok(Arc::new(Field::new(self.name(), self.return_type(&types)?, is_nullable)))
    }

    fn is_strict(&self) -> bool {
        true
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let (left, right) = (&call.args[0], &call.args[call.args.len() - 1]);
        apply(left, right, |left, right| self.operation.compute(left, right)).or_else(|_| {
            let (operator, result) = (self.operation.operator(), call.return_type());
            let wider = if result.is_decimal() { "DOUBLE" } else { "DOUBLE or DECIMAL(38, 0)" };
            exec_err!("the result of `{operator}` does not fit in {result}; cast an operand to {wider}")
        })
    }
}
