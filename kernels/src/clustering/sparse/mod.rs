//! What a pass needs for sparse rows. Its time follows the entries of the rows and the centres,
//! and hardly their number of axes.

mod axes;
mod by_axis;
mod centers;
mod totals;

pub(crate) use by_axis::ByAxis;
pub(crate) use centers::{SparseCenters, Squares};
pub(crate) use totals::weighted_totals;
