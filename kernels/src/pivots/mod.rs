//! Pivots divide space into cells: a row belongs to the cell of its nearest pivot.
//!
//! Nearest is euclidean under every metric, so that cells always meet at hyperplanes.

mod areas;
mod balanced;
mod crossing;
mod nearest;
mod strategies;

pub use areas::{SupportArea, Supported};
pub(crate) use balanced::k_means;
pub use crossing::{CellShape, Surroundings};
pub use nearest::{Pivots, rows_by_pivot};
pub use strategies::Strategy;
