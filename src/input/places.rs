//! Where rows are: their coordinates, and their groups.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Float32Array, LargeBinaryArray, NullArray, UInt32Array,
};
use arrow::buffer::ScalarBuffer;
use arrow::compute::take;
use arrow::datatypes::{Float32Type, Float64Type, UInt64Type};
use datafusion::error::Result;
use pknn_kernels::partition::rows_by_pivot;
use pknn_kernels::points::SparseRows;
use pknn_kernels::random::hash_rows;
use pknn_kernels::{Matrix, Metric, Points, Stored, Vectors, take_rows};

use super::sparse::SparseCoordinates;
use crate::lanes::{Block, Columns};

/// Float32 rows are widened about this many values at a time.
const PIECE_VALUES: usize = 32 << 10;

/// One row after another.
#[derive(Clone, Debug)]
pub(crate) enum Coordinates {
    Wide(ScalarBuffer<f64>),
    Narrow(ScalarBuffer<f32>),
    Sparse(SparseCoordinates),
}

#[derive(Clone, Debug)]
pub(crate) struct Places {
    pub(super) coordinates: Coordinates,
    /// Equal within a group; see [`group_keys`](super::groups::group_keys).
    pub(super) keys: Option<LargeBinaryArray>,
    pub(super) len: usize,
}

impl Places {
    /// In no groups.
    pub fn of(rows: Matrix) -> Self {
        let len = rows.len();
        let coordinates = match rows {
            Matrix::Dense { values, .. } => Coordinates::Wide(values.into()),
            Matrix::Sparse(rows) => Coordinates::Sparse(SparseCoordinates::new(rows)),
        };
        Self { coordinates, keys: None, len }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_narrow(&self) -> bool {
        matches!(self.coordinates, Coordinates::Narrow(_))
    }

    pub fn is_grouped(&self) -> bool {
        self.keys.is_some()
    }

    pub fn value_count(&self) -> usize {
        match &self.coordinates {
            Coordinates::Wide(values) => values.len(),
            Coordinates::Narrow(values) => values.len(),
            Coordinates::Sparse(sparse) => sparse.rows().axes().len(),
        }
    }

    /// If they are sparse, the rows. Then every dense view shows their [spots](super::sparse).
    pub fn sparse(&self) -> Option<SparseRows<'_>> {
        if let Coordinates::Sparse(sparse) = &self.coordinates { Some(sparse.rows()) } else { None }
    }

