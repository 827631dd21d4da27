//! What squares in f32, measured from a centre in some unit, say about true ones.

use super::nodes::{WIDTH, WideNode};
use crate::index::search::Candidate;

/// In units. A point that is farther along an axis stands in from here, which lengthens no difference.
pub(super) const FAR: f64 = 1e15;
/// A computed square errs by less than this share of itself, and `ERROR_PER_AXIS` for each axis.
///
/// With u = 2⁻²⁴, rounding to f32 moves a difference by at most 2u units and u of itself. For any h,
/// (x + e)² ≤ (1 + h) x² + (1 + 1/h) e²; here h = 2⁻¹⁴, and the rest covers the rounding
/// of a sum over [`MAX_AXES`](super::nodes::MAX_AXES).
pub(super) const ERROR: f64 = 1.0 / (1 << 13) as f64;
pub(super) const ERROR_PER_AXIS: f64 = 1.0 / (1 << 30) as f64;
/// The lowest bits of a key hold a lane.
const LANE_BITS: u32 = WIDTH as u32 - 1;
/// More than a tree of 2³² rows has.
pub(super) const MAX_TIERS: usize = 8;

/// Turns squares in one node's units into bounds on true ones, and back.
#[derive(Clone, Copy, Default)]
pub(super) struct Scale {
    unit_square: f64,
    inverse_square: f64,
    error: f64,
}

impl Scale {
    #[inline(always)]
    pub fn of(WideNode { unit, inverse, .. }: WideNode, dims: usize) -> Self {
        let error = dims as f64 * ERROR_PER_AXIS;
        Self { unit_square: unit * unit, inverse_square: inverse * inverse, error }
    }

    /// Computed squares from here up are truly at least `limit`.
    #[inline(always)]
    pub fn bar(self, limit: f64) -> f32 {
        ((limit * self.inverse_square + self.error) * (1.0 + 2.0 * ERROR)) as f32
    }

    #[inline(always)]
    pub fn candidate(self, square: f32, row: usize) -> Candidate {
        let square = f64::from(square);
        let error = square * ERROR + self.error;
        let upper = if square < FAR * FAR / 2.0 { square + error } else { f64::INFINITY };
        let [lower, upper] = [square - error, upper].map(|square| square * self.unit_square);
        Candidate { lower, upper, row: row as u32 }
    }
}

/// A node's children, which come out nearest first.
#[derive(Clone, Copy, Default)]
pub(super) struct Children {
    first: usize,
    scale: Scale,
    /// The bits of each box's square, rounded down, and its lane.
    keys: [u32; WIDTH],
    least_left: u32,
}

impl Children {
    #[inline(always)]
    pub fn new(node: usize, scale: Scale, squares: &[f32; WIDTH]) -> Self {
        let mut keys = [0; WIDTH];
        for lane in 0..WIDTH {
            keys[lane] = squares[lane].to_bits() & !LANE_BITS | lane as u32;
        }
        Self { first: node * WIDTH, scale, keys, least_left: 0 }
    }

    /// The nearest that is left, if it is within `limit`.
    #[inline(always)]
    pub fn next(&mut self, limit: f64) -> Option<usize> {
        let mut step = u32::MAX;
        for key in self.keys {
            step = step.min(key.wrapping_sub(self.least_left));
        }
        let key = u64::from(self.least_left) + u64::from(step);
        self.least_left = key as u32 + 1;
        (key & !u64::from(LANE_BITS) < u64::from(self.scale.bar(limit).to_bits()))
            .then_some(self.first + key as usize % WIDTH)
    }
}
