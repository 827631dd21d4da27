//! What the initial search leaves for the later steps.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Float64Array};
use arrow::buffer::ScalarBuffer;
use arrow::compute::SlicesIterator;
use arrow::datatypes::Float64Type;
use datafusion::error::Result;
use pknn_kernels::tree::LEAF;

use super::slices::Slice;
use crate::cells::CellId;
use crate::input::{Places, Rows};
use crate::lanes::{Block, Columns, Mailbox, Topic};

/// The bounds that cross `cell`; each sending cell is a part.
pub(super) fn bounds(cell: CellId) -> Mailbox<Bounds> {
    Mailbox::new(Topic::Bounds).cell(cell.0)
}

/// Chunks of another table's queries.
pub(super) fn arranged_queries(cell: CellId) -> Mailbox<Rows> {
    Mailbox::new(Topic::ArrangedQueries).cell(cell.0)
}

/// One block for each chunk of queries.
pub(super) fn open_leaves(cell: CellId) -> Mailbox<OpenLeaves> {
    Mailbox::new(Topic::OpenLeaves).cell(cell.0)
}

/// Balls outside of which no row can be a neighbour of their centres.
pub(super) struct Bounds {
    pub centers: Places,
    pub radii: ScalarBuffer<f64>,
}

impl Block for Bounds {
    fn columns(&self) -> Vec<ArrayRef> {
        [self.centers.columns(), vec![Arc::new(Float64Array::new(self.radii.clone(), None))]]
            .concat()
    }

    fn from_columns(columns: &mut Columns) -> Result<Self> {
        Ok(Self {
            centers: Places::from_columns(columns)?,
            radii: columns.values::<Float64Type>()?,
        })
    }
}

/// For each leaf of queries, whether one of them may have a neighbour in another cell.
pub(super) struct OpenLeaves(pub BooleanArray);

impl OpenLeaves {
    /// The runs of open queries, and those of the others.
    pub fn runs(&self, queries: usize) -> [Slice; 2] {
        let closed = BooleanArray::new(!self.0.values(), None);
        [&self.0, &closed].map(|leaves| {
            SlicesIterator::new(leaves)
                .map(|(start, end)| start * LEAF..queries.min(end * LEAF))
                .collect()
        })
    }
}

impl Block for OpenLeaves {
    fn columns(&self) -> Vec<ArrayRef> {
        vec![Arc::new(self.0.clone())]
    }

    fn from_columns(columns: &mut Columns) -> Result<Self> {
        Ok(Self(columns.array()?.to_data().into()))
    }
}
