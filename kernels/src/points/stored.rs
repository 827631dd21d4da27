//! Rows as they are kept: embedded f64, or the f32 features that they came as.

use std::borrow::Cow;
use std::ops::Range;

use super::dense::Points;
use crate::metric::{Metric, normalize};

/// Dense rows in f64 or in f32. Either reads as embedded f64.
#[derive(Clone, Copy, Debug)]
pub enum Stored<'a> {
    Wide(Points<'a>),
    /// Embedded whenever they are read. Never haversine, whose embedding is too slow to repeat.
    Narrow {
        values: &'a [f32],
        dims: usize,
        metric: Metric,
    },
}

impl<'a> Stored<'a> {
    #[inline]
    pub fn dims(self) -> usize {
        match self {
            Self::Wide(points) => points.dims(),
            Self::Narrow { dims, .. } => dims,
        }
    }

    #[inline]
    pub fn len(self) -> usize {
        match self {
            Self::Wide(points) => points.len(),
            Self::Narrow { values, dims, .. } => values.len() / dims,
        }
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn slice(self, rows: Range<usize>) -> Self {
        match self {
            Self::Wide(points) => Self::Wide(points.slice(rows)),
            Self::Narrow { values, dims, metric } => {
                Self::Narrow { values: &values[rows.start * dims..rows.end * dims], dims, metric }
            }
        }
    }

    /// All the rows, embedded.
    #[inline]
    pub fn widen(self) -> Cow<'a, [f64]> {
        match self {
            Self::Wide(points) => points.values().into(),
            Self::Narrow { .. } => self.take(0..self.len() as u32).into(),
        }
    }

    /// The embedded form of `rows`, in that order.
    pub fn take(self, rows: impl ExactSizeIterator<Item = u32>) -> Vec<f64> {
        let (mut values, mut scratch) = (Vec::with_capacity(rows.len() * self.dims()), Vec::new());
        rows.for_each(|row| values.extend_from_slice(self.row(row as usize, &mut scratch)));
        values
    }

    pub(crate) fn mean(self, rows: impl ExactSizeIterator<Item = u32>) -> Vec<f64> {
        let (mut sums, mut scratch, count) =
            (vec![0.0; self.dims()], Vec::new(), rows.len() as f64);
        for row in rows {
            sums.iter_mut()
                .zip(self.row(row as usize, &mut scratch))
                .for_each(|(sum, x)| *sum += x);
        }
        sums.into_iter().map(|sum| sum / count).collect()
    }

    /// One embedded row, which may be written to `scratch`.
    #[inline(always)]
    pub fn row<'b>(self, row: usize, scratch: &'b mut Vec<f64>) -> &'b [f64]
    where
        'a: 'b,
    {
        match self {
            Self::Wide(points) => points.row(row),
            Self::Narrow { values, dims, metric } => {
                scratch.clear();
                scratch.extend(values[row * dims..][..dims].iter().map(|&x| f64::from(x)));
                if metric == Metric::Cosine {
                    normalize(scratch);
                }
                scratch
            }
        }
    }
}
