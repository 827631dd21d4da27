//! Rows, as partitions keep and exchange them.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, DynComparator, UInt32Array, make_comparator};
use arrow::compute::take_arrays;
use datafusion::error::Result;

use super::Coordinates;
use crate::common::{bytes_of, widest_value};
use crate::runtime::{Block, Columns, block};

/// What an index needs for each row, and for each row that may be a group of its own.
const INDEX_BYTES_PER_ROW: usize = 8;
const GROUP_BYTES_PER_ROW: usize = 16;
/// What an inverted index needs for each entry of a sparse row.
const INDEX_BYTES_PER_ENTRY: usize = 12;

/// The columns that travel to the result: the id, and then the kept ones.
#[derive(Clone, Debug)]
pub(crate) struct Payload(pub Vec<ArrayRef>);

impl Payload {
    pub fn ids(&self) -> &ArrayRef {
        &self.0[0]
    }

    pub fn len(&self) -> usize {
        self.ids().len()
    }

    pub fn bytes(&self) -> usize {
        self.0.iter().map(bytes_of).sum()
    }

    /// In bytes. One row can be the neighbour of all, so the mean would not bound a result's size.
    pub fn widest(&self) -> usize {
        self.0.iter().map(widest_value).sum()
    }

    pub fn leading(&self, columns: usize) -> Self {
        Self(self.0[..columns].to_vec())
    }

    pub fn slice(&self, rows: Range<usize>) -> Self {
        Self(self.0.iter().map(|column| column.slice(rows.start, rows.len())).collect())
    }

    pub fn take(&self, rows: &UInt32Array) -> Result<Self> {
        Ok(Self(take_arrays(&self.0, rows, None)?))
    }

    /// Compares the id at a position here with one in `other`.
    pub fn id_order(&self, other: &Self) -> Result<DynComparator> {
        Ok(make_comparator(self.ids(), other.ids(), Default::default())?)
    }
}

/// Takes all the remaining columns, so it comes last in a larger block.
impl Block for Payload {
    fn columns(&self) -> Vec<ArrayRef> {
        self.0.clone()
    }

    fn from_columns(columns: &mut Columns) -> Result<Self> {
        Ok(Self([columns.array()?].into_iter().chain(columns.rest()).collect()))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Rows {
    pub coordinates: Coordinates,
    pub payload: Payload,
}

impl Rows {
    pub fn len(&self) -> usize {
        self.coordinates.len()
    }

    pub fn bytes(&self) -> usize {
        self.coordinates.bytes() + self.payload.bytes()
    }

    /// The memory that they count for against [`Workspace::cell_bytes`](crate::runtime::Workspace::cell_bytes).
    pub fn weight(&self) -> u64 {
        let in_index = match self.coordinates.sparse() {
            Some(_) => INDEX_BYTES_PER_ENTRY,
            None if self.coordinates.is_narrow() => size_of::<f32>(),
            None => 0,
        };
        let for_groups = if self.coordinates.is_grouped() { GROUP_BYTES_PER_ROW } else { 0 };
        (self.bytes()
            + self.coordinates.value_count() * in_index
            + self.len() * (INDEX_BYTES_PER_ROW + for_groups)) as u64
    }

    /// As [`take`](Self::take), for rows that are listed in order.
    pub fn subset(&self, rows: Vec<u32>) -> Result<Self> {
        if rows.len() == self.len() { Ok(self.clone()) } else { self.take(rows) }
    }

    pub fn take(&self, rows: Vec<u32>) -> Result<Self> {
        let rows = UInt32Array::from(rows);
        Ok(Self { coordinates: self.coordinates.take(&rows)?, payload: self.payload.take(&rows)? })
    }
}

block!(Rows { coordinates, payload });
