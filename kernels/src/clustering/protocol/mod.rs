//! What passes between the driver and a method.

mod method;
mod model;
mod sums;
mod task;

pub(crate) use method::{Algorithm, Iteration, Rule, Setup, SumChunk, Work};
pub use method::{Chunk, Labelled};
pub(crate) use model::embedded;
pub use model::{Fitted, Model, unit_vectors};
pub(crate) use sums::{Pick, Rank};
pub use sums::{SumTree, Sums};
pub(crate) use task::Progress;
pub use task::{Covariance, Method, Settings, Task};