    /// For rows that are never narrow.
    pub fn vectors(&self) -> Vectors<'_> {
        self.sparse().map_or_else(|| Vectors::Dense(self.points()), Vectors::Sparse)
    }

    pub fn dims(&self) -> usize {
        if self.sparse().is_some() {
            return 1;
        }
        self.value_count().checked_div(self.len).unwrap_or(1)
    }

    pub fn bytes(&self) -> usize {
        let keys = self.keys.as_ref().map_or(0, |keys| {
            let offsets = keys.value_offsets();
            size_of_val(offsets) + (offsets[self.len] - offsets[0]) as usize
        });
        keys + match &self.coordinates {
            Coordinates::Wide(values) => size_of_val(&**values),
            Coordinates::Narrow(values) => size_of_val(&**values),
            Coordinates::Sparse(sparse) => sparse.bytes(),
        }
    }

    pub fn stored(&self, metric: Metric) -> Stored<'_> {
        match &self.coordinates {
            Coordinates::Narrow(values) => Stored::Narrow { values, dims: self.dims(), metric },
            _ => Stored::Wide(self.points()),
        }
    }

    /// For rows that are never narrow, such as those to be standardized or clustered.
    pub fn points(&self) -> Points<'_> {
        match &self.coordinates {
            Coordinates::Wide(values) => Points::new(values, self.dims()),
            Coordinates::Narrow(_) => Points::new(&[], self.dims()),
            Coordinates::Sparse(sparse) => Points::new(&sparse.spots, 1),
        }
    }

    /// Visits all the rows, embedded, without ever holding a wide copy of them all.
    pub fn for_each_piece(&self, metric: Metric, mut visit: impl FnMut(Points)) {
        let (stored, dims) = (self.stored(metric), self.dims());
        let step = if self.is_narrow() { (PIECE_VALUES / dims).max(64) } else { self.len.max(1) };
        for first in (0..self.len).step_by(step) {
            visit(Points::new(&stored.slice(first..self.len.min(first + step)).widen(), dims));
        }
    }

    pub(super) fn hashes(&self) -> Vec<u64> {
        match &self.coordinates {
            Coordinates::Narrow(values) => hash_rows(values, self.dims()),
            _ => hash_rows(self.points().values(), self.dims()),
        }
    }

    /// Empty without groups.
    pub fn key(&self, row: usize) -> &[u8] {
        self.keys.as_ref().map_or(&[], |keys| keys.value(row))
    }

    /// Orders groups as their keys do.
    pub fn group_hash(&self, row: usize) -> u64 {
        self.key(row).first_chunk().map_or(0, |&hash| u64::from_be_bytes(hash))
    }

    /// Deals whole groups into buckets, and lists the rows of each bucket that gets any.
    pub fn by_bucket(&self, buckets: usize) -> impl Iterator<Item = (usize, Vec<u32>)> {
        let chosen: Vec<_> =
            (0..self.len).map(|row| (self.group_hash(row) % buckets as u64) as u32).collect();
        rows_by_pivot(&chosen, buckets).into_iter().enumerate().filter(|(_, rows)| !rows.is_empty())
    }

    /// Where the rows that share the group of the first of `rows` end.
    pub fn run_end(&self, rows: Range<usize>) -> usize {
        let Some(keys) = &self.keys else { return rows.end };
        let key = keys.value(rows.start);
        (rows.start + 1..rows.end).find(|&row| keys.value(row) != key).unwrap_or(rows.end)
    }

    pub fn take(&self, rows: &UInt32Array) -> Result<Self> {
        let keys = self.keys.as_ref().map(|keys| take(keys, rows, None)).transpose()?;
        Ok(Self {
            keys: keys.map(|keys| keys.as_binary().clone()),
            ..self.take_coordinates(rows.values())
        })
    }

    /// Without their groups.
    pub fn take_coordinates(&self, rows: &[u32]) -> Self {
        let coordinates = match &self.coordinates {
            Coordinates::Wide(values) => {
                Coordinates::Wide(take_rows(values, self.dims(), rows).into())
            }
            Coordinates::Narrow(values) => {
                Coordinates::Narrow(take_rows(values, self.dims(), rows).into())
            }
            Coordinates::Sparse(sparse) => Coordinates::Sparse(sparse.take(rows)),
        };
        Self { coordinates, keys: None, len: rows.len() }
    }
}

impl Block for Places {
    fn columns(&self) -> Vec<ArrayRef> {
        let mut columns = match &self.coordinates {
            Coordinates::Wide(values) => values.columns(),
            Coordinates::Narrow(values) => {
                vec![Arc::new(Float32Array::new(values.clone(), None)) as _]
            }
            Coordinates::Sparse(sparse) => sparse.columns(),
        };
        let keys: ArrayRef = match &self.keys {
            Some(keys) => Arc::new(keys.clone()),
            None => Arc::new(NullArray::new(self.len)),
        };
        columns.push(keys);
        columns
    }

    fn from_columns(columns: &mut Columns) -> Result<Self> {
        let coordinates = if columns.next_is::<Float32Type>() {
            Coordinates::Narrow(columns.values::<Float32Type>()?)
        } else if columns.next_is::<UInt64Type>() {
            Coordinates::Sparse(Block::from_columns(columns)?)
        } else {
            Coordinates::Wide(columns.values::<Float64Type>()?)
        };
        let keys = columns.array()?;
        Ok(Self { coordinates, keys: keys.as_binary_opt().cloned(), len: keys.len() })
    }
}
