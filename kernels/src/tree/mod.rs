//! A kd-tree over rows that are stored in tree order, searched with one SIMD lane per query.
//!
//! The tree has no pointers. A leaf is `LEAF` consecutive rows and node `i` of a level covers
//! nodes `2i` and `2i + 1` of the level below, so the order of the rows is the whole index, and
//! the boxes can be recomputed from it in one pass.

mod ball;
mod boxes;
mod count;
mod gather;
mod link;
mod order;
mod search;
mod top_k;
mod walk;

pub use boxes::Boxes;
pub(crate) use boxes::Node;
pub(crate) use link::NodeSets;
pub(crate) use order::tree_order;

use crate::{IdOrder, InstructionSet, Metric, Points};

/// Rows in a leaf.
pub const LEAF: usize = 16;

/// A view of rows in [`tree_order`], ready to search.
#[derive(Clone, Copy)]
pub(crate) struct Tree<'a> {
    pub points: Points<'a>,
    /// Built from `points`.
    pub boxes: &'a Boxes,
    pub ids: IdOrder<'a>,
    pub metric: Metric,
    pub instructions: InstructionSet,
}
