//! Borrowed dense rows.

use std::ops::Range;

use rayon::prelude::*;

use crate::metric::sphere;
use crate::simd::{F64s, GROUP, Simd};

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

/// Transposes the group that starts at row `first` into one vector for each axis.
///
/// Lanes past the last row repeat it, so they visit nothing new.
#[inline(always)]
pub(crate) fn load_group<'a, S: Simd>(
    simd: S,
    points: Points,
    first: usize,
    axes: impl IntoIterator<Item = &'a mut F64s<S>>,
) where
    F64s<S>: 'a,
{
    let last = points.len() - 1;
    let mut starts = [0; GROUP];
    for (lane, start) in starts.iter_mut().enumerate() {
        *start = (first + lane).min(last) * points.dims();
    }
    for (axis, vector) in axes.into_iter().enumerate() {
        let mut values = [0.0; GROUP];
        for (value, start) in values.iter_mut().zip(starts) {
            *value = points.values()[start + axis];
        }
        *vector = simd.load(values);
    }
}
