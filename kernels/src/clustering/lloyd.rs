//! k-means by Lloyd's algorithm: each row joins its nearest centre, and each centre moves to the
//! mean of its rows.

use serde::{Deserialize, Serialize};

use super::fit::{Iteration, Progress};
use super::pass::Work;
use super::seeding::{Candidates, Draw, distinct};
use super::sparse::weighted_totals;
use super::tile::add_row;
use super::{Model, Sums, Task};
use crate::simd::dispatch;
use crate::{InstructionSet, Matrix, Metric, Vectors, normalize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Lloyd {
    pub centers: Matrix,
    /// These two are from the last assignment.
    pub sizes: Vec<f64>,
    pub cost: f64,
    is_refilling: bool,
}

impl Lloyd {
    pub fn new(centers: Matrix) -> Self {
        Self { centers, sizes: Vec::new(), cost: 0.0, is_refilling: false }
    }

    /// Takes the sums of [`add_up`]. Returns the longest move, squared.
    pub fn update(&mut self, task: &Task, sums: Sums) -> f64 {
        let (totals, rest) = sums.into_weighted();
        let (sizes, cost) = rest.split_at(rest.len() - 1);
        (self.sizes, self.cost) = (sizes.to_vec(), cost[0]);
        move_centers(&mut self.centers, totals, sizes, task.settings.metric)
    }

    fn occupied_centers(&self) -> Matrix {
        let occupied = (0..).zip(&self.sizes).filter(|(_, size)| **size > 0.0);
        self.centers.view().take(&occupied.map(|(at, _)| at).collect::<Vec<_>>())
    }

    /// Empty clusters move to the farthest rows, or go if every row is on a centre.
    fn refill(&mut self, farthest: Vectors) {
        if farthest.is_empty() {
            self.centers = self.occupied_centers();
            self.sizes.retain(|&size| size > 0.0);
        }
        let mut rows = 0..farthest.len();
        self.centers =
            self.centers.spliced(farthest, |at| (self.sizes[at] == 0.0).then(|| rows.next())?);
    }
}

impl Iteration for Lloyd {
    fn work(&self, _: &Task) -> Work {
        if !self.is_refilling {
            return Work::Assign(self.centers.clone());
        }
        let count = self.sizes.iter().filter(|&&size| size == 0.0).count();
        let occupied = Candidates { rows: self.occupied_centers(), known: 0 };
        Work::Draw(occupied, Draw::Farthest { count })
    }

    fn absorb(&mut self, task: &Task, sums: Sums) -> Progress {
        if std::mem::take(&mut self.is_refilling) {
            self.refill(distinct(task, &sums.into_picks()).view());
            return Progress::Moving;
        }
        let moved = self.update(task, sums);
        self.is_refilling = self.sizes.contains(&0.0);
        if self.is_refilling { Progress::Unfinished } else { task.judge_move(moved, self.cost) }
    }

    fn model(&self, task: &Task) -> (Model, f64) {
        (Model::new(task, self.centers.clone()), self.cost)
    }
}

/// Each of k clusters' sum of rows; then each one's size, and the sum of squares. Without
/// `weights`, each row counts once.
pub(super) fn add_up(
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
pub(super) fn move_centers(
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
