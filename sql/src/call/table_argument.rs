//! Rewrites `kde(events)` and `w1(kde(events))` so that every operator's first argument is a subquery.
//!
//! DataFusion looks tables up before it plans, and finds only those that stand after a FROM.

use std::ops::ControlFlow;

use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{
    Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, ObjectName, SetExpr, TableFactor,
    TableFunctionArgs, VisitMut, VisitorMut,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use lagline_core::Registry;

pub(crate) fn tables_to_subqueries(statement: &mut Statement, registry: &Registry) {
    match statement {
        Statement::Statement(statement) => _ = statement.visit(&mut Rewriter(registry)),
        Statement::Explain(explain) => tables_to_subqueries(&mut explain.statement, registry),
        _ => {}
    }
}

struct Rewriter<'a>(&'a Registry);

impl VisitorMut for Rewriter<'_> {
    type Break = ();

    /// The visit goes on into the new subquery, and so reaches nested calls.
    fn pre_visit_table_factor(&mut self, relation: &mut TableFactor) -> ControlFlow<()> {
        if let TableFactor::Table { name, args: Some(call), .. } = relation
            && super::called_operator(name, self.0).is_some()
            && let Some(FunctionArg::Unnamed(FunctionArgExpr::Expr(argument))) = call.args.first_mut()
            && let Some(subquery) = as_subquery(argument)
        {
            *argument = subquery;
        }
        ControlFlow::Continue(())
    }
}

fn as_subquery(argument: &Expr) -> Option<Expr> {
    match argument {
        Expr::Subquery(_) => Some(argument.clone()),
        Expr::Nested(inner) => as_subquery(inner),
        Expr::Identifier(table) => select_all(vec![table.clone()].into(), None),
        Expr::CompoundIdentifier(parts) => select_all(parts.clone().into(), None),
        Expr::Value(table) => select_all(vec![Ident::new(table.value.clone().into_string()?)].into(), None),
        Expr::Function(Function { name, args: FunctionArguments::List(list), .. }) => {
            select_all(name.clone(), Some(list.args.clone()))
        }
        Expr::Function(Function { name, args: FunctionArguments::Subquery(input), .. }) => {
            let input = FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Subquery(input.clone())));
            select_all(name.clone(), Some(vec![input]))
        }
        _ => None,
    }
}

/// `SELECT * FROM table` or `SELECT * FROM table(arguments)`.
fn select_all(table: ObjectName, arguments: Option<Vec<FunctionArg>>) -> Option<Expr> {
    let mut query = Parser::new(&GenericDialect).try_with_sql("SELECT * FROM t").ok()?.parse_query().ok()?;
    let SetExpr::Select(select) = &mut *query.body else { return None };
    let TableFactor::Table { name, args, .. } = &mut select.from.first_mut()?.relation else { return None };
    *name = table;
    *args = arguments.map(|args| TableFunctionArgs { args, settings: None });
    Some(Expr::Subquery(query))
}
