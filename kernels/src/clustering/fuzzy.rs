//! Fuzzy k-means (Bezdek, 1981). With fuzziness m, a row's membership u of a cluster goes with its
//! squared distance to the power -1/(m - 1), and a centre is the mean of all rows, weighted by uᵐ.

use serde::{Deserialize, Serialize};

use super::fit::{Iteration, Progress};
use super::lloyd::move_centers;
use super::math::{exp, ln};
use super::nearest::least;
use super::pass::Work;
use super::tile::{Group, Tile, add_products, total, value};
use super::{Labelled, Model, Sums, Task};
use crate::simd::{F64s, Simd, Vector, dispatch};
use crate::{InstructionSet, Metric, Points};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Fuzzy {
    centers: Vec<f64>,
    fuzziness: f64,
    objective: f64,
}

impl Fuzzy {
    pub fn new(centers: Vec<f64>, fuzziness: f64) -> Self {
        Self { centers, fuzziness, objective: 0.0 }
    }
}

impl Iteration for Fuzzy {
    fn work(&self, _: &Task) -> Work {
        Work::Share { centers: self.centers.clone(), fuzziness: self.fuzziness }
    }

    fn absorb(&mut self, task: &Task, sums: Sums) -> Progress {
        let totals = sums.into_totals();
        let (totals, rest) = totals.split_at(self.centers.len());
        let (weights, costs) = rest.split_at(rest.len() - 2);
        self.objective = costs[0];
        task.judge_move(
            move_centers(&mut self.centers, totals, weights, task.settings.metric),
            costs[1],
        )
    }

    fn model(&self, task: &Task) -> (Model, f64) {
        (Model::new(task, self.centers.clone()), self.objective)
    }
}

#[derive(Debug)]
pub(super) struct Memberships {
    centers: Vec<f64>,
    k: usize,
    fuzziness: f64,
}

/// A tile, and one column for each cluster.
#[derive(Default)]
struct Scratch {
    tile: Tile,
    squares: Vec<Group>,
    /// Memberships, before they are scaled to sum to 1. The nearest cluster's is 1.
    shares: Vec<Group>,
}

impl Memberships {
    pub fn new(centers: Points, fuzziness: f64) -> Self {
        Self { centers: centers.values().to_vec(), k: centers.len(), fuzziness }
    }

    /// Each cluster's sum of uᵐ x, then each one's sum of uᵐ, then the objective, and then the sum
    /// of squares to the nearest centres.
    pub fn sum(&self, points: Points, instructions: InstructionSet) -> Vec<f64> {
        let (mut sums, mut scratch) =
            (vec![0.0; self.centers.len() + self.k + 2], Scratch::default());
        let (totals, rest) = sums.split_at_mut(self.centers.len());
        let (weights, costs) = rest.split_at_mut(self.k);
        dispatch!(instructions, simd => for points in Tile::cut(points, self.k) {
            self.measure(simd, points, &mut scratch);
            for group in 0..scratch.tile.groups {
                let [objective, nearest] = self.weigh(simd, &mut scratch, group);
                costs[0] += objective.total();
                costs[1] += nearest.total();
            }
            let clusters = scratch.shares.chunks_exact(scratch.tile.groups).zip(&mut *weights);
            for ((column, weight), totals) in clusters.zip(totals.chunks_exact_mut(points.dims())) {
                *weight += total(simd, column);
                add_products(simd, column, &scratch.tile.axes, totals);
            }
        });
        sums
    }

    /// Adds each row's nearest cluster, and all its memberships.
    pub fn label(
        &self,
        points: Points,
        metric: Metric,
        instructions: InstructionSet,
        labelled: &mut Labelled,
    ) {
        let mut scratch = Scratch::default();
        dispatch!(instructions, simd => for points in Tile::cut(points, self.k) {
            self.measure(simd, points, &mut scratch);
            let groups = scratch.tile.groups;
            let mut sums = vec![Group::default(); groups];
            for (group, sum) in sums.iter_mut().enumerate() {
                sum.0 = *self.share(simd, &mut scratch, group).1.lanes();
            }
            for row in 0..points.len() {
                let of_row = |column| value(column, row);
                labelled.clusters.push(least(metric, scratch.squares.chunks_exact(groups).map(of_row)));
                let shares = scratch.shares.chunks_exact(groups).map(of_row);
                labelled.measures.extend(shares.map(|share| share / value(&sums, row)));
            }
        });
    }

    #[inline(always)]
    fn measure<S: Simd>(&self, simd: S, points: Points, scratch: &mut Scratch) {
        let Scratch { tile, squares, shares } = scratch;
        tile.fill(points);
        squares.resize(self.k * tile.groups, Group::default());
        shares.resize(self.k * tile.groups, Group::default());
        let centers = self.centers.chunks_exact(points.dims());
        for (center, squares) in centers.zip(squares.chunks_exact_mut(tile.groups)) {
            tile.squares(simd, center, squares);
        }
    }

    /// Writes one group's shares. Returns its least squares, and its shares' sums.
    #[inline(always)]
    fn share<S: Simd>(&self, simd: S, scratch: &mut Scratch, group: usize) -> (F64s<S>, F64s<S>) {
        let (zero, one) = (simd.splat(0.0), simd.splat(1.0));
        let (mut nearest, mut sum) = (simd.splat(f64::INFINITY), zero);
        let clusters = (group..scratch.squares.len()).step_by(scratch.tile.groups);
        for at in clusters.clone() {
            nearest = nearest.min(scratch.squares[at].load(simd));
        }
        for at in clusters {
            let square = scratch.squares[at].load(simd);
            // A row on several centres is shared equally among them.
            let mut share = nearest.if_below(square, nearest / square, one);
            if self.fuzziness != 2.0 {
                let power = exp(simd, ln(simd, share) * (1.0 / (self.fuzziness - 1.0)));
                share = zero.if_below(share, power, zero);
            }
            (scratch.shares[at], sum) = (Group::of::<S>(share), sum + share);
        }
        (nearest, sum)
    }

    /// Writes one group's uᵐ in place of its shares. Returns its objectives and least squares.
    #[inline(always)]
    fn weigh<S: Simd>(&self, simd: S, scratch: &mut Scratch, group: usize) -> [Group; 2] {
        let (nearest, sum) = self.share(simd, scratch, group);
        let presence = scratch.tile.presence(simd, group);
        let clusters = (group..scratch.squares.len()).step_by(scratch.tile.groups);
        // The nearest cluster's u is 1 / sum, and its uᵐ is `scale`.
        let scale = if self.fuzziness == 2.0 {
            presence / (sum * sum)
        } else {
            presence * exp(simd, ln(simd, sum) * -self.fuzziness)
        };
        for at in clusters {
            let (share, square) = (scratch.shares[at].load(simd), scratch.squares[at].load(simd));
            // A share to the power m - 1 is the ratio that it came from.
            let ratio = if self.fuzziness == 2.0 {
                share
            } else {
                nearest.if_below(square, nearest / square, simd.splat(1.0))
            };
            scratch.shares[at] = Group::of::<S>(share * ratio * scale);
        }
        [Group::of::<S>(nearest * sum * scale), Group::of::<S>(nearest * presence)]
    }
}
