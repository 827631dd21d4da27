//! What f64 can hold, and how much it rounds.

/// The largest coordinate allowed, so that no sum of squared differences overflows.
pub const MAX_MAGNITUDE: f64 = 1e150;

/// Squares of differences below this may underflow, so pruning rules add it to a radius.
pub(crate) const UNDERFLOW: f64 = 1e-150;

/// A bound, with room to spare, on the relative rounding error of a distance or its square.
pub(crate) fn rounding(dims: usize) -> f64 {
    4.0 * (dims + 4) as f64 * f64::EPSILON
}
