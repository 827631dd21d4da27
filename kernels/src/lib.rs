//! How pknn computes, on plain slices. Internal to `pknn`: nothing here is a stable interface.

mod neighbors;
pub mod pivots;
mod points;
pub mod random;
mod simd;
pub mod tree;

pub use neighbors::{IdOrder, Neighbors};
pub use points::{BoundingBox, MAX_MAGNITUDE, Points, distance};
pub use simd::InstructionSet;
