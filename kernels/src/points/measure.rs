//! Reported distances to wide rows. Each is one sum in feature order, in which every addition waits
//! for the last, so several are taken abreast.

use super::stored::Stored;
use crate::metric::Metric;
use crate::simd::{InstructionSet, dispatch, prefetch};

pub(crate) const ABREAST: usize = 4;

/// Folds each of one to [`ABREAST`] rows. Places past the last repeat it.
#[inline(always)]
fn fold_abreast(values: &[f64], dims: usize, add: impl Fn(f64, f64) -> f64) -> [f64; ABREAST] {
    let row = |at: usize| &values[(at * dims).min(values.len() - dims)..][..dims];
    let (rows, mut sums) = ([row(0), row(1), row(2), row(3)], [0.0; ABREAST]);
    for axis in 0..dims {
        for (sum, row) in sums.iter_mut().zip(rows) {
            *sum = add(*sum, row[axis]);
        }
    }
    sums
}

/// As [`normalize`](crate::normalize), for one to [`ABREAST`] rows that were f32, and so cannot underflow.
#[inline(always)]
pub(super) fn normalize_abreast(values: &mut [f64], dims: usize) {
    let squares = fold_abreast(values, dims, |sum, x| sum + x * x);
    for (row, square) in values.chunks_exact_mut(dims).zip(squares) {
        let length = if square > 0.0 { square.sqrt() } else { 1.0 };
        row.iter_mut().for_each(|x| *x /= length);
    }
}

impl Stored<'_> {
    pub(crate) fn prefetch(self, row: u32) {
        match self {
            Self::Wide(points) => prefetch(points.row(row as usize)),
            Self::Narrow { values, dims, .. } => prefetch(&values[row as usize * dims..][..dims]),
        }
    }

    /// [`Metric::distance`] to each of one to [`ABREAST`] `rows`, bit for bit.
    pub(crate) fn measure(
        self,
        metric: Metric,
        query: &[f64],
        rows: &[u32],
        terms: &mut Vec<f64>,
    ) -> [f64; ABREAST] {
        #[inline(always)]
        fn replace(values: &mut [f64], query: &[f64], term: impl Fn(f64, f64) -> f64) {
            for row in values.chunks_exact_mut(query.len()) {
                row.iter_mut().zip(query).for_each(|(x, &own)| *x = term(own, *x));
            }
        }
        terms.clear();
        dispatch!(InstructionSet::best(), _simd => {
            self.append(rows.iter().copied(), terms);
            match metric {
                Metric::Euclidean | Metric::Cosine => replace(terms, query, |a, b| (a - b) * (a - b)),
                Metric::Manhattan => replace(terms, query, |a, b| (a - b).abs()),
                Metric::InnerProduct => replace(terms, query, |a, b| a * b),
                _ => {}
            }
        });
        let sums = || fold_abreast(terms, query.len(), |sum, term| sum + term);
        match metric {
            Metric::Euclidean | Metric::Cosine => sums().map(|square| metric.of_square(square)),
            Metric::Manhattan => sums(),
            Metric::InnerProduct => sums().map(|product| 0.0 - product),
            _ => {
                let mut rows = terms.chunks_exact(query.len());
                [(); ABREAST].map(|()| rows.next().map_or(0.0, |row| metric.distance(query, row)))
            }
        }
    }
}
