//! A wide bounding volume hierarchy (BVH) over a kd-tree, for euclidean norms in f32.
//!
//! A wide node is a node of the kd-tree with its 16 descendants four levels down, whose boxes are
//! tested at once, one in each lane. Each measures from its own centre, in units of half its longest
//! side, so that f32 holds the differences.

mod frame;
mod nodes;
mod packet;
mod party;

use std::sync::OnceLock;

use self::nodes::{Hierarchy, MAX_AXES, MIN_AXES_FOR_PARTIES, WIDTH};
use crate::index::kd_tree::{KdTree, LEAF};
use crate::index::search::{Base, NeighborIndex, Neighbors, Queries, TooManyPairs, Wanted};
use crate::metric::Metric;

/// Leaves the searches that it does not suit to its kd-tree.
pub(crate) struct WideBvh {
    pub tree: KdTree,
    hierarchy: OnceLock<Hierarchy>,
}

impl WideBvh {
    pub fn new(tree: KdTree) -> Self {
        Self { tree, hierarchy: OnceLock::new() }
    }

    /// With the tree's boxes.
    pub fn bytes_per_row(dims: usize) -> usize {
        let boxes = 2 * size_of::<[f64; 2]>() + size_of::<[f32; 3]>();
        let rows = if dims < MIN_AXES_FOR_PARTIES { 0 } else { size_of::<f32>() };
        (dims * boxes).div_ceil(LEAF) + dims * rows
    }
}

impl NeighborIndex for WideBvh {
    fn search(
        &self,
        base: Base,
        queries: Queries,
        wanted: Wanted,
        out: &mut Neighbors,
    ) -> Result<(), TooManyPairs> {
        if !suits(base, queries, wanted) {
            return self.tree.search(base, queries, wanted, out);
        }
        self.tree.with_view(base, |tree| {
            // Built on one thread: in rayon, waiting for others could lead back here.
            let bvh = self.hierarchy.get_or_init(|| Hierarchy::new(tree));
            match tree.metric.axes(tree.points.dims()) {
                ..MIN_AXES_FOR_PARTIES => bvh.search_in_packets(tree, queries, wanted, out),
                _ => bvh.search_in_parties(tree, queries, wanted, out),
            }
        })
    }
}

/// Whether it is faster than the kd-tree's own search.
fn suits(base: Base, queries: Queries, wanted: Wanted) -> bool {
    let suits_axes = match base.metric.axes(base.rows.dims()) {
        ..MIN_AXES_FOR_PARTIES => {
            matches!(base.metric, Metric::Euclidean | Metric::Haversine)
                && wanted.k <= packet::MAX_K
                && queries.radii.is_none()
        }
        axes => axes <= MAX_AXES && base.metric.has_euclidean_norm(),
    };
    suits_axes && base.rows.len() >= WIDTH * LEAF
}
