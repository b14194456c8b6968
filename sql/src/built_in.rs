//! The scalar and aggregate functions that come with lagline.

use std::collections::HashMap;
use std::sync::Arc;

use lagline_core::arrow::array::{ArrayRef, AsArray, StringArray};
use lagline_core::arrow::datatypes::DataType;
use lagline_core::{Registry, Result};
use lagline_jobs::short_name;

use crate::aggregates::quantile_function;
use crate::function::{Function, Functions};

const SHORT_NAME: &str = "`short_name(name)` demangles a kernel's name and shortens it, as the reports do.";
const PERCENTILE: &str = "`percentile_cont(x, 0.99)` is an exact quantile, with linear interpolation. \
    A list of fractions gives a list.";

/// Adds the built-in functions that `registry` does not have yet. A [`Session`](crate::Session) always has them.
pub fn register(registry: &mut Registry) -> Result<()> {
    let short_name = Function::scalar("short_name", SHORT_NAME, [DataType::Utf8], DataType::Utf8, short_names);
    for function in [short_name, Function::aggregate_udf(quantile_function(), PERCENTILE)] {
        if registry.functions().all(|known| known.name() != function.name()) {
            registry.add_function(function)?;
        }
    }
    Ok(())
}

fn short_names(columns: &[ArrayRef]) -> Result<ArrayRef> {
    let (names, mut known) = (columns[0].as_string::<i32>().iter(), HashMap::new());
    let short = names.map(|name| name.map(|name| known.entry(name).or_insert_with(|| short_name(name)).clone()));
    Ok(Arc::new(StringArray::from_iter(short)))
}
