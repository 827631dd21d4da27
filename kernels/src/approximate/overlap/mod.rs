//! Approximate neighbours by overlapping cells, under euclidean or cosine.
//!
//! Each row is copied to the *cells* of its few nearest k-means centres, whose numbers are its
//! *labels*. Its neighbours are exactly the nearest of the rows that share a cell with it, so they
//! do not depend on which cells are searched where, or when.

mod cells;
mod centers;
mod shard;
mod tuning;

pub use cells::{Members, NO_LABEL};
pub use centers::{Centers, Labeller, Moves};
pub use shard::{Shard, Shortlisted};
pub use tuning::{Sizes, large_groups, tune};
