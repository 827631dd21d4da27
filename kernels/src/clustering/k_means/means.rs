//! Sums the rows of each cluster, and moves its centre to their mean.

use crate::clustering::arithmetic::tile::add_row;
use crate::clustering::protocol::Sums;
use crate::clustering::sparse::weighted_totals;
use crate::metric::{Metric, normalize};
use crate::points::{Matrix, Vectors};
use crate::simd::{InstructionSet, dispatch};

/// Each of k clusters' sum of rows; then each one's size, and the sum of squares. Without
/// `weights`, each row counts once.
pub(crate) fn add_up(
    rows: Vectors,
    labels: &[u32],
    squares: &[f64],
    weights: Option<&[f64]>,
    k: usize,
    instructions: InstructionSet,
) -> Sums {
    let (weight, mut rest) =
        (|row: usize| weights.map_or(1.0, |weights| weights[row]), vec![0.0; k]);
    let mut cost = 0.0;
    for (row, (&label, square)) in labels.iter().zip(squares).enumerate() {
        rest[label as usize] += weight(row);
        cost += square * weight(row);
    }
    rest.push(cost);
    let totals = match rows {
        Vectors::Dense(points) => {
            let (mut values, dims) = (vec![0.0; k * points.dims()], points.dims());
            dispatch!(instructions, simd => for (row, (point, &label)) in points.rows().zip(labels).enumerate() {
                add_row(simd, &mut values[label as usize * dims..][..dims], point, weight(row));
            });
            Matrix::Dense { values, dims }
        }
        Vectors::Sparse(rows) => {
            let mut members = vec![Vec::new(); k];
            (0..).zip(labels).for_each(|(row, &label)| {
                members[label as usize].push((row, weight(row as usize)))
            });
            Matrix::Sparse(weighted_totals(rows, &members))
        }
    };
    Sums::Weighted(totals, rest)
}

/// Moves each centre to its weighted mean, if it has one. Returns the longest move, squared.
pub(crate) fn move_centers(
    centers: &mut Matrix,
    mut totals: Matrix,
    weights: &[f64],
    metric: Metric,
) -> f64 {
    let has_mean = |(at, &weight): (usize, &f64)| {
        let mean = totals.values_mut(at);
        mean.iter_mut().for_each(|total| *total /= weight);
        weight > 0.0 && (!matches!(metric, Metric::Cosine | Metric::Haversine) || normalize(mean))
    };
    let has_mean: Vec<_> = weights.iter().enumerate().map(has_mean).collect();
    if has_mean.contains(&false) {
        totals = totals.spliced(centers.view(), |at| (!has_mean[at]).then_some(at));
    }
    let moves = (0..weights.len()).map(|at| centers.view().squared_distance(totals.view(), at));
    let longest = moves.fold(0.0, f64::max);
    *centers = totals;
    longest
}
