//! lagline's errors as the exceptions of `lagline._errors`.

use lagline::Error;
use pyo3::prelude::*;

pub(crate) const MODULE: &str = "lagline._errors";

pub(crate) fn exception(error: Error) -> PyErr {
    Python::attach(|py| instance(py, error).map_or_else(|failure| failure, PyErr::from_value))
}

fn instance(py: Python<'_>, error: Error) -> PyResult<Bound<'_, PyAny>> {
    let (errors, text) = (py.import(MODULE)?, error.to_string());
    match error.without_node() {
        Error::Config(_) => errors.call_method1("ConfigError", (text,)),
        Error::Input { .. } => errors.call_method1("InputError", (text,)),
        Error::Io { path, cause, .. } => match cause.raw_os_error() {
            Some(number) => errors.call_method1("os_error", (number, path.as_os_str())),
            // pyo3 picks the class by the kind.
            None => Ok(PyErr::from(std::io::Error::new(cause.kind(), text)).into_value(py).into_bound(py).into_any()),
        },
        _ => errors.call_method1("LaglineError", (text,)),
    }
}
