//! A block of any type, as a mailbox holds it.

use arrow::array::{Array, ArrayData, ArrayRef, make_array};
use arrow::buffer::Buffer;
use datafusion::error::Result;

use super::block::{concat_columns, decode, encode};
use super::{Block, Columns};
use crate::common::bytes_of;

/// What an array takes beside its buffers.
const BYTES_PER_ARRAY: usize = 256;
const PIECE_BYTES: usize = 32 << 10;

#[derive(Clone)]
pub(crate) enum Parcel {
    /// The block's own arrays, which nothing has copied.
    Arrays(Vec<ArrayRef>),
    /// Each array as copies of its consecutive parts.
    Pieces(Vec<Vec<ArrayRef>>),
    /// From a disk or the network.
    Encoded(Buffer),
}

impl Parcel {
    /// Copies the block only if it is a small part of larger arrays, which it would keep alive.
    pub fn new(block: &impl Block) -> Result<Self> {
        let columns = block.columns();
        let used: usize = columns.iter().map(bytes_of).sum();
        let held: usize = columns.iter().map(|column| column.get_buffer_memory_size()).sum();
        Ok(match held <= used + used / 8 + columns.len() * BYTES_PER_ARRAY {
            true => Self::Arrays(columns),
            false => Self::Encoded(encode(&columns)?),
        })
    }

    /// Copies long arrays of numbers into short ones. Those fit the gaps that a cell's routed blocks leave
    /// among other cells', where a long one would need as much memory again.
    pub fn in_pieces(block: &impl Block) -> Result<Self> {
        let columns = match Self::new(block)? {
            Self::Arrays(columns) => columns,
            copied => return Ok(copied),
        };
        let cut = |column: ArrayRef| {
            let (data, width) = (column.to_data(), column.data_type().primitive_width());
            let Some(width) =
                width.filter(|width| data.null_count() == 0 && data.len() * width > PIECE_BYTES)
            else {
                return Ok(vec![column]);
            };
            let values = &data.buffers()[0][data.offset() * width..][..data.len() * width];
            let piece = |bytes: &[u8]| {
                let builder = ArrayData::builder(data.data_type().clone()).len(bytes.len() / width);
                Ok(make_array(builder.add_buffer(bytes.into()).build()?))
            };
            values.chunks(PIECE_BYTES).map(piece).collect()
        };
        Ok(Self::Pieces(columns.into_iter().map(cut).collect::<Result<_>>()?))
    }

    /// The memory that it keeps alive.
    pub fn bytes(&self) -> usize {
        let held = |array: &ArrayRef| array.get_buffer_memory_size() + BYTES_PER_ARRAY;
        match self {
            Self::Arrays(columns) => columns.iter().map(held).sum(),
            Self::Pieces(columns) => columns.iter().flatten().map(held).sum(),
            Self::Encoded(bytes) => bytes.capacity() + BYTES_PER_ARRAY,
        }
    }

    pub fn encoded(&self) -> Result<Buffer> {
        match self {
            Self::Arrays(columns) => encode(columns),
            Self::Pieces(columns) => encode(&concat_columns(columns)?),
            Self::Encoded(bytes) => Ok(bytes.clone()),
        }
    }

    pub fn open<B: Block>(self) -> Result<B> {
        match self {
            Self::Arrays(columns) => B::from_columns(&mut Columns::new(columns)),
            Self::Pieces(columns) => B::from_columns(&mut Columns::new(concat_columns(&columns)?)),
            Self::Encoded(bytes) => decode(bytes),
        }
    }
}
