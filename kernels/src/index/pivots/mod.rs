//! Sorts rows into the Voronoi cells of some pivots, for blocks and for partitions.

mod k_means;
mod nearest;

pub(crate) use k_means::{cells_of, k_means, rough_clusters, two_means};
pub use nearest::{Pivots, rows_by_pivot};
