//! Exact nearest-neighbour search. Each index implements [`NeighborIndex`], and [`Index`] chooses
//! among the dense ones.

mod blocks;
mod dense;
mod inverted;
pub mod kd_tree;
mod pca_bounds;
mod pivots;
mod pruning;
mod search;
mod wide_bvh;

pub use dense::{Index, Kernel};
pub(crate) use inverted::{Bounds, Scratch};
pub use inverted::{Inverted, inverted_order};
pub use pivots::{Pivots, rows_by_pivot};
pub(crate) use pivots::{cells_of, k_means, two_means};
pub use pruning::Pruning;
pub use search::{
    Arrangement, Base, Dense, IdOrder, NO_ELEMENT, NeighborIndex, Neighbors, Queries, RowKind,
    Sparse, SparseQueries, TooManyPairs, UnionFind, Wanted, lists_ending_at,
};
pub(crate) use search::{Neighbor, Shortlist};
