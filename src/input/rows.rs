//! Usable rows, as lanes keep and exchange them.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, DynComparator, Float64Array, UInt32Array, make_comparator,
};
use arrow::buffer::ScalarBuffer;
use arrow::compute::take;
use arrow::datatypes::Float64Type;
use datafusion::error::Result;
use pknn_kernels::Points;

use crate::lanes::{Block, Columns, bytes_of};

#[derive(Clone, Debug)]
pub(crate) struct Rows {
    /// One row after another.
    pub coordinates: ScalarBuffer<f64>,
    pub ids: ArrayRef,
}

impl Rows {
    pub fn len(&self) -> usize {
        self.ids.len()
    }

    pub fn bytes(&self) -> usize {
        size_of_val(self.coordinates.as_ref()) + bytes_of(&self.ids)
    }

    /// In bytes. One row can be the neighbour of all, so the mean would not bound a result's size.
    pub fn widest_id(&self) -> usize {
        let offsets = self
            .ids
            .as_string_opt::<i64>()
            .map(|ids| ids.offsets())
            .or_else(|| Some(self.ids.as_binary_opt::<i64>()?.offsets()));
        let longest = offsets.and_then(|offsets| offsets.lengths().max());
        longest.unwrap_or(0).max(bytes_of(&self.ids) / self.len().max(1))
    }

    pub fn points(&self) -> Points<'_> {
        Points::new(&self.coordinates, self.coordinates.len().checked_div(self.len()).unwrap_or(1))
    }

    pub fn take(&self, rows: Vec<u32>) -> Result<Self> {
        let coordinates = self.points().take(&rows).into();
        Ok(Self { coordinates, ids: take(&self.ids, &UInt32Array::from(rows), None)? })
    }
}

/// Compares a position in `left` with one in `right`.
pub(crate) fn id_order(left: &dyn Array, right: &dyn Array) -> Result<DynComparator> {
    Ok(make_comparator(left, right, Default::default())?)
}

impl Block for Rows {
    fn columns(&self) -> Vec<ArrayRef> {
        vec![Arc::new(Float64Array::new(self.coordinates.clone(), None)), self.ids.clone()]
    }

    fn from_columns(columns: &mut Columns) -> Result<Self> {
        Ok(Self { coordinates: columns.values::<Float64Type>()?, ids: columns.array()? })
    }
}
