//! Pivots divide space into cells: a row belongs to the cell of its nearest pivot.
//!
//! Nearest is euclidean under every metric, so that cells always meet at hyperplanes.

mod areas;
mod balanced;
mod crossing;
mod strategies;

pub use areas::{SupportArea, Supported};
pub use crossing::{CellShape, Surroundings};
pub use strategies::Strategy;

pub use crate::index::{Pivots, rows_by_pivot};
