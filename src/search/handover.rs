//! What the initial search leaves for the later steps.

use arrow::array::BooleanArray;
use arrow::buffer::ScalarBuffer;
use arrow::compute::SlicesIterator;
use pknn_kernels::index::kd_tree::LEAF;

use super::slices::Slice;
use crate::rows::{Coordinates, Rows};
use crate::runtime::{Mailbox, block, mailbox};
use crate::search::cells::CellId;

/// The bounds that cross `cell`; each sending cell is a part.
pub(super) fn bounds(cell: CellId) -> Mailbox<Bounds> {
    mailbox!("bounds").cell(cell.0)
}

/// Chunks of another table's queries.
pub(super) fn arranged_queries(cell: CellId) -> Mailbox<Rows> {
    mailbox!("arranged queries").cell(cell.0)
}

/// One block for each chunk of queries.
pub(super) fn open_leaves(cell: CellId) -> Mailbox<OpenLeaves> {
    mailbox!("open leaves").cell(cell.0)
}

/// Balls outside of which no row can be a neighbour of their centres.
pub(super) struct Bounds {
    pub centers: Coordinates,
    pub radii: ScalarBuffer<f64>,
}

block!(Bounds { centers, radii });

/// For each leaf of queries, whether one of them may have a neighbour in another cell.
pub(super) struct OpenLeaves {
    pub is_open: BooleanArray,
}

impl OpenLeaves {
    /// The runs of open queries, and those of the others.
    pub fn runs(&self, queries: usize) -> [Slice; 2] {
        let closed = BooleanArray::new(!self.is_open.values(), None);
        [&self.is_open, &closed].map(|leaves| {
            SlicesIterator::new(leaves)
                .map(|(start, end)| start * LEAF..queries.min(end * LEAF))
                .collect()
        })
    }
}

block!(OpenLeaves { is_open });
