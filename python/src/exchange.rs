//! Arrow's C stream interface, by which batches cross without a copy.
#![allow(unsafe_code)]

use std::ffi::CStr;

use arrow::array::{RecordBatch, RecordBatchIterator, RecordBatchReader};
use arrow::datatypes::SchemaRef;
use arrow::ffi_stream::{ArrowArrayStreamReader, FFI_ArrowArrayStream};
use datafusion::error::Result;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::process::raised;

const STREAM: &CStr = c"arrow_array_stream";

pub struct Imported(ArrowArrayStreamReader);

impl Imported {
    pub fn open(rows: &Bound<PyAny>) -> PyResult<Self> {
        let capsule = rows.call_method0("__arrow_c_stream__")?;
        let stream = capsule.cast::<PyCapsule>()?.pointer_checked(Some(STREAM))?;
        // SAFETY: a capsule of this name holds such a stream, which its consumer may move out.
        let reader = unsafe { ArrowArrayStreamReader::from_raw(stream.as_ptr().cast()) };
        reader.map(Self).map_err(|error| raised(error.into()))
    }

    pub fn schema(&self) -> SchemaRef {
        self.0.schema()
    }
}

impl Iterator for Imported {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Result<RecordBatch>> {
        let checked = |batch: RecordBatch| {
            // Arrow's kernels trust offsets, keys and text, and pyarrow lets them be made wrong.
            batch
                .columns()
                .iter()
                .try_for_each(|column| column.to_data().validate_full())
                .map(|()| batch)
        };
        Some(self.0.next()?.and_then(checked).map_err(Into::into))
    }
}

#[pyclass(frozen)]
pub struct Batches(pub SchemaRef, pub Vec<RecordBatch>);

#[pymethods]
impl Batches {
    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        // The interface lets a producer keep its own.
        drop(requested_schema);
        let reader = RecordBatchIterator::new(self.1.clone().into_iter().map(Ok), self.0.clone());
        PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(reader)), STREAM)
    }
}
