//! Where rows are: their coordinates, and their groups.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Float32Array, LargeBinaryArray, LargeListArray, NullArray,
    UInt32Array,
};
use arrow::buffer::ScalarBuffer;
use arrow::compute::take;
use arrow::datatypes::{Float32Type, Float64Type, UInt64Type};
use datafusion::error::Result;
use pknn_kernels::points::SparseRows;
use pknn_kernels::random::hash_rows;
use pknn_kernels::shapes::Shapes;
use pknn_kernels::{Matrix, Metric, Points, Stored, Vectors, take_rows};

use super::shapes::take_shapes;
use super::sparse::SparseValues;
use crate::runtime::{Block, Buckets, Columns};

/// Float32 rows are widened about this many values at a time.
const PIECE_VALUES: usize = 32 << 10;

/// One row after another.
#[derive(Clone, Debug)]
pub(crate) enum Values {
    F64(ScalarBuffer<f64>),
    F32(ScalarBuffer<f32>),
    Sparse(SparseValues),
}

#[derive(Clone, Debug)]
pub(crate) struct Coordinates {
    pub(super) values: Values,
    /// Equal within a group; see [`group_keys`](super::groups::group_keys).
    pub(super) keys: Option<LargeBinaryArray>,
    /// If rows may be lines or polygons: each one packed, or empty for a point. Its coordinates are its first vertex.
    pub(super) shapes: Option<LargeListArray>,
    /// How many rows each counts for, unless all count for one.
    pub(super) weights: Option<ScalarBuffer<f64>>,
    pub(super) len: usize,
}

impl Coordinates {
    /// In no groups.
    pub fn of(rows: Matrix) -> Self {
        let len = rows.len();
        let values = match rows {
            Matrix::Dense { values, .. } => Values::F64(values.into()),
            Matrix::Sparse(rows) => Values::Sparse(SparseValues::new(rows)),
        };
        Self { values, keys: None, shapes: None, weights: None, len }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn weights(&self) -> Option<&[f64]> {
        self.weights.as_deref()
    }

    pub fn weight(&self, row: usize) -> f64 {
        self.weights().map_or(1.0, |weights| weights[row])
    }

    pub fn without_weights(&self) -> Self {
        Self { weights: None, ..self.clone() }
    }

    pub fn is_narrow(&self) -> bool {
        matches!(self.values, Values::F32(_))
    }

    pub fn is_grouped(&self) -> bool {
        self.keys.is_some()
    }

    pub fn value_count(&self) -> usize {
        match &self.values {
            Values::F64(values) => values.len(),
            Values::F32(values) => values.len(),
            Values::Sparse(sparse) => sparse.rows().axes().len(),
        }
    }

    /// If they are sparse, the rows. Then every dense view shows their [spots](super::sparse).
    pub fn sparse(&self) -> Option<SparseRows<'_>> {
        if let Values::Sparse(sparse) = &self.values { Some(sparse.rows()) } else { None }
    }

    /// Float32 rows are widened into `scratch`, and embedded.
    pub fn embedded<'a>(&'a self, metric: Metric, scratch: &'a mut Vec<f64>) -> Vectors<'a> {
        if !self.is_narrow() {
            return self.vectors(scratch);
        }
        self.stored(metric).widen_into(scratch);
        Vectors::Dense(Points::new(scratch, self.dims()))
    }

    /// Not embedded. Float32 rows are widened into `scratch`.
    pub fn vectors<'a>(&'a self, scratch: &'a mut Vec<f64>) -> Vectors<'a> {
        self.sparse().map_or_else(|| Vectors::Dense(self.points(scratch)), Vectors::Sparse)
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
        let shapes = self.shapes.as_ref().map_or(0, |shapes| {
            size_of_val(shapes.value_offsets()) + self.shape_bytes(0..self.len)
        });
        keys + shapes
            + self.weights().map_or(0, size_of_val)
            + match &self.values {
                Values::F64(values) => size_of_val(&**values),
                Values::F32(values) => size_of_val(&**values),
                Values::Sparse(sparse) => sparse.bytes(),
            }
    }

    fn shape_offsets(&self) -> &[i64] {
        self.shapes.as_ref().map_or(&[], LargeListArray::value_offsets)
    }

    /// Of the lines and polygons among some rows.
    pub fn shape_bytes(&self, rows: Range<usize>) -> usize {
        let ends = self.shape_offsets().get(rows.start..=rows.end);
        ends.map_or(0, |ends| (ends[rows.len()] - ends[0]) as usize * size_of::<f64>())
    }

