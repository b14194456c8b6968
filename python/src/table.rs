//! Tables in memory, which cross to and from Python without a copy by the Arrow PyCapsule interface.

use std::ffi::CStr;
use std::sync::Arc;

use lagline::arrow::array::{RecordBatch, RecordBatchIterator, RecordBatchReader};
use lagline::arrow::datatypes::SchemaRef;
use lagline::arrow::error::ArrowError;
use lagline::arrow::ffi::FFI_ArrowSchema;
use lagline::arrow::ffi_stream::{ArrowArrayStreamReader, FFI_ArrowArrayStream};
use lagline::{BatchSource, Error};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::error;
use crate::values::values;

const STREAM: &CStr = c"arrow_array_stream";
const SCHEMA: &CStr = c"arrow_schema";
/// What errors call a table that came from Python.
pub(crate) const PLACE: &str = "the table";

#[pyclass(frozen, module = "lagline._engine")]
#[derive(Clone)]
pub(crate) struct Batches {
    pub(crate) schema: SchemaRef,
    batches: Arc<[RecordBatch]>,
}

impl Batches {
    pub(crate) fn of(schema: SchemaRef, batches: impl Into<Arc<[RecordBatch]>>) -> Self {
        Self { schema, batches: batches.into() }
    }

    pub(crate) fn all(&self) -> Vec<RecordBatch> {
        self.batches.to_vec()
    }

    /// A data frame is often one huge batch, which could neither be interrupted nor be shared among threads.
    pub(crate) fn slices(&self, rows: usize) -> impl Iterator<Item = RecordBatch> + Send + use<> {
        self.all().into_iter().flat_map(move |batch| {
            let count = batch.num_rows();
            (0..count).step_by(rows).map(move |start| batch.slice(start, rows.min(count - start)))
        })
    }

    pub(crate) fn source(&self, rows: usize) -> BatchSource {
        BatchSource::new(self.schema.clone(), self.slices(rows))
    }
}

#[pymethods]
impl Batches {
    /// Reads an object with `__arrow_c_stream__` to its end.
    #[new]
    pub(crate) fn read(table: &Bound<'_, PyAny>) -> PyResult<Self> {
        let py = table.py();
        let unreadable = |cause: ArrowError| error::exception(Error::input(PLACE, cause));
        let capsule = table.call_method0("__arrow_c_stream__")?.cast_into::<PyCapsule>()?;
        let pointer = capsule.pointer_checked(Some(STREAM))?;
        #[allow(unsafe_code)]
        // SAFETY: a capsule of this name holds a stream. It is moved out, and the capsule is left a released one.
        let stream = unsafe { FFI_ArrowArrayStream::from_raw(pointer.as_ptr().cast()) };
        let mut reader = py.detach(|| ArrowArrayStreamReader::try_new(stream)).map_err(unreadable)?;
        let mut batches = Vec::new();
        while let Some(batch) = py.detach(|| reader.next()) {
            py.check_signals()?;
            batches.push(batch.map_err(unreadable)?);
        }
        Ok(Self::of(reader.schema(), batches))
    }

    /// The interface lets a producer pass over the schema that is asked for.
    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        drop(requested_schema);
        let reader = RecordBatchIterator::new(self.all().into_iter().map(Ok), self.schema.clone());
        PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(reader)), STREAM)
    }

    fn __arrow_c_schema__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        let schema = FFI_ArrowSchema::try_from(&*self.schema).map_err(|cause| error::exception(cause.into()))?;
        PyCapsule::new_with_value(py, schema, SCHEMA)
    }

    fn __len__(&self) -> usize {
        self.batches.iter().map(RecordBatch::num_rows).sum()
    }

    fn columns(&self) -> Vec<&str> {
        self.schema.fields().iter().map(|field| field.name().as_str()).collect()
    }

    /// The first `limit` values of a column.
    fn values<'py>(&self, py: Python<'py>, column: usize, limit: usize) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let mut all = Vec::new();
        for batch in self.slices(1 << 13) {
            py.check_signals()?;
            match batch.num_rows().min(limit - all.len()) {
                0 => break,
                count => all.extend(values(py, &batch.column(column).slice(0, count))?),
            }
        }
        Ok(all)
    }
}
