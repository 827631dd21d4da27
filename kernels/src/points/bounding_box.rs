//! Axis-aligned boxes around rows.

use super::dense::Points;
use crate::metric::{Metric, sphere};

/// The smallest axis-aligned box around some rows.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct BoundingBox {
    /// The least and the greatest value on each axis.
    sides: Vec<[f64; 2]>,
}

impl BoundingBox {
    pub fn around(points: Points) -> Self {
        let mut sides = vec![EMPTY_SIDE; points.dims()];
        enclose(points, &mut sides);
        Self { sides }
    }

    pub fn enclose(&mut self, points: Points) {
        enclose(points, &mut self.sides);
    }

    pub fn include(&mut self, other: &Self) {
        for (side, other) in self.sides.iter_mut().zip(&other.sides) {
            *side = join_sides(*side, *other);
        }
    }

    /// Takes in a box on its first axes.
    pub fn enclose_corners(&mut self, [low, high]: [[f64; 3]; 2]) {
        self.sides
            .iter_mut()
            .zip(low.into_iter().zip(high))
            .for_each(|(side, more)| *side = join_sides(*side, more.into()));
    }

    /// The euclidean length to such a box.
    pub fn length_to_corners(&self, [low, high]: [[f64; 3]; 2]) -> f64 {
        let gaps = self
            .sides
            .iter()
            .zip(low.into_iter().zip(high))
            .map(|(side, (low, high))| (side[0] - high).max(low - side[1]).max(0.0));
        Metric::Euclidean.length(gaps)
    }

    /// Never more than the computed length from `point` to a row in the box: it rounds in the
    /// same order, and rounding is monotonic.
    #[inline]
    pub fn length_to(&self, point: &[f64], metric: Metric) -> f64 {
        let gaps = self.sides.iter().zip(point).map(|([low, high], x)| x - x.max(*low).min(*high));
        metric.length(gaps)
    }
}

pub(crate) const EMPTY_SIDE: [f64; 2] = [f64::INFINITY, f64::NEG_INFINITY];

/// Plain comparisons, since coordinates are never NaN and `f64::min` pays for that case.
#[inline(always)]
pub(crate) fn join_sides(a: [f64; 2], b: [f64; 2]) -> [f64; 2] {
    [if a[0] < b[0] { a[0] } else { b[0] }, if a[1] > b[1] { a[1] } else { b[1] }]
}

/// Widens `sides` to hold `points`.
#[inline(always)]
pub(crate) fn enclose(points: Points, sides: &mut [[f64; 2]]) {
    /// With a known width, the sides stay in registers.
    #[inline(always)]
    fn fixed<const DIMS: usize>(points: Points, sides: &mut [[f64; 2]]) {
        let mut held: [_; DIMS] = std::array::from_fn(|axis| sides[axis]);
        points.values().as_chunks::<DIMS>().0.iter().for_each(|row| widen(&mut held, row));
        sides.copy_from_slice(&held);
    }
    #[inline(always)]
    fn widen(sides: &mut [[f64; 2]], row: &[f64]) {
        sides.iter_mut().zip(row).for_each(|(side, &x)| *side = join_sides(*side, [x, x]));
    }
    match points.dims() {
        2 => fixed::<2>(points, sides),
        3 => fixed::<3>(points, sides),
        sphere::WIDTH => fixed::<{ sphere::WIDTH }>(points, sides),
        _ => points.rows().for_each(|row| widen(sides, row)),
    }
}
