//! Blocks: the columnar values that partitions keep, and their one encoding for disk and network.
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
use datafusion::common::Result;

use crate::common::{bytes_of, damaged};

pub(crate) trait Block: Sized {
    fn columns(&self) -> Vec<ArrayRef>;

    /// Reads the columns in the order that [`columns`](Self::columns) gave them.
    fn from_columns(columns: &mut Columns) -> Result<Self>;
}

pub(crate) struct Columns(std::vec::IntoIter<ArrayRef>);

impl Columns {
    pub(crate) fn new(columns: Vec<ArrayRef>) -> Self {
        Self(columns.into_iter())
    }

    pub fn array(&mut self) -> Result<ArrayRef> {
        self.0.next().ok_or_else(damaged)
    }

    pub fn rest(&mut self) -> impl Iterator<Item = ArrayRef> {
        &mut self.0
    }

    /// The next, if it is an `A`.
    pub fn next_if<A: Array + Clone + 'static>(&mut self) -> Option<A> {
        let next = self.0.as_slice().first()?.as_any().downcast_ref::<A>()?.clone();
        self.0.next().map(|_| next)
    }

    pub fn next_is<T: ArrowPrimitiveType>(&self) -> bool {
        self.0.as_slice().first().is_some_and(|column| *column.data_type() == T::DATA_TYPE)
    }

    pub fn values<T: ArrowPrimitiveType>(&mut self) -> Result<ScalarBuffer<T::Native>> {
        Ok(self.array()?.as_primitive_opt::<T>().ok_or_else(damaged)?.values().clone())
    }
}

/// Joins one or more blocks column by column, so no column may hold positions.
pub(crate) fn concat_blocks<B: Block>(blocks: Vec<B>) -> Result<B> {
    let mut parts: Vec<Vec<ArrayRef>> = Vec::new();
    for block in blocks {
        let columns = block.columns();
        parts.resize(columns.len(), Vec::new());
        parts.iter_mut().zip(columns).for_each(|(parts, column)| parts.push(column));
    }
    B::from_columns(&mut Columns::new(concat_columns(&parts)?))
}

/// Joins the parts of each column.
pub(super) fn concat_columns(columns: &[Vec<ArrayRef>]) -> Result<Vec<ArrayRef>> {
    let join = |parts: &Vec<ArrayRef>| concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>());
    Ok(columns.iter().map(join).collect::<Result<_, _>>()?)
}

pub(crate) fn encode(columns: &[ArrayRef]) -> Result<Buffer> {
    const FRAMING_PER_COLUMN: usize = 512;
    // With room for the validity bits that IPC always writes.
    let capacity =
        columns.iter().map(|column| bytes_of(column) + column.len() / 8 + FRAMING_PER_COLUMN).sum();
    let batch = RecordBatch::try_from_iter(columns.iter().map(|column| {
        let item = Arc::new(Field::new("", column.data_type().clone(), true));
        let offsets = OffsetBuffer::from_lengths([column.len()]);
        ("", Arc::new(LargeListArray::new(item, offsets, column.clone(), None)) as ArrayRef)
    }))?;
    let mut writer = StreamWriter::try_new(Vec::with_capacity(capacity), batch.schema_ref())?;
    writer.write(&batch)?;
    Ok(Buffer::from_vec(writer.into_inner()?))
}

pub(crate) fn decode<B: Block>(mut bytes: Buffer) -> Result<B> {
    let batch = StreamDecoder::new().decode(&mut bytes)?.ok_or_else(damaged)?;
    let columns =
        batch.columns().iter().map(|list| Some(list.as_list_opt::<i64>()?.values().clone()));
    B::from_columns(&mut Columns::new(columns.collect::<Option<_>>().ok_or_else(damaged)?))
}
