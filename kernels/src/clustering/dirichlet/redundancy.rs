//! Discounts the evidence of features that repeat one another.
//!
//! A diagonal covariance counts each feature as a fresh witness. Where they are correlated within
//! clusters, it overrates every difference, and cuts one cluster into many. So each row counts for
//! less, as in a tempered likelihood.

use crate::clustering::protocol::{Method, Settings, Task};
use crate::points::{Matrix, Points, Vectors};
use crate::random::hash;

/// Correlation is measured within so many k-means clusters of the sample.
const CLUSTERS: usize = 10;
const ITERATIONS: u32 = 10;
/// Each row's product is taken with so many others.
const PARTNERS: usize = 64;
/// A row's weight falls gently with the share of the features that is independent, and steeply
/// below this share.
const STEEP_BELOW: f64 = 0.5;
/// With less weight on each row or on all, true clusters would merge too.
const LEAST_WEIGHT: f64 = 0.1;
const LEAST_ROWS: f64 = 64.0;

/// Fits one chunk of rows with their keys, and gives the centres and labels. The driver passes it
/// in, since it lies above the methods.
pub(crate) type ClusterSample = fn(&Task, Vectors, &[u64]) -> Option<(Matrix, Vec<u32>)>;

/// From 0 to 1.
pub(super) fn row_weight(task: &Task, sample: Points, cluster: ClusterSample) -> f64 {
    let least = LEAST_WEIGHT.max(LEAST_ROWS / task.weight);
    if least >= 1.0 || task.dims == 1 {
        return 1.0;
    }
    let share = independent_share(residuals(task, sample, cluster), task.dims);
    let fall = (share / STEEP_BELOW) * (share / STEEP_BELOW);
    share.sqrt().min(fall * fall).clamp(least, 1.0)
}

/// Each row less the centre of its cluster.
fn residuals(task: &Task, sample: Points, cluster: ClusterSample) -> Vec<f64> {
    let (method, rows) = (Method::KMeans, Vectors::Dense(sample));
    let settings =
        Settings { method, k: CLUSTERS, max_iter: ITERATIONS, restarts: 1, ..task.settings };
    let task = Task {
        settings,
        rows: sample.len() as u64,
        weight: sample.len() as f64,
        scaling: None,
        init: None,
        ..*task
    };
    let keys: Vec<_> = (0..task.rows).map(|row| hash(0, row)).collect();
    let Some((centers, labels)) = cluster(&task, rows, &keys) else { return Vec::new() };
    let (centers, rows) = (centers.view().dense(), sample.rows().zip(labels));
    rows.flat_map(|(row, label)| row.iter().zip(centers.row(label as usize)).map(|(x, c)| x - c))
        .collect()
}

/// The number of features over the sum of the squares of their correlations: 1 if they are
/// independent, and 1/m if each comes m times.
///
/// That sum is the mean squared product of two standardised rows, which needs no matrix.
fn independent_share(mut residuals: Vec<f64>, dims: usize) -> f64 {
    /// In units. Less is the rounding of a centre.
    const LEAST_DEVIATION: f64 = 1e-2;
    let (rows, mut features) = (residuals.len() / dims, 0.0);
    for axis in 0..dims {
        let squares: f64 = residuals.iter().skip(axis).step_by(dims).map(|x| x * x).sum();
        let deviation = (squares / rows as f64).sqrt();
        let factor = if deviation > LEAST_DEVIATION { 1.0 / deviation } else { 0.0 };
        residuals.iter_mut().skip(axis).step_by(dims).for_each(|x| *x *= factor);
        features += f64::from(factor > 0.0);
    }
    let (scores, mut pairs, mut squares) = (Points::new(&residuals, dims), 0.0, 0.0);
    for (at, row) in scores.rows().enumerate() {
        for other in scores.slice(at + 1..rows).rows().take(PARTNERS) {
            let product: f64 = row.iter().zip(other).map(|(a, b)| a * b).sum();
            (pairs, squares) = (pairs + 1.0, squares + product * product);
        }
    }
    if squares > 0.0 { features * pairs / squares } else { 1.0 }
}
