//! The small values that go between processes, as bytes.

use std::sync::{Arc, LazyLock};

use arrow::array::{AsArray, LargeBinaryArray, RecordBatch};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::{DataFusionError, exec_datafusion_err};
use datafusion::error::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) fn damaged() -> DataFusionError {
    exec_datafusion_err!("pknn: a message or temporary file is damaged.")
}

pub(crate) fn to_bytes(value: &impl Serialize) -> Result<Vec<u8>> {
    postcard::to_extend(value, Vec::new())
        .map_err(|error| exec_datafusion_err!("pknn: cannot encode a message: {error}"))
}

pub(crate) fn from_bytes<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|_| damaged())
}

/// Appends `value` to `bytes`, which may be too long to copy into a larger value.
pub(crate) fn with_trailer(mut bytes: Vec<u8>, value: &impl Serialize) -> Result<Vec<u8>> {
    let trailer = to_bytes(value)?;
    bytes.extend(trailer.iter().chain(&(trailer.len() as u64).to_le_bytes()));
    Ok(bytes)
}

pub(crate) fn split_trailer<T: DeserializeOwned>(bytes: &[u8]) -> Result<(&[u8], T)> {
    let (rest, &length) = bytes.split_last_chunk().ok_or_else(damaged)?;
    let start = rest.len().checked_sub(u64::from_le_bytes(length) as usize).ok_or_else(damaged)?;
    Ok((&rest[..start], from_bytes(&rest[start..])?))
}

static NOTE_SCHEMA: LazyLock<SchemaRef> =
    LazyLock::new(|| Arc::new(Schema::new(vec![Field::new("note", DataType::LargeBinary, false)])));

/// One row of bytes for the coordinator.
pub(crate) fn note(value: &impl Serialize) -> Result<RecordBatch> {
    note_of(to_bytes(value)?)
}

pub(crate) fn note_of(bytes: Vec<u8>) -> Result<RecordBatch> {
    let column =
        LargeBinaryArray::try_new(OffsetBuffer::from_lengths([bytes.len()]), bytes.into(), None)?;
    Ok(RecordBatch::try_new(note_schema(), vec![Arc::new(column)])?)
}

pub(crate) fn note_schema() -> SchemaRef {
    NOTE_SCHEMA.clone()
}

pub(crate) fn read_notes<T: DeserializeOwned>(batch: &RecordBatch) -> Result<Vec<T>> {
    notes_in(batch).map(from_bytes).collect()
}

pub(crate) fn notes_in(batch: &RecordBatch) -> impl Iterator<Item = &[u8]> {
    batch.column(0).as_binary::<i64>().iter().flatten()
}
