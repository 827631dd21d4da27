//! Rows of coordinates: dense or sparse, borrowed or owned.

mod bounding_box;
mod dense;
mod measure;
pub(crate) mod packed;
mod scaling;
mod sparse_matrix;
mod sparse_rows;
mod stored;
mod vectors;

pub use bounding_box::BoundingBox;
pub(crate) use bounding_box::{EMPTY_SIDE, enclose, join_sides};
pub(crate) use dense::load_group;
pub use dense::{Points, take_rows};
pub(crate) use measure::ABREAST;
pub use scaling::{Scaling, ZScores};
pub use sparse_matrix::SparseMatrix;
pub use sparse_rows::{SparseRow, SparseRows};
pub use stored::Stored;
pub use vectors::{Matrix, Vectors};
