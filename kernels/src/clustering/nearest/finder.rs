//! Nearest centres for rows of either kind.

use std::sync::OnceLock;

use super::centers::{DenseCenters, least, square};
use super::coded::{CodedCenters, RowCodes};
use super::estimates::Estimates;
use super::nearby::NearbyCenters;
use crate::clustering::sparse::{SparseCenters, Squares};
use crate::metric::Metric;
use crate::points::{Points, Vectors};
use crate::simd::{InstructionSet, dispatch};

/// With fewer rows than this, float32 does not repay its setting up.
const LEAST_ESTIMATED_ROWS: usize = 64;

#[derive(Debug)]
pub(crate) enum Finder {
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
            Vectors::Dense(centers) => Self::Dense(Box::new(Nearest {
                dense: DenseCenters::new(centers, metric, rows, instructions),
                estimates: OnceLock::new(),
                nearby: OnceLock::new(),
                coded: OnceLock::new(),
            })),
            Vectors::Sparse(centers) => {
                Self::Sparse(Box::new(SparseCenters::new(centers, instructions)), metric)
            }
        }
    }

    /// As [`Nearest::assign`].
    pub fn assign(&self, rows: Vectors, codes: &mut RowCodes, labels: &mut Vec<u32>) -> Vec<f64> {
        match self {
            Self::Dense(nearest) => nearest.assign(rows.dense(), codes, labels),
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
                dispatch!(nearest.dense.instructions, simd => for (point, &label) in rows.dense().rows().zip(labels) {
                    squares.push(square(simd, point, nearest.dense.center(label)));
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
                nearest.dense.metric.distance(rows.dense().row(row), nearest.dense.center(label))
            }
            Self::Sparse(_, metric) => metric.of_square(square),
        }
    }
}

/// Dense centres, with the shortcuts that are set up when first of use.
#[derive(Debug)]
pub(crate) struct Nearest {
    dense: DenseCenters,
    estimates: OnceLock<Option<Estimates>>,
    nearby: OnceLock<Option<NearbyCenters>>,
    coded: OnceLock<CodedCenters>,
}

impl Nearest {
    /// Writes each row's centre to `labels`, and returns its [`square`]. Labels that are there
    /// already are hints: they change the speed, and nothing else.
    pub fn assign(&self, points: Points, codes: &mut RowCodes, labels: &mut Vec<u32>) -> Vec<f64> {
        let dense = &self.dense;
        let (centers, mut squares) = (dense.centers(), vec![0.0; points.len()]);
        let nearby = (labels.len() == points.len())
            .then(|| self.nearby.get_or_init(|| NearbyCenters::new(dense)).as_ref());

        let open = match nearby.flatten() {
            Some(near) => {
                dispatch!(dense.instructions, simd => near.settle(simd, dense, points, labels, &mut squares))
            }
            None => (0..points.len() as u32).collect(),
        };
        if CodedCenters::suit(centers) && open.len() >= LEAST_ESTIMATED_ROWS.max(points.len() / 4) {
            let coded = self.coded.get_or_init(|| CodedCenters::new(centers, points, codes));
            return coded.assign(dense, points, codes, labels);
        }
        labels.resize(points.len(), 0);
        let estimates = (open.len() >= LEAST_ESTIMATED_ROWS)
            .then(|| self.estimates.get_or_init(|| Estimates::new(centers)).as_ref());
        let doubtful = estimates.flatten().map(|estimates| {
            dispatch!(dense.instructions, simd => estimates.settle(simd, points, &open, labels))
        });
        dispatch!(dense.instructions, simd => {
            dense.settle_exactly(simd, points, doubtful.as_ref().unwrap_or(&open), labels);
            for &row in &open {
                let row = row as usize;
                squares[row] = square(simd, points.row(row), centers.row(labels[row] as usize));
            }
        });
        squares
    }
}
