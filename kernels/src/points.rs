//! Rows of coordinates, their bounding boxes, and the one distance that results report.

use std::ops::Range;

/// The largest coordinate allowed, so that no sum of squared differences overflows.
pub const MAX_MAGNITUDE: f64 = 1e150;

/// Squares of differences below this may underflow, so pruning rules add it to a radius.
pub(crate) const UNDERFLOW: f64 = 1e-150;

/// A bound, with room to spare, on the relative rounding error of a distance or its square.
pub(crate) fn rounding(dims: usize) -> f64 {
    4.0 * (dims + 4) as f64 * f64::EPSILON
}

/// Rows of finite coordinates, one row after another.
#[derive(Clone, Copy, Debug)]
pub struct Points<'a> {
    values: &'a [f64],
    dims: usize,
    len: usize,
}

impl<'a> Points<'a> {
    pub fn new(values: &'a [f64], dims: usize) -> Self {
        assert!(dims > 0 && values.len().is_multiple_of(dims), "ragged points");
        Self { values, dims, len: values.len() / dims }
    }

    #[inline]
    pub fn dims(self) -> usize {
        self.dims
    }

    #[inline]
    pub fn len(self) -> usize {
        self.len
    }

    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    #[inline]
    pub fn values(self) -> &'a [f64] {
        self.values
    }

    #[inline]
    pub fn row(self, row: usize) -> &'a [f64] {
        &self.values[row * self.dims..][..self.dims]
    }

    pub fn rows(self) -> impl ExactSizeIterator<Item = &'a [f64]> {
        self.values.chunks_exact(self.dims)
    }

    #[inline]
    pub fn slice(self, rows: Range<usize>) -> Self {
        let values = &self.values[rows.start * self.dims..rows.end * self.dims];
        Self { values, dims: self.dims, len: rows.len() }
    }

    /// The coordinates of `rows`, in that order.
    pub fn take(self, rows: &[u32]) -> Vec<f64> {
        match self.dims {
            1 => self.take_fixed::<1>(rows),
            2 => self.take_fixed::<2>(rows),
            3 => self.take_fixed::<3>(rows),
            4 => self.take_fixed::<4>(rows),
            dims => {
                let mut values = Vec::with_capacity(rows.len() * dims);
                for &row in rows {
                    values.extend_from_slice(self.row(row as usize));
                }
                values
            }
        }
    }

    /// A row of known width is copied without a call to `memcpy`.
    fn take_fixed<const DIMS: usize>(self, rows: &[u32]) -> Vec<f64> {
        let (all, _) = self.values.as_chunks::<DIMS>();
        let taken: Vec<_> = rows.iter().map(|&row| all[row as usize]).collect();
        taken.into_flattened()
    }
}

/// The reported distance: summed in feature order without fused multiply-add, so that it has
/// the same bits on every processor.
#[inline(always)]
pub fn distance(a: &[f64], b: &[f64]) -> f64 {
    squared_distance(a, b).sqrt()
}

#[inline(always)]
pub(crate) fn squared_distance(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).fold(0.0, |sum, (a, b)| sum + (a - b) * (a - b))
}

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

    pub fn include(&mut self, other: &Self) {
        for (side, other) in self.sides.iter_mut().zip(&other.sides) {
            *side = join_sides(*side, *other);
        }
    }

    /// Never more than the reported distance from `point` to a row in the box: it rounds in the
    /// same order, and rounding is monotonic.
    pub(crate) fn distance(&self, point: &[f64]) -> f64 {
        let gaps = self.sides.iter().zip(point).map(|([low, high], x)| x - x.max(*low).min(*high));
        gaps.fold(0.0, |sum, gap| sum + gap * gap).sqrt()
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
        _ => points.rows().for_each(|row| widen(sides, row)),
    }
}
