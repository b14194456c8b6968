//! Reads the named options of a call.

use datafusion::sql::sqlparser::ast::{Expr, FunctionArg, FunctionArgExpr, Interval, UnaryOperator, Value as Literal};
use lagline_core::{Error, Options, Result};
use serde_json::Value;

pub(super) fn options(arguments: &[FunctionArg]) -> Result<Options> {
    let mut options = Options::new();
    for argument in arguments {
        let FunctionArg::Named { name, arg: FunctionArgExpr::Expr(expr), .. } = argument else {
            return Err(Error::config(format!("options need names, as in `name => value`, and `{argument}` has none")));
        };
        let name = name.value.to_lowercase();
        let value = value(expr).ok_or_else(|| {
            Error::config(format!("option `{name}`: `{expr}` is not a string, a number, a boolean or a list of them"))
        })?;
        if options.insert(name.clone(), value).is_some() {
            return Err(Error::config(format!("option `{name}` is given twice")));
        }
    }
    Ok(options)
}

fn value(expr: &Expr) -> Option<Value> {
    match expr {
        Expr::Value(literal) => match &literal.value {
            Literal::Number(digits, _) => number(digits),
            Literal::Boolean(flag) => Some(Value::Bool(*flag)),
            Literal::Null => Some(Value::Null),
            other => other.clone().into_string().map(Value::String),
        },
        // People write a column without its quotes, and it can mean nothing else here.
        Expr::Identifier(column) => Some(column.value.as_str().into()),
        Expr::UnaryOp { op: sign @ (UnaryOperator::Minus | UnaryOperator::Plus), expr } => {
            number(&format!("{sign}{expr}"))
        }
        Expr::Interval(Interval { value: text, leading_field: None, .. }) => value(text).filter(Value::is_string),
        Expr::Array(array) => array.elem.iter().map(value).collect(),
        Expr::Nested(inner) => value(inner),
        _ => None,
    }
}

fn number(text: &str) -> Option<Value> {
    let whole = text.parse::<i64>().map(Value::from).or_else(|_| text.parse::<u64>().map(Value::from));
    whole.ok().or_else(|| serde_json::Number::from_f64(text.parse().ok()?).map(Value::Number))
}
