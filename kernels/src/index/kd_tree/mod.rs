//! A kd-tree over rows that are stored in tree order, searched with one SIMD lane per query.
//!
//! The tree has no pointers. A leaf is `LEAF` consecutive rows and node `i` of a level covers
//! nodes `2i` and `2i + 1` of the level below, so the order of the rows is the whole index, and
//! the boxes can be recomputed from it in one pass.

mod ball;
mod boxes;
mod count;
mod gather;
mod lightest;
mod link;
mod order;
mod search;
mod sifting;
mod ties;
mod top_k;
mod view;
mod walk;

use std::borrow::Cow;

use crate::index::search::{Base, NeighborIndex, Neighbors, Queries, TooManyPairs, Wanted};
use crate::points::{Points, Stored};

pub(crate) use boxes::Node;
pub use boxes::{Boxes, LEAF};
pub(crate) use link::NodeSets;
pub(crate) use order::kd_order;
pub use sifting::slab_order;
pub(crate) use view::KdTreeView;

/// What a kd-tree holds beside its rows.
pub(crate) struct KdTree {
    /// The embedded rows, if they are stored as f32.
    widened: Option<Vec<f64>>,
    pub boxes: Boxes,
}

impl KdTree {
    /// `rows` are in [`kd_order`].
    pub fn new(rows: Stored) -> Self {
        let values = rows.widen();
        let boxes = Boxes::new(Points::new(&values, rows.dims()));
        Self { widened: matches!(values, Cow::Owned(_)).then(|| values.into_owned()), boxes }
    }

    pub fn with_view<T>(&self, base: Base, work: impl FnOnce(KdTreeView) -> T) -> T {
        let Base { rows, ids, metric, instructions } = base;
        let values = self.widened.as_deref().map_or_else(|| rows.widen(), Cow::from);
        let points = Points::new(&values, rows.dims());
        work(KdTreeView { points, boxes: &self.boxes, ids, metric, instructions })
    }
}

impl NeighborIndex for KdTree {
    fn search(
        &self,
        base: Base,
        queries: Queries,
        wanted: Wanted,
        out: &mut Neighbors,
    ) -> Result<(), TooManyPairs> {
        self.with_view(base, |tree| tree.search(queries, wanted, out))
    }
}
