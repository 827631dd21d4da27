//! The coordinates of sparse rows.
//!
//! No box or pivot rules a sparse row out, so where cells need a point, it has a *spot*: a hash of
//! it, on one axis. Cells then get even shares, and equal rows stay together.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::buffer::ScalarBuffer;
use datafusion::error::Result;
use pknn_kernels::points::{SparseMatrix, SparseRows};
use pknn_kernels::take_rows;

use crate::runtime::{Block, Columns};

#[derive(Clone, Debug)]
pub(crate) struct SparseValues {
    dims: usize,
    starts: Arc<[usize]>,
    axes: ScalarBuffer<u32>,
    values: ScalarBuffer<f64>,
    pub(super) spots: ScalarBuffer<f64>,
}

impl SparseValues {
    pub(super) fn new(rows: SparseMatrix) -> Self {
        let spots = rows.view().rows().map(|row| (row.hash() >> 11) as f64).collect();
        Self::with_spots(rows, spots)
    }

    fn with_spots(rows: SparseMatrix, spots: ScalarBuffer<f64>) -> Self {
        let (dims, (starts, axes, values)) = (rows.view().dims(), rows.into_parts());
        Self { dims, starts: starts.into(), axes: axes.into(), values: values.into(), spots }
    }

    pub(super) fn rows(&self) -> SparseRows<'_> {
        SparseRows::new(&self.starts, &self.axes, &self.values, self.dims)
    }

    pub(super) fn bytes(&self) -> usize {
        size_of_val(&*self.starts)
            + size_of_val(&*self.axes)
            + size_of_val(&*self.values)
            + size_of_val(&*self.spots)
    }

    pub(super) fn take(&self, rows: &[u32]) -> Self {
        Self::with_spots(self.rows().take(rows), take_rows(&self.spots, 1, rows).into())
    }
}

/// Starts with a column of UInt64, which no dense coordinates do.
impl Block for SparseValues {
    fn columns(&self) -> Vec<ArrayRef> {
        let lengths: ScalarBuffer<u64> =
            self.starts.array_windows().map(|[start, end]| (end - start) as u64).collect();
        let dims = vec![self.dims as u64];
        [
            dims.columns(),
            lengths.columns(),
            self.axes.columns(),
            self.values.columns(),
            self.spots.columns(),
        ]
        .concat()
    }

    fn from_columns(columns: &mut Columns) -> Result<Self> {
        // Joined blocks each bring theirs.
        let dims = Vec::<u64>::from_columns(columns)?.into_iter().max().unwrap_or(1) as usize;
        let mut starts = vec![0];
        for &length in ScalarBuffer::<u64>::from_columns(columns)?.iter() {
            starts.push(starts[starts.len() - 1] + length as usize);
        }
        Ok(Self {
            dims,
            starts: starts.into(),
            axes: Block::from_columns(columns)?,
            values: Block::from_columns(columns)?,
            spots: Block::from_columns(columns)?,
        })
    }
}
