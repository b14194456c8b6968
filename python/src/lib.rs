//! `lagline._engine`, which only the Python package calls. The public API is in `python/lagline`.

mod call;
mod engine;
mod error;
mod events;
mod operator;
mod pipeline;
mod table;
mod values;
mod visits;

use std::ffi::OsString;
use std::path::PathBuf;

use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs the `lagline` command, and returns its exit status.
#[pyfunction]
fn command(py: Python<'_>, arguments: Vec<OsString>, relaunch: Vec<OsString>, package: PathBuf) -> u8 {
    py.detach(|| lagline::cli::run_hosted(lagline::registry(), arguments, relaunch, package))
}

/// The names that SQL already has for functions.
#[pyfunction]
fn function_names() -> PyResult<Vec<String>> {
    let session = lagline::sql::Session::new(lagline::registry(), lagline::Settings::default());
    Ok(session.map_err(error::exception)?.function_names())
}

#[pymodule]
fn _engine(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.py().import("atexit")?.call_method1("register", (wrap_pyfunction!(visits::close, module)?,))?;
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<engine::Engine>()?;
    module.add_class::<pipeline::Graph>()?;
    module.add_class::<table::Batches>()?;
    module.add_function(wrap_pyfunction!(command, module)?)?;
    module.add_function(wrap_pyfunction!(function_names, module)?)
}
