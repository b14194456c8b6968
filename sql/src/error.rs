//! Errors on their way into DataFusion and out of it.

use std::sync::Arc;

use datafusion::common::{Column, SchemaError};
use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::parser::ParserError;
use lagline_core::arrow::error::ArrowError;
use lagline_core::{Error, columns, options};

/// Wraps one of lagline's errors, so that [`from_engine`] gives it back unchanged.
pub fn to_engine(error: Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

/// The cause alone, without the layers that say which part of DataFusion met it.
pub fn from_engine(error: DataFusionError) -> Error {
    match error {
        DataFusionError::Context(_, cause) | DataFusionError::Diagnostic(_, cause) => from_engine(*cause),
        DataFusionError::Collection(mut causes) if !causes.is_empty() => from_engine(causes.swap_remove(0)),
        DataFusionError::Shared(shared) => Arc::try_unwrap(shared).map_or_else(|shared| describe(&shared), from_engine),
        DataFusionError::External(cause) => cause.downcast().map_or_else(Error::Other, |own| *own),
        other => describe(&other),
    }
}

/// As [`from_engine`], for one of DataFusion's own errors.
pub fn describe(error: &DataFusionError) -> Error {
    match error.find_root() {
        DataFusionError::SQL(cause, _) => match &**cause {
            ParserError::TokenizerError(cause) | ParserError::ParserError(cause) => {
                Error::config(format!("syntax error: {cause}"))
            }
            ParserError::RecursionLimitExceeded => Error::config("the query is nested too deeply"),
        },
        DataFusionError::SchemaError(cause, _) => match &**cause {
            SchemaError::FieldNotFound { field, valid_fields } => unknown_column(field, valid_fields),
            other => Error::config(other),
        },
        DataFusionError::Plan(cause) | DataFusionError::Configuration(cause) => Error::config(plain(cause)),
        DataFusionError::NotImplemented(what) => Error::config(format!("not supported: {}", one_line(what))),
        DataFusionError::ResourcesExhausted(_) => Error::other(
            "the query needs more memory than the memory limit allows, which by default is a third of what is free; \
                 raise it, or ask for fewer rows or groups",
        ),
        DataFusionError::ArrowError(cause, _) => match &**cause {
            ArrowError::CastError(cause) | ArrowError::ParseError(cause) => Error::other(cause.as_str()),
            other => Error::other(other.to_string()),
        },
        other => Error::other(other.message().into_owned()),
    }
}

/// Two common mistakes come only as text, in a paragraph about the planner's insides.
fn plain(cause: &str) -> String {
    let between = |before: &str, after: &str| Some(cause.split_once(before)?.1.split_once(after)?.0);
    if let Some(call) = between("No function matches the given name and argument types '", "'. You might") {
        return format!("wrong arguments in {}", call.replace(&columns::text_type().to_string(), "Utf8"));
    }
    match between("column \"", "\" must appear in the GROUP BY clause") {
        Some(column) => format!("the column `{column}` must be in GROUP BY, or inside an aggregate function"),
        None => one_line(cause),
    }
}

fn one_line(text: &str) -> String {
    text.lines().map(str::trim).collect::<Vec<_>>().join(" ")
}

fn unknown_column(wanted: &Column, known: &[Column]) -> Error {
    let spell = |column: &Column| if wanted.relation.is_some() { column.flat_name() } else { column.name.clone() };
    let wanted = spell(wanted);
    let mut names: Vec<String> = Vec::new();
    for name in known.iter().map(spell) {
        if !names.contains(&name) {
            names.push(name);
        }
    }
    match known.iter().find(|column| spell(column) != wanted && spell(column).to_lowercase() == wanted) {
        Some(Column { name, .. }) => {
            Error::config(format!("unknown column `{wanted}`; a name with capitals needs double quotes: \"{name}\""))
        }
        None => options::unknown("column", &wanted, names.iter().map(String::as_str)),
    }
}
