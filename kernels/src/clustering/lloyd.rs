//! k-means by Lloyd's algorithm: each row joins its nearest centre, and each centre moves to the
//! mean of its rows.

use serde::{Deserialize, Serialize};

use super::fit::{Iteration, Progress};
use super::nearest::Nearest;
use super::pass::Work;
use super::seeding::{Candidates, Draw, distinct};
use super::tile::add_row;
use super::{Chunk, Model, Sums, Task};
use crate::points::squared_distance;
use crate::simd::dispatch;
use crate::{InstructionSet, Metric, normalize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Lloyd {
    pub centers: Vec<f64>,
    /// These two are from the last assignment.
    pub sizes: Vec<f64>,
    pub cost: f64,
    is_refilling: bool,
}

impl Lloyd {
    pub fn new(centers: Vec<f64>) -> Self {
        Self { centers, sizes: Vec::new(), cost: 0.0, is_refilling: false }
    }

    /// Takes the sums of [`assign`]. Returns the longest move, squared.
    pub fn update(&mut self, task: &Task, sums: Sums) -> f64 {
        let totals = sums.into_totals();
        let (totals, rest) = totals.split_at(self.centers.len());
        let (sizes, cost) = rest.split_at(rest.len() - 1);
        (self.sizes, self.cost) = (sizes.to_vec(), cost[0]);
        move_centers(&mut self.centers, totals, sizes, task.settings.metric)
    }

    fn occupied_centers(&self, dims: usize) -> Vec<f64> {
        let centers = self.centers.chunks_exact(dims).zip(&self.sizes);
        centers.filter(|(_, size)| **size > 0.0).flat_map(|(center, _)| center).copied().collect()
    }

    /// Empty clusters move to the farthest rows, or go if every row is on a centre.
    fn refill(&mut self, dims: usize, farthest: Vec<Vec<f64>>) {
        if farthest.is_empty() {
            self.centers = self.occupied_centers(dims);
            self.sizes.retain(|&size| size > 0.0);
        }
        let centers = self.centers.chunks_exact_mut(dims).zip(&self.sizes);
        for ((center, _), row) in centers.filter(|(_, size)| **size == 0.0).zip(farthest) {
            center.copy_from_slice(&row);
        }
    }
}

impl Iteration for Lloyd {
    fn work(&self, task: &Task) -> Work {
        if !self.is_refilling {
            return Work::Assign(self.centers.clone());
        }
        let count = self.sizes.iter().filter(|&&size| size == 0.0).count();
        let occupied = Candidates { values: self.occupied_centers(task.dims), known: 0 };
        Work::Draw(occupied, Draw::Farthest { count })
    }

    fn absorb(&mut self, task: &Task, sums: Sums) -> Progress {
        if std::mem::take(&mut self.is_refilling) {
            self.refill(task.dims, distinct(sums.into_picks()));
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

/// Each cluster's sum of rows, then each one's size, and then the sum of squares.
pub(super) fn assign(nearest: &Nearest, chunk: Chunk, instructions: InstructionSet) -> Vec<f64> {
    let (centers, squares) = (nearest.centers(), nearest.assign(chunk.points, chunk.hints));
    let mut sums = vec![0.0; centers.values().len() + centers.len()];
    let (totals, sizes) = sums.split_at_mut(centers.values().len());
    let mut cost = 0.0;
    dispatch!(instructions, simd => {
        for ((point, &label), square) in chunk.points.rows().zip(chunk.hints.iter()).zip(&squares) {
            add_row(simd, &mut totals[label as usize * point.len()..][..point.len()], point);
            sizes[label as usize] += 1.0;
            cost += square;
        }
    });
    sums.push(cost);
    sums
}

/// Moves each centre to its weighted mean, if it has one. Returns the longest move, squared.
pub(super) fn move_centers(
    centers: &mut [f64],
    totals: &[f64],
    weights: &[f64],
    metric: Metric,
) -> f64 {
    let dims = centers.len() / weights.len();
    let (mut mean, mut longest) = (vec![0.0; dims], 0.0);
    let clusters = centers.chunks_exact_mut(dims).zip(totals.chunks_exact(dims)).zip(weights);
    for ((center, totals), weight) in clusters.filter(|(_, weight)| **weight > 0.0) {
        mean.iter_mut().zip(totals).for_each(|(mean, total)| *mean = total / weight);
        if metric != Metric::Cosine || normalize(&mut mean) {
            longest = squared_distance(center, &mean).max(longest);
            center.copy_from_slice(&mean);
        }
    }
    longest
}
