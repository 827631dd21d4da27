//! Nearest centres for rows of either kind.

use super::{Nearest, least, square};
use crate::clustering::sparse::{SparseCenters, Squares};
use crate::simd::dispatch;
use crate::{InstructionSet, Metric, Vectors};

#[derive(Debug)]
pub(in crate::clustering) enum Finder {
    Dense(Box<Nearest>),
    Sparse(Box<SparseCenters>, Metric),
}

impl Finder {
    /// There is at least one centre, and it will be asked about so many `rows`.
    pub fn new(
        centers: Vectors,
        metric: Metric,
        rows: usize,
        instructions: InstructionSet,
    ) -> Self {
        match centers {
            Vectors::Dense(centers) => {
                Self::Dense(Box::new(Nearest::new(centers, metric, rows, instructions)))
            }
            Vectors::Sparse(centers) => {
                Self::Sparse(Box::new(SparseCenters::new(centers, instructions)), metric)
            }
        }
    }

    /// As [`Nearest::assign`].
    pub fn assign(&self, rows: Vectors, labels: &mut Vec<u32>) -> Vec<f64> {
        match self {
            Self::Dense(nearest) => nearest.assign(rows.dense(), labels),
            Self::Sparse(centers, metric) => {
                let mut scratch = Squares::default();
                let nearest = rows.sparse().rows().map(|row| {
                    let squares = centers.squares(row, &mut scratch);
                    let label = least(*metric, squares.iter().copied());
                    (label, squares[label as usize])
                });
                let squares;
                (*labels, squares) = nearest.unzip();
                squares
            }
        }
    }

    /// What [`assign`](Self::assign) would return, if it gave these `labels`.
    pub fn squares(&self, rows: Vectors, labels: &[u32]) -> Vec<f64> {
        let mut squares = Vec::with_capacity(labels.len());
        match self {
            Self::Dense(nearest) => {
                dispatch!(nearest.instructions, simd => for (point, &label) in rows.dense().rows().zip(labels) {
                    squares.push(square(simd, point, nearest.center(label)));
                })
            }
            Self::Sparse(centers, _) => {
                let pairs = rows.sparse().rows().zip(labels);
                squares.extend(pairs.map(|(row, &label)| centers.square(row, label as usize)));
            }
        }
        squares
    }

    /// The reported distance, by which it chooses, of a row with this `square` from a centre.
    #[inline]
    pub fn distance(&self, rows: Vectors, row: usize, label: u32, square: f64) -> f64 {
        match self {
            Self::Dense(nearest) => {
                nearest.metric.distance(rows.dense().row(row), nearest.center(label))
            }
            Self::Sparse(_, metric) => metric.of_square(square),
        }
    }
}
