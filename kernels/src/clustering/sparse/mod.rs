//! What a pass needs for sparse rows. Its time follows the entries of the rows and the centres,
//! and hardly their number of axes.

mod axes;
mod by_axis;
mod centers;
mod totals;

pub(super) use by_axis::ByAxis;
pub(super) use centers::{SparseCenters, Squares};
pub(super) use totals::weighted_totals;

/// A squared distance from two squared `lengths`, added up, and a `product`. None if too many of
/// its digits cancel, so that it must be measured from differences.
#[inline(always)]
fn square_from(lengths: f64, product: f64) -> Option<f64> {
    const LEAST_SHARE: f64 = 1e-6;
    Some(lengths - 2.0 * product).filter(|&square| square > LEAST_SHARE * lengths)
}
