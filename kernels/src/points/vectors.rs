//! Rows that are either dense or sparse. All the rows and centres of one fit are of one kind.

use std::borrow::Cow;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::dense::Points;
use super::sparse_matrix::SparseMatrix;
use super::sparse_rows::SparseRows;
use crate::metric::squared_distance;
use crate::random::hash_row;

/// Borrowed rows.
#[derive(Clone, Copy, Debug)]
pub enum Vectors<'a> {
    Dense(Points<'a>),
    Sparse(SparseRows<'a>),
}

impl<'a> Vectors<'a> {
    pub fn dims(self) -> usize {
        match self {
            Self::Dense(points) => points.dims(),
            Self::Sparse(rows) => rows.dims(),
        }
    }

    pub fn len(self) -> usize {
        match self {
            Self::Dense(points) => points.len(),
            Self::Sparse(rows) => rows.len(),
        }
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    pub fn slice(self, rows: Range<usize>) -> Self {
        match self {
            Self::Dense(points) => Self::Dense(points.slice(rows)),
            Self::Sparse(all) => Self::Sparse(all.slice(rows)),
        }
    }

    /// Copies `rows`, in that order.
    pub fn take(self, rows: &[u32]) -> Matrix {
        match self {
            Self::Dense(points) => Matrix::Dense { values: points.take(rows), dims: points.dims() },
            Self::Sparse(all) => Matrix::Sparse(all.take(rows)),
        }
    }

    /// One row with all its coordinates.
    pub fn dense_row(self, row: usize) -> Cow<'a, [f64]> {
        match self {
            Self::Dense(points) => points.row(row).into(),
            Self::Sparse(rows) => {
                let mut values = vec![0.0; rows.dims()];
                rows.row(row).entries().for_each(|(axis, x)| values[axis as usize] = x);
                values.into()
            }
        }
    }

    /// The coordinates that one row holds.
    pub fn values(self, row: usize) -> &'a [f64] {
        match self {
            Self::Dense(points) => points.row(row),
            Self::Sparse(rows) => rows.row(row).values,
        }
    }

    pub fn hash(self, row: usize) -> u64 {
        match self {
            Self::Dense(points) => hash_row(points.row(row)),
            Self::Sparse(rows) => rows.row(row).hash(),
        }
    }

    /// Between `row` here and the same row of `other`.
    pub(crate) fn squared_distance(self, other: Vectors, row: usize) -> f64 {
        match self {
            Self::Dense(points) => squared_distance(points.row(row), other.dense().row(row)),
            Self::Sparse(rows) => rows.row(row).squared_distance(other.sparse().row(row)),
        }
    }

    pub(crate) fn dense(self) -> Points<'a> {
        let Self::Dense(points) = self else { unreachable!("sparse rows met dense ones") };
        points
    }

    pub(crate) fn sparse(self) -> SparseRows<'a> {
        let Self::Sparse(rows) = self else { unreachable!("dense rows met sparse ones") };
        rows
    }
}

/// Owned rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Matrix {
    Dense {
        #[serde(with = "crate::points::packed")]
        values: Vec<f64>,
        dims: usize,
    },
    Sparse(SparseMatrix),
}

impl Matrix {
    /// From all the coordinates of one row after another.
    pub fn new(values: Vec<f64>, dims: usize, is_sparse: bool) -> Self {
        if is_sparse {
            Self::Sparse(SparseMatrix::of_dense(&values, dims))
        } else {
            Self::Dense { values, dims }
        }
    }

    #[inline]
    pub fn view(&self) -> Vectors<'_> {
        match self {
            Self::Dense { values, dims } => Vectors::Dense(Points::new(values, *dims)),
            Self::Sparse(matrix) => Vectors::Sparse(matrix.view()),
        }
    }

    pub fn len(&self) -> usize {
        self.view().len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The coordinates that one row holds.
    pub fn values_mut(&mut self, row: usize) -> &mut [f64] {
        match self {
            Self::Dense { values, dims } => &mut values[row * *dims..][..*dims],
            Self::Sparse(matrix) => matrix.values_mut(row),
        }
    }

    pub(crate) fn extend(&mut self, more: Vectors) {
        match self {
            Self::Dense { values, .. } => values.extend_from_slice(more.dense().values()),
            Self::Sparse(matrix) => more.sparse().rows().for_each(|row| matrix.push_row(row)),
        }
    }

    /// Adds `other`, coordinate by coordinate.
    pub(crate) fn add(&mut self, other: Vectors) {
        match self {
            Self::Dense { values, .. } => {
                values.iter_mut().zip(other.dense().values()).for_each(|(sum, x)| *sum += x);
            }
            Self::Sparse(matrix) => {
                *matrix = SparseMatrix::combined(matrix.view(), other.sparse(), |a, b| a + b);
            }
        }
    }

    /// A copy, in which each row that `pick` names a row of `other` for is replaced by that.
    pub(crate) fn spliced(&self, other: Vectors, pick: impl FnMut(usize) -> Option<usize>) -> Self {
        let (own, mut spliced) = (self.view(), self.view().take(&[]));
        for (row, picked) in (0..own.len()).map(pick).enumerate() {
            spliced.extend(picked.map_or(own.slice(row..row + 1), |row| other.slice(row..row + 1)));
        }
        spliced
    }
}
