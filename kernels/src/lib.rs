//! How pknn computes, on plain slices. Internal to `pknn`: nothing here is a stable interface.

pub mod balance;
mod blocks;
pub mod clustering;
pub mod density;
mod fans;
pub mod federation;
mod forest;
mod index;
pub mod lsh;
mod metric;
mod neighbors;
mod packed;
pub mod pivots;
mod points;
mod prospects;
mod pruning;
pub mod random;
mod scaling;
mod shortlist;
mod simd;
pub mod sparse;
pub mod sphere;
mod stored;
pub mod text;
pub mod tree;
mod vectors;

pub use index::{Arrangement, Base, Index, Kernel};
pub use metric::{Metric, normalize};
pub use neighbors::{IdOrder, Neighbors, Queries, TooManyPairs, Wanted, lists_ending_at};
pub use points::{BoundingBox, MAX_MAGNITUDE, Points, take_rows};
pub use pruning::Pruning;
pub use scaling::{Scaling, ZScores};
pub use simd::InstructionSet;
pub use stored::Stored;
pub use vectors::{Matrix, Vectors};
