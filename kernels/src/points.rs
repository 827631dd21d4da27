//! Rows of coordinates, and their bounding boxes.

use std::ops::Range;

use rayon::prelude::*;

use crate::{Metric, sphere};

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
        take_rows(self.values, self.dims, rows)
    }

    /// The first `axes` values of each row.
    pub fn leading(self, axes: usize) -> Vec<f64> {
        self.rows().flat_map(|row| &row[..axes]).copied().collect()
    }
}

/// Copies `rows`, in that order, from rows of `dims` values.
pub fn take_rows<T>(values: &[T], dims: usize, rows: &[u32]) -> Vec<T>
where
    T: Copy + Default + Send + Sync,
{
    const PARALLEL_VALUES: usize = 2 << 20;
    const VALUES_PER_TASK: usize = 16 << 10;
    // Outside a pool, rayon would start threads that nobody asked for.
    if rows.len() * dims < PARALLEL_VALUES || rayon::current_thread_index().is_none() {
        return take_in_turn(values, dims, rows);
    }
    let (mut taken, step) = (vec![T::default(); rows.len() * dims], VALUES_PER_TASK.div_ceil(dims));
    let tasks = taken.par_chunks_mut(step * dims).zip(rows.par_chunks(step));
    tasks.for_each(|(taken, rows)| taken.copy_from_slice(&take_in_turn(values, dims, rows)));
    taken
}

fn take_in_turn<T: Copy>(values: &[T], dims: usize, rows: &[u32]) -> Vec<T> {
    /// A row of known width is copied without a call to `memcpy`.
    fn fixed<T: Copy, const DIMS: usize>(values: &[T], rows: &[u32]) -> Vec<T> {
        let (all, _) = values.as_chunks::<DIMS>();
        rows.iter().map(|&row| all[row as usize]).collect::<Vec<_>>().into_flattened()
    }
    match dims {
        1 => fixed::<T, 1>(values, rows),
        2 => fixed::<T, 2>(values, rows),
        3 => fixed::<T, 3>(values, rows),
        4 => fixed::<T, 4>(values, rows),
        sphere::WIDTH => fixed::<T, { sphere::WIDTH }>(values, rows),
        _ => {
            let mut taken = Vec::with_capacity(rows.len() * dims);
            for &row in rows {
                taken.extend_from_slice(&values[row as usize * dims..][..dims]);
            }
            taken
        }
    }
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

    pub fn enclose(&mut self, points: Points) {
        enclose(points, &mut self.sides);
    }

    pub fn include(&mut self, other: &Self) {
        for (side, other) in self.sides.iter_mut().zip(&other.sides) {
            *side = join_sides(*side, *other);
        }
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
