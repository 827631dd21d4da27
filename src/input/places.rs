//! Where rows are: their coordinates, and their groups.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Float32Array, Float64Array, LargeBinaryArray, NullArray, UInt32Array,
};
use arrow::buffer::ScalarBuffer;
use arrow::compute::take;
use arrow::datatypes::{Float32Type, Float64Type};
use datafusion::error::Result;
use pknn_kernels::pivots::rows_by_pivot;
use pknn_kernels::{Metric, Points, Stored, take_rows};

use crate::lanes::{Block, Columns};

/// Float32 rows are widened about this many values at a time.
const PIECE_VALUES: usize = 32 << 10;

/// One row after another.
#[derive(Clone, Debug)]
pub(crate) enum Coordinates {
    Wide(ScalarBuffer<f64>),
    Narrow(ScalarBuffer<f32>),
}

#[derive(Clone, Debug)]
pub(crate) struct Places {
    pub(super) coordinates: Coordinates,
    /// Equal within a group; see [`group_keys`](super::groups::group_keys).
    pub(super) keys: Option<LargeBinaryArray>,
    pub(super) len: usize,
}

impl Places {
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
        }
    }

    pub fn dims(&self) -> usize {
        self.value_count().checked_div(self.len).unwrap_or(1)
    }

    pub fn bytes(&self) -> usize {
        let keys = self.keys.as_ref().map_or(0, |keys| {
            let offsets = keys.value_offsets();
            size_of_val(offsets) + (offsets[self.len] - offsets[0]) as usize
        });
        keys + self.value_count()
            * if self.is_narrow() { size_of::<f32>() } else { size_of::<f64>() }
    }

    pub fn stored(&self, metric: Metric) -> Stored<'_> {
        match &self.coordinates {
            Coordinates::Wide(values) => Stored::Wide(Points::new(values, self.dims())),
            Coordinates::Narrow(values) => Stored::Narrow { values, dims: self.dims(), metric },
        }
    }

    /// For rows that are never narrow, such as those to be standardized or clustered.
    pub fn points(&self) -> Points<'_> {
        match &self.coordinates {
            Coordinates::Wide(values) => Points::new(values, self.dims()),
            Coordinates::Narrow(_) => Points::new(&[], self.dims()),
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
        };
        Self { coordinates, keys: None, len: rows.len() }
    }
}

impl Block for Places {
    fn columns(&self) -> Vec<ArrayRef> {
        let coordinates: ArrayRef = match &self.coordinates {
            Coordinates::Wide(values) => Arc::new(Float64Array::new(values.clone(), None)),
            Coordinates::Narrow(values) => Arc::new(Float32Array::new(values.clone(), None)),
        };
        let keys: ArrayRef = match &self.keys {
            Some(keys) => Arc::new(keys.clone()),
            None => Arc::new(NullArray::new(self.len)),
        };
        vec![coordinates, keys]
    }

    fn from_columns(columns: &mut Columns) -> Result<Self> {
        let coordinates = if columns.next_is::<Float32Type>() {
            Coordinates::Narrow(columns.values::<Float32Type>()?)
        } else {
            Coordinates::Wide(columns.values::<Float64Type>()?)
        };
        let keys = columns.array()?;
        Ok(Self { coordinates, keys: keys.as_binary_opt().cloned(), len: keys.len() })
    }
}
