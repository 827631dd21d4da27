//! Pivots divide space into cells: a row belongs to the cell of its nearest pivot.

mod balanced;
mod crossing;
mod nearest;

pub use balanced::balanced_pivots;
pub use crossing::{CellShape, Surroundings};
pub use nearest::{Pivots, rows_by_pivot};
