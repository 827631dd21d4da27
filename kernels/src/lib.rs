//! How pknn computes, on plain slices. Internal to `pknn`: nothing here is a stable interface.
//!
//! Each line uses only the lines below it, and no family of the first uses another.
//!
//! ```text
//! density  hierarchy  shapes  clustering  approximate  text  balance  federation
//! partition
//! index
//! points
//! metric  random
//! simd
//! ```

pub mod approximate;
pub mod balance;
pub mod clustering;
pub mod density;
pub mod federation;
pub mod hierarchy;
pub mod index;
pub mod metric;
pub mod partition;
pub mod points;
pub mod random;
pub mod shapes;
mod simd;
pub mod text;

pub use index::{
    Arrangement, Base, IdOrder, Index, Kernel, Neighbors, Pruning, Queries, TooManyPairs, Wanted,
    lists_ending_at,
};
/// The same on every platform.
pub use libm::pow as power;
pub use metric::{MAX_MAGNITUDE, Metric, normalize};
pub use points::{BoundingBox, Matrix, Points, Scaling, Stored, Vectors, ZScores, take_rows};
pub use simd::InstructionSet;
