//! Turns a query's conditions into the hints that a source understands.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{BinaryExpr, Cast, Expr, Operator, TryCast};
use lagline_core::arrow::datatypes::{DataType, Schema};
use lagline_core::{Filter, Scalar};

/// A filter that admits every row that meets `condition`, if there is one.
pub(crate) fn filter(condition: &Expr, schema: &Schema) -> Option<Filter> {
    match condition {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => {
            either(filter(left, schema)?, filter(right, schema)?)
        }
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
            comparison(left, *op, right, schema).or_else(|| comparison(right, op.swap()?, left, schema))
        }
        Expr::InList(list) if !list.negated => {
            let values = list.list.iter().map(literal).collect::<Option<_>>()?;
            Some(Filter::OneOf(column(&list.expr, schema)?, values))
        }
        _ => None,
    }
}

fn either(a: Filter, b: Filter) -> Option<Filter> {
    match (a, b) {
        (Filter::OneOf(name, a), Filter::OneOf(other, b)) if name == other => {
            Some(Filter::OneOf(name, [a, b].concat()))
        }
        _ => None,
    }
}

fn comparison(left: &Expr, op: Operator, right: &Expr, schema: &Schema) -> Option<Filter> {
    let name = column(left, schema)?;
    let (min, max) = match (op, literal(right)?) {
        (Operator::Eq, value) => return Some(Filter::OneOf(name, vec![value])),
        (Operator::Lt, Scalar::Int(bound)) => (i64::MIN, bound.checked_sub(1)?),
        (Operator::LtEq, Scalar::Int(bound)) => (i64::MIN, bound),
        (Operator::Gt, Scalar::Int(bound)) => (bound.checked_add(1)?, i64::MAX),
        (Operator::GtEq, Scalar::Int(bound)) => (bound, i64::MAX),
        _ => return None,
    };
    Some(Filter::Between(name, min, max))
}

/// The column that `expr` is, bare or in a cast that changes no value.
fn column(expr: &Expr, schema: &Schema) -> Option<String> {
    match expr {
        Expr::Column(column) => Some(column.name.clone()),
        Expr::Cast(Cast { expr, field }) | Expr::TryCast(TryCast { expr, field }) => {
            let name = &expr.try_as_col()?.name;
            let (from, to) = (unpacked(schema.field_with_name(name).ok()?.data_type()), unpacked(field.data_type()));
            let is_lossless = (from.is_string() && to.is_string()) || (from.is_integer() && *to == DataType::Int64);
            is_lossless.then(|| name.clone())
        }
        _ => None,
    }
}

fn unpacked(data_type: &DataType) -> &DataType {
    match data_type {
        DataType::Dictionary(_, values) => values,
        other => other,
    }
}

fn literal(expr: &Expr) -> Option<Scalar> {
    let value = match expr.as_literal()? {
        ScalarValue::Dictionary(_, value) => value,
        value => value,
    };
    if !value.data_type().is_integer() {
        return value.try_as_str()?.map(Scalar::from);
    }
    i64::try_from(value.cast_to(&DataType::Int64).ok()?).ok().map(Scalar::Int)
}
