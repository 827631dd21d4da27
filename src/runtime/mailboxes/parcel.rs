//! A block of any type, as a mailbox holds it.

use arrow::array::{Array, ArrayRef};
use arrow::buffer::Buffer;
use datafusion::error::Result;

use super::block::{decode, encode};
use super::{Block, Columns};
use crate::common::bytes_of;

/// What an array takes beside its buffers.
const BYTES_PER_ARRAY: usize = 256;

#[derive(Clone)]
pub(crate) enum Parcel {
    /// The block's own arrays, which nothing has copied.
    Arrays(Vec<ArrayRef>),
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

    /// The memory that it keeps alive.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Arrays(columns) => {
                columns.iter().map(|it| it.get_buffer_memory_size() + BYTES_PER_ARRAY).sum()
            }
            Self::Encoded(bytes) => bytes.capacity() + BYTES_PER_ARRAY,
        }
    }

    pub fn encoded(&self) -> Result<Buffer> {
        match self {
            Self::Arrays(columns) => encode(columns),
            Self::Encoded(bytes) => Ok(bytes.clone()),
        }
    }

    pub fn open<B: Block>(self) -> Result<B> {
        match self {
            Self::Arrays(columns) => B::from_columns(&mut Columns::new(columns)),
            Self::Encoded(bytes) => decode(bytes),
        }
    }
}
