//! `short_name(name)`: a kernel's name for people.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::cast::as_string_array;
use datafusion::logical_expr::{ColumnarValue, ScalarUDF, Volatility, create_udf};
use lagline_core::arrow::array::StringArray;
use lagline_core::arrow::datatypes::DataType;
use lagline_jobs::short_name;

/// The function, for an engine to register.
pub(crate) fn short_name_function() -> ScalarUDF {
    let shorten = |arguments: &[ColumnarValue]| {
        let (arrays, mut known) = (ColumnarValue::values_to_arrays(arguments)?, HashMap::new());
        let names = as_string_array(&arrays[0])?.iter();
        let short = names.map(|name| name.map(|name| known.entry(name).or_insert_with(|| short_name(name)).clone()));
        Ok(ColumnarValue::Array(Arc::new(StringArray::from_iter(short))))
    };
    create_udf("short_name", vec![DataType::Utf8], DataType::Utf8, Volatility::Immutable, Arc::new(shorten))
}
