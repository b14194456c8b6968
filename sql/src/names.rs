//! Refuses unknown tables and table functions by name, with the known ones beside them.

use std::ops::ControlFlow;

use datafusion::common::TableReference;
use datafusion::sql::parser::Statement;
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::resolve::resolve_table_references;
use datafusion::sql::sqlparser::ast::{self, ObjectName, TableFactor, Visit, Visitor};
use lagline_core::{Error, Result, options};

use crate::call;
use crate::error::from_engine;

pub(crate) fn check(statement: &Statement, tables: &[String], functions: &[String]) -> Result<()> {
    match statement {
        Statement::Statement(inner) => {
            let (outside, _) = resolve_table_references(statement, true).map_err(from_engine)?;
            inner.visit(&mut Checker { outside, tables, functions }).break_value().map_or(Ok(()), Err)
        }
        Statement::Explain(explain) => check(&explain.statement, tables, functions),
        Statement::CreateExternalTable(_) | Statement::CopyTo(_) => {
            Err(Error::config("a query cannot name files; add them as tables, and save the rows that it returns"))
        }
        Statement::Reset(_) => Ok(()),
    }
}

struct Checker<'a> {
    /// The names that no WITH clause defines.
    outside: Vec<TableReference>,
    tables: &'a [String],
    functions: &'a [String],
}

impl Checker<'_> {
    fn table(&self, name: &ObjectName) -> ControlFlow<Error> {
        match object_name_to_table_reference(name.clone(), true) {
            Ok(ref reference @ TableReference::Bare { ref table })
                if self.outside.contains(reference) && !self.tables.iter().any(|known| **known == **table) =>
            {
                ControlFlow::Break(options::unknown("table", table, self.tables.iter().map(String::as_str)))
            }
            _ => ControlFlow::Continue(()),
        }
    }

    fn function(&self, name: &ObjectName) -> ControlFlow<Error> {
        let known = self.functions.iter().map(String::as_str);
        match call::called(name, known.clone()) {
            Some(_) => ControlFlow::Continue(()),
            None => ControlFlow::Break(options::unknown("table function", &name.to_string(), known)),
        }
    }
}

impl Visitor for Checker<'_> {
    type Break = Error;

    fn pre_visit_table_factor(&mut self, relation: &TableFactor) -> ControlFlow<Error> {
        match relation {
            TableFactor::Table { name, args: None, .. } => self.table(name),
            TableFactor::Table { name, .. } => self.function(name),
            _ => ControlFlow::Continue(()),
        }
    }

    fn pre_visit_statement(&mut self, statement: &ast::Statement) -> ControlFlow<Error> {
        match statement {
            ast::Statement::ExplainTable { table_name, .. } => self.table(table_name),
            _ => ControlFlow::Continue(()),
        }
    }
}
