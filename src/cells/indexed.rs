//! Rows in tree order, ready to search.

use arrow::array::DynComparator;
use datafusion::error::Result;
use pknn_kernels::InstructionSet;
use pknn_kernels::tree::{Boxes, Tree, tree_order};

use crate::input::{Rows, id_order};

pub(crate) struct IndexedRows {
    pub rows: Rows,
    boxes: Boxes,
    id_order: DynComparator,
}

impl IndexedRows {
    pub fn build(rows: Rows) -> Result<Self> {
        let order = tree_order(rows.points(), &id_order(&rows.ids, &rows.ids)?);
        let ordered = rows.take(order)?;
        drop(rows);
        Self::reopen(ordered)
    }

    /// From the `rows` of an earlier [`build`](Self::build), in one pass.
    pub fn reopen(rows: Rows) -> Result<Self> {
        Ok(Self {
            boxes: Boxes::new(rows.points()),
            id_order: id_order(&rows.ids, &rows.ids)?,
            rows,
        })
    }

    pub fn tree(&self) -> Tree<'_> {
        Tree {
            points: self.rows.points(),
            boxes: &self.boxes,
            ids: &self.id_order,
            instructions: InstructionSet::best(),
        }
    }
}