    /// For rows of two features.
    pub fn shapes(&self, metric: Metric) -> Shapes<'_> {
        let numbers = self
            .shapes
            .as_ref()
            .map_or(&[][..], |it| it.values().as_primitive::<Float64Type>().values());
        Shapes { offsets: self.shape_offsets(), numbers, points: self.stored(metric), metric }
    }

    pub fn stored(&self, metric: Metric) -> Stored<'_> {
        match &self.values {
            Values::F32(values) => Stored::Narrow { values, dims: self.dims(), metric },
            Values::F64(values) => Stored::Wide(Points::new(values, self.dims())),
            Values::Sparse(sparse) => Stored::Wide(Points::new(&sparse.spots, 1)),
        }
    }

    /// As [`vectors`](Self::vectors), in a dense view.
    pub fn points<'a>(&'a self, scratch: &'a mut Vec<f64>) -> Points<'a> {
        match self.stored(Metric::Euclidean) {
            Stored::Wide(points) => points,
            narrow => {
                *scratch = narrow.widen().into_owned();
                Points::new(scratch, self.dims())
            }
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

    /// Equal for rows that are equal once embedded.
    pub fn embedded_hashes(&self, metric: Metric) -> Vec<u64> {
        match &self.values {
            Values::F32(values) if metric != Metric::Cosine => hash_rows(values, self.dims()),
            _ => {
                let mut hashes = Vec::with_capacity(self.len);
                self.for_each_piece(metric, |points| {
                    hashes.extend(hash_rows(points.values(), points.dims()))
                });
                hashes
            }
        }
    }

    /// The reported distance from one `row` of some queries to each of these `rows`.
    pub fn distances(
        &self,
        metric: Metric,
        (queries, row): (&Self, usize),
        rows: impl Iterator<Item = usize>,
    ) -> Vec<f64> {
        if let Some((held, asking)) = self.sparse().zip(queries.sparse()) {
            return rows.map(|other| held.row(other).distance(asking.row(row), metric)).collect();
        }
        let (stored, mut own, mut scratch) = (self.stored(metric), Vec::new(), Vec::new());
        let own = queries.stored(metric).row(row, &mut own);
        rows.map(|other| metric.distance(own, stored.row(other, &mut scratch))).collect()
    }

    /// Empty without groups.
    pub fn key(&self, row: usize) -> &[u8] {
        self.keys.as_ref().map_or(&[], |keys| keys.value(row))
    }

    /// Orders groups as their keys do.
    pub fn group_hash(&self, row: usize) -> u64 {
        self.key(row).first_chunk().map_or(0, |&hash| u64::from_be_bytes(hash))
    }

    /// Each row's, so that groups stay whole.
    pub fn buckets(&self, buckets: Buckets) -> impl Iterator<Item = u32> {
        (0..self.len).map(move |row| buckets.of_hash(self.group_hash(row)))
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
            shapes: self.shapes.as_ref().map(|shapes| take_shapes(shapes, rows.values())),
            ..self.take_coordinates(rows.values())
        })
    }

    /// Without their groups and shapes.
    pub fn take_coordinates(&self, rows: &[u32]) -> Self {
        let values = match &self.values {
            Values::F64(values) => Values::F64(take_rows(values, self.dims(), rows).into()),
            Values::F32(values) => Values::F32(take_rows(values, self.dims(), rows).into()),
            Values::Sparse(sparse) => Values::Sparse(sparse.take(rows)),
        };
        let weights = self.weights().map(|weights| take_rows(weights, 1, rows).into());
        Self { values, keys: None, shapes: None, weights, len: rows.len() }
    }
}

impl Block for Coordinates {
    fn columns(&self) -> Vec<ArrayRef> {
        let mut columns = match &self.values {
            Values::F64(values) => values.columns(),
            Values::F32(values) => {
                vec![Arc::new(Float32Array::new(values.clone(), None)) as _]
            }
            Values::Sparse(sparse) => sparse.columns(),
        };
        let keys: ArrayRef = match &self.keys {
            Some(keys) => Arc::new(keys.clone()),
            None => Arc::new(NullArray::new(self.len)),
        };
        columns.extend(self.weights.iter().flat_map(Block::columns));
        columns.extend(self.shapes.clone().map(|shapes| Arc::new(shapes) as _));
        columns.push(keys);
        columns
    }

    fn from_columns(columns: &mut Columns) -> Result<Self> {
        let values = if columns.next_is::<Float32Type>() {
            Values::F32(columns.values::<Float32Type>()?)
        } else if columns.next_is::<UInt64Type>() {
            Values::Sparse(Block::from_columns(columns)?)
        } else {
            Values::F64(columns.values::<Float64Type>()?)
        };
        let weights = columns
            .next_is::<Float64Type>()
            .then(|| columns.values::<Float64Type>())
            .transpose()?;
        let (shapes, keys) = (columns.next_if(), columns.array()?);
        Ok(Self { values, shapes, weights, keys: keys.as_binary_opt().cloned(), len: keys.len() })
    }
}
