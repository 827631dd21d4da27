//! Rows' memberships of the clusters, and the sums that they weigh.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::clustering::arithmetic::math::{exp, ln};
use crate::clustering::arithmetic::tile::{
    Group, RowWeights, Tile, add_products, add_row, total, value,
};
use crate::clustering::nearest::least;
use crate::clustering::protocol::{Labelled, Rule, Setup, Sums};
use crate::clustering::sparse::ByAxis;
use crate::metric::{Metric, sphere};
use crate::points::{Matrix, Vectors};
use crate::simd::{F64s, GROUP, InstructionSet, Simd, Vector, dispatch};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Centers {
    Dense(Matrix),
    /// Shared, since they are large.
    Sparse(Arc<ByAxis>),
}

impl Centers {
    pub fn of(centers: Vectors) -> Self {
        match centers {
            Vectors::Dense(points) => {
                Self::Dense(Matrix::Dense { values: points.values().to_vec(), dims: points.dims() })
            }
            Vectors::Sparse(rows) => Self::Sparse(Arc::new(ByAxis::of(rows))),
        }
    }
}

#[derive(Debug)]
pub(super) struct Memberships {
    centers: Centers,
    /// If they are sparse.
    squared_lengths: Vec<f64>,
    k: usize,
    metric: Metric,
    fuzziness: f64,
    instructions: InstructionSet,
}

/// A tile, and one column for each cluster.
#[derive(Default)]
struct Scratch<'a> {
    tile: Tile,
    weights: RowWeights<'a>,
    squares: Vec<Group>,
    /// Memberships, before they are scaled to sum to 1. The nearest cluster's is 1.
    shares: Vec<Group>,
    of_sparse_row: Vec<f64>,
}

impl Memberships {
    pub fn new(centers: Centers, fuzziness: f64, setup: Setup) -> Self {
        let Setup { metric, instructions, .. } = setup;
        let (k, squared_lengths) = match &centers {
            Centers::Dense(centers) => (centers.len(), Vec::new()),
            Centers::Sparse(centers) => (centers.clusters(), centers.squared_lengths()),
        };
        Self { centers, squared_lengths, k, metric, fuzziness, instructions }
    }

    /// Each cluster's sum of uᵐ x; then each one's sum of uᵐ, the objective, and the sum of squares
    /// to the nearest centres.
    pub fn sum(&self, rows: Vectors, weights: Option<&[f64]>) -> Sums {
        let mut rest = vec![0.0; self.k + 2];
        let mut scratch = Scratch { weights: RowWeights::new(weights), ..Scratch::default() };
        match rows {
            Vectors::Dense(points) => {
                let (mut values, dims) = (vec![0.0; self.k * points.dims()], points.dims());
                dispatch!(self.instructions, simd => for tile in self.tiles(rows) {
                    self.weigh_tile(simd, tile, &mut scratch, &mut rest);
                    let columns = scratch.shares.chunks_exact(scratch.tile.groups);
                    for (column, totals) in columns.zip(values.chunks_exact_mut(dims)) {
                        add_products(simd, column, &scratch.tile.axes, totals);
                    }
                });
                Sums::Weighted(Matrix::Dense { values, dims }, rest)
            }
            Vectors::Sparse(all) => {
                let (mut totals, mut weights) = (ByAxis::for_rows(all, self.k), Vec::new());
                dispatch!(self.instructions, simd => for tile in self.tiles(rows) {
                    self.weigh_tile(simd, tile, &mut scratch, &mut rest);
                    for (at, row) in tile.sparse().rows().enumerate() {
                        weights.clear();
                        weights.extend(scratch.shares.chunks_exact(scratch.tile.groups).map(|column| value(column, at)));
                        totals.update(row, #[inline(always)] |entry, totals| add_row(simd, totals, &weights, row.values[entry]));
                    }
                });
                Sums::Shared(totals, rest)
            }
        }
    }

    fn tiles<'a>(&self, rows: Vectors<'a>) -> impl Iterator<Item = Vectors<'a>> {
        Tile::cut(rows.len(), rows.dims() + self.k).map(move |tile| rows.slice(tile))
    }

    /// Leaves the rows' uᵐ in the scratch's shares, and adds to the totals of [`sum`](Self::sum).
    #[inline(always)]
    fn weigh_tile<S: Simd>(
        &self,
        simd: S,
        rows: Vectors,
        scratch: &mut Scratch,
        totals: &mut [f64],
    ) {
        self.measure(simd, rows, scratch);
        scratch.weights.advance_to(&scratch.tile);
        for group in 0..scratch.tile.groups {
            let [objective, nearest] = self.weigh(simd, scratch, group);
            totals[self.k] += objective.total();
            totals[self.k + 1] += nearest.total();
        }
        for (column, weight) in scratch.shares.chunks_exact(scratch.tile.groups).zip(totals) {
            *weight += total(simd, column);
        }
    }

    #[inline(always)]
    fn measure<S: Simd>(&self, simd: S, rows: Vectors, scratch: &mut Scratch) {
        let Scratch { tile, squares, shares, of_sparse_row, .. } = scratch;
        tile.clear(rows.len());
        squares.resize(self.k * tile.groups, Group::default());
        shares.resize(self.k * tile.groups, Group::default());
        match &self.centers {
            Centers::Dense(centers) => {
                tile.fill(rows.dense());
                let centers = centers.view().dense().rows();
                for (center, squares) in centers.zip(squares.chunks_exact_mut(tile.groups)) {
                    tile.squares(simd, center, squares);
                }
                if self.metric == Metric::Haversine {
                    // Memberships follow the arcs, here on the unit sphere, as the centres' moves are.
                    for square in squares.iter_mut().flat_map(|group| &mut group.0) {
                        let angle = sphere::angle(*square);
                        *square = angle * angle;
                    }
                }
            }
            Centers::Sparse(centers) => {
                for (at, row) in rows.sparse().rows().enumerate() {
                    centers.squares(simd, row, &self.squared_lengths, of_sparse_row);
                    let columns = squares.chunks_exact_mut(tile.groups);
                    for (column, &square) in columns.zip(&*of_sparse_row) {
                        column[at / GROUP].0[at % GROUP] = square;
                    }
                }
            }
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
        let presence = scratch.weights.weigh(simd, group, scratch.tile.presence(simd, group));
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

impl Rule for Memberships {
    /// Adds each row's nearest cluster, and all its memberships.
    fn label(&self, rows: Vectors, _: &[u32], _: InstructionSet, out: &mut Labelled) {
        let mut scratch = Scratch::default();
        dispatch!(self.instructions, simd => for tile in self.tiles(rows) {
            self.measure(simd, tile, &mut scratch);
            let groups = scratch.tile.groups;
            let mut sums = vec![Group::default(); groups];
            for (group, sum) in sums.iter_mut().enumerate() {
                sum.0 = *self.share(simd, &mut scratch, group).1.lanes();
            }
            for row in 0..tile.len() {
                let of_row = |column| value(column, row);
                out.clusters.push(least(self.metric, scratch.squares.chunks_exact(groups).map(of_row)));
                let shares = scratch.shares.chunks_exact(groups).map(of_row);
                out.measures.extend(shares.map(|share| share / value(&sums, row)));
            }
        });
    }

    fn measures_per_row(&self) -> usize {
        self.k
    }
}
