//! Rows as they are kept: embedded f64, or the f32 features that they came as.

use std::borrow::Cow;
use std::ops::Range;

use super::dense::Points;
use super::measure::{ABREAST, normalize_abreast};
use crate::metric::{Metric, normalize};
use crate::simd::{InstructionSet, dispatch};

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

    /// As [`widen`](Self::widen), in place of what `out` holds.
    pub fn widen_into(self, out: &mut Vec<f64>) {
        out.clear();
        dispatch!(InstructionSet::best(), _simd => self.append(0..self.len() as u32, out));
    }

    /// The embedded form of `rows`, in that order.
    pub fn take(self, rows: impl ExactSizeIterator<Item = u32>) -> Vec<f64> {
        let mut values = Vec::with_capacity(rows.len() * self.dims());
        dispatch!(InstructionSet::best(), _simd => self.append(rows, &mut values));
        values
    }

    /// As [`take`](Self::take), into `out`.
    #[inline(always)]
    pub(crate) fn append(self, rows: impl Iterator<Item = u32>, out: &mut Vec<f64>) {
        let (dims, mut done) = (self.dims(), out.len());
        let Self::Narrow { values, metric, .. } = self else {
            return rows
                .for_each(|row| out.extend_from_slice(self.row(row as usize, &mut Vec::new())));
        };
        for row in rows {
            out.extend(values[row as usize * dims..][..dims].iter().map(|&x| f64::from(x)));
            if metric == Metric::Cosine && out.len() - done == ABREAST * dims {
                normalize_abreast(&mut out[done..], dims);
                done = out.len();
            }
        }
        if metric == Metric::Cosine && out.len() > done {
            normalize_abreast(&mut out[done..], dims);
        }
    }

    pub(crate) fn mean(self, rows: impl ExactSizeIterator<Item = u32>) -> Vec<f64> {
        let (mut sums, count) = (vec![0.0; self.dims()], rows.len() as f64);
        self.for_each(
            rows,
            #[inline(always)]
            |row| sums.iter_mut().zip(row).for_each(|(sum, x)| *sum += x),
        );
        sums.into_iter().map(|sum| sum / count).collect()
    }

    /// Visits `rows`, embedded, with the widest instructions.
    pub(crate) fn for_each(
        self,
        mut rows: impl Iterator<Item = u32>,
        mut visit: impl FnMut(&[f64]),
    ) {
        let mut values = Vec::new();
        dispatch!(InstructionSet::best(), _simd => loop {
            values.clear();
            self.append(rows.by_ref().take(ABREAST), &mut values);
            if values.is_empty() {
                break;
            }
            for row in values.chunks_exact(self.dims()) {
                visit(row);
            }
        })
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
