//! Exact nearest-neighbour search. Each index implements [`NeighborIndex`], and [`Index`] chooses
//! among the dense ones.

mod bits;
mod blocks;
pub(crate) mod codes;
mod dense;
mod inner_product;
mod inverted;
pub mod kd_tree;

mod pivots;
mod pruning;
mod search;
mod wide;
mod wide_bvh;

pub use dense::{Index, Kernel};
pub(crate) use inverted::{Bounds, Scratch};
pub use inverted::{Inverted, inverted_order};
pub use pivots::{Pivots, rows_by_pivot};
pub(crate) use pivots::{cells_of, k_means, two_means};
pub use pruning::Pruning;
pub use search::{
    Allowed, Arrangement, Base, Ceilings, Dense, IdOrder, Interval, Key, NO_ELEMENT, NeighborIndex,
    Neighbors, Queries, Reached, RowKind, Seekers, Sparse, SparseQueries, TooManyPairs, UnionFind,
    Vertices, Wanted, Window, lists_ending_at,
};
pub(crate) use search::{Context, Neighbor, Shortlist};
