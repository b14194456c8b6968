//! Arrow's values as Python's, for those who have no pyarrow.

use lagline::arrow::array::{Array, ArrayRef, AsArray, StructArray};
use lagline::arrow::compute::cast;
use lagline::arrow::datatypes::{DataType, Float64Type, Int64Type, UInt64Type};
use lagline::arrow::error::ArrowError;
use lagline::arrow::util::display::ArrayFormatter;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict, PyString};

use crate::error;

type Values<'py> = PyResult<Vec<Bound<'py, PyAny>>>;

fn rows<'py>(py: Python<'py>, array: &StructArray) -> PyResult<Vec<Bound<'py, PyDict>>> {
    let rows: Vec<_> = (0..array.len()).map(|_| PyDict::new(py)).collect();
    for (field, column) in std::iter::zip(array.fields(), array.columns()) {
        let name = PyString::new(py, field.name());
        std::iter::zip(&rows, values(py, column)?).try_for_each(|(row, value)| row.set_item(&name, value))?;
    }
    Ok(rows)
}

pub(crate) fn values<'py>(py: Python<'py>, array: &ArrayRef) -> Values<'py> {
    let failed = |cause: ArrowError| error::exception(cause.into());
    let as_type = |wanted: &DataType| cast(array, wanted).map_err(failed);
    match array.data_type() {
        DataType::Null => each(py, (0..array.len()).map(|_| None::<bool>)),
        DataType::Boolean => each(py, array.as_boolean()),
        DataType::UInt64 => each(py, array.as_primitive::<UInt64Type>()),
        whole if whole.is_integer() => each(py, as_type(&DataType::Int64)?.as_primitive::<Int64Type>()),
        number if number.is_numeric() => each(py, as_type(&DataType::Float64)?.as_primitive::<Float64Type>()),
        DataType::Binary | DataType::LargeBinary | DataType::BinaryView => {
            each(py, as_type(&DataType::LargeBinary)?.as_binary::<i64>())
        }
        DataType::Dictionary(_, value) => values(py, &as_type(value)?),
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            let lists = as_type(&DataType::LargeList(item.clone()))?;
            let lists = lists.as_list::<i64>();
            present(py, array, |row| values(py, &lists.value(row)))
        }
        DataType::Struct(_) => {
            let rows = rows(py, array.as_struct())?;
            present(py, array, |row| Ok(&rows[row]))
        }
        DataType::Map(..) => present(py, array, |row| {
            let entries = array.as_map().value(row);
            std::iter::zip(values(py, entries.column(0))?, values(py, entries.column(1))?).into_py_dict(py)
        }),
        _ => {
            let texts = ArrayFormatter::try_new(array, &Default::default()).map_err(failed)?;
            present(py, array, |row| texts.value(row).try_to_string().map_err(failed))
        }
    }
}

fn each<'py>(py: Python<'py>, values: impl IntoIterator<Item: IntoPyObject<'py>>) -> Values<'py> {
    values.into_iter().map(|value| value.into_bound_py_any(py)).collect()
}

/// The `value` of each row that is not null, and `None` for the others.
fn present<'py, T: IntoPyObject<'py>>(
    py: Python<'py>,
    array: &ArrayRef,
    value: impl Fn(usize) -> PyResult<T>,
) -> Values<'py> {
    (0..array.len()).map(|row| array.is_valid(row).then(|| value(row)).transpose()?.into_bound_py_any(py)).collect()
}
