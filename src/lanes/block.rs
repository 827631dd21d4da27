//! Blocks: the columnar values that lanes keep, spill and send, all in one encoding.
//!
//! An encoded block is an Arrow IPC stream of one row whose columns are lists, so that a block's
//! arrays may differ in length. Decoding copies nothing.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, LargeListArray, RecordBatch};
use arrow::buffer::{Buffer, OffsetBuffer, ScalarBuffer};
use arrow::compute::concat;
use arrow::datatypes::{ArrowPrimitiveType, Field};
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) trait Block: Sized {
    fn columns(&self) -> Vec<ArrayRef>;

    /// Reads the columns in the order that [`columns`](Self::columns) gave them.
    fn from_columns(columns: &mut Columns) -> Result<Self>;
}

pub(crate) struct Columns(std::vec::IntoIter<ArrayRef>);

impl Columns {
    pub(super) fn new(columns: Vec<ArrayRef>) -> Self {
        Self(columns.into_iter())
    }

    pub fn array(&mut self) -> Result<ArrayRef> {
        self.0.next().ok_or_else(damaged)
    }

    pub fn rest(&mut self) -> impl Iterator<Item = ArrayRef> {
        &mut self.0
    }

    pub fn next_is<T: ArrowPrimitiveType>(&self) -> bool {
        self.0.as_slice().first().is_some_and(|column| *column.data_type() == T::DATA_TYPE)
    }

    pub fn values<T: ArrowPrimitiveType>(&mut self) -> Result<ScalarBuffer<T::Native>> {
        Ok(self.array()?.as_primitive_opt::<T>().ok_or_else(damaged)?.values().clone())
    }
}

pub(super) fn damaged() -> DataFusionError {
    exec_datafusion_err!("pknn: a message or temporary file is damaged.")
}

/// The bytes that the array's own rows take, even if it is a slice of a larger one.
pub(crate) fn bytes_of(array: &ArrayRef) -> usize {
    let data = array.to_data();
    // A view's text lies outside the slice that Arrow measures.
    let text = match (array.as_string_view_opt(), array.as_binary_view_opt()) {
        (Some(views), _) => views.total_buffer_bytes_used(),
        (_, Some(views)) => views.total_buffer_bytes_used(),
        _ => {
            return data.get_slice_memory_size().unwrap_or_else(|_| array.get_buffer_memory_size());
        }
    };
    text + size_of::<u128>() * array.len()
}

/// Joins one or more blocks column by column, so no column may hold positions.
pub(crate) fn concat_blocks<B: Block>(blocks: Vec<B>) -> Result<B> {
    let mut parts: Vec<Vec<ArrayRef>> = Vec::new();
    for block in blocks {
        let columns = block.columns();
        parts.resize(columns.len(), Vec::new());
        parts.iter_mut().zip(columns).for_each(|(parts, column)| parts.push(column));
    }
    let joined =
        parts.iter().map(|parts| concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>()));
    B::from_columns(&mut Columns::new(joined.collect::<Result<_, _>>()?))
}

pub(super) fn encode(block: &impl Block) -> Result<Buffer> {
    const FRAMING_PER_COLUMN: usize = 1024;
    let columns = block.columns();
    // With room for the validity bits that IPC always writes.
    let capacity =
        columns.iter().map(|column| bytes_of(column) + column.len() / 8 + FRAMING_PER_COLUMN).sum();
    let batch = RecordBatch::try_from_iter(columns.into_iter().map(|column| {
        let item = Arc::new(Field::new("", column.data_type().clone(), true));
        let offsets = OffsetBuffer::from_lengths([column.len()]);
        ("", Arc::new(LargeListArray::new(item, offsets, column, None)) as ArrayRef)
    }))?;
    let mut writer = StreamWriter::try_new(Vec::with_capacity(capacity), batch.schema_ref())?;
    writer.write(&batch)?;
    Ok(Buffer::from_vec(writer.into_inner()?))
}

pub(super) fn decode<B: Block>(mut bytes: Buffer) -> Result<B> {
    let batch = StreamDecoder::new().decode(&mut bytes)?.ok_or_else(damaged)?;
    let columns =
        batch.columns().iter().map(|list| Some(list.as_list_opt::<i64>()?.values().clone()));
    B::from_columns(&mut Columns::new(columns.collect::<Option<_>>().ok_or_else(damaged)?))
}

/// For the small values that go between the head and its lanes.
pub(crate) fn to_bytes(value: &impl Serialize) -> Result<Vec<u8>> {
    postcard::to_extend(value, Vec::new())
        .map_err(|error| exec_datafusion_err!("pknn: cannot encode a message: {error}"))
}

/// Appends `value` to `bytes`, which may be too long to copy into a larger value.
pub(super) fn with_trailer(mut bytes: Vec<u8>, value: &impl Serialize) -> Result<Vec<u8>> {
    let trailer = to_bytes(value)?;
    bytes.extend(trailer.iter().chain(&(trailer.len() as u64).to_le_bytes()));
    Ok(bytes)
}

pub(super) fn split_trailer<T: DeserializeOwned>(bytes: &[u8]) -> Result<(&[u8], T)> {
    let (rest, &length) = bytes.split_last_chunk().ok_or_else(damaged)?;
    let start = rest.len().checked_sub(u64::from_le_bytes(length) as usize).ok_or_else(damaged)?;
    Ok((&rest[..start], from_bytes(&rest[start..])?))
}

pub(crate) fn from_bytes<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|_| damaged())
}
