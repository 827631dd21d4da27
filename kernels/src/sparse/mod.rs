//! Rows that list only their coordinates that are not 0. Every sum over one has the bits that it
//! would have over the dense row.

mod density;
mod inverted;
mod matrix;
mod rows;

pub use inverted::{Inverted, SparseQueries, inverted_order};
pub use matrix::SparseMatrix;
pub use rows::{SparseRow, SparseRows};
