//! What pknn's SQL functions are: their arguments, checks and output schemas.
//!
//! Internal to `pknn`: nothing here is a stable interface.

mod arguments;
mod columns;
mod input;
pub mod pknn;
pub mod pknn_functions;
pub mod random_points;
mod signature;

pub use arguments::{Arguments, Value};
pub use columns::RowLayout;
pub use input::Input;
pub use signature::{Argument, Kind, Signature};

/// Every table function.
pub static FUNCTIONS: &[&Signature] =
    &[&pknn::SIGNATURE, &random_points::SIGNATURE, &pknn_functions::SIGNATURE];

/// A call whose arguments have passed every check.
#[derive(Clone, Debug)]
pub enum Job {
    Neighbors(Box<pknn::NeighborsJob>),
    RandomPoints(random_points::RandomPointsJob),
    /// An answer that is known while planning.
    Constant(arrow::array::RecordBatch),
}
