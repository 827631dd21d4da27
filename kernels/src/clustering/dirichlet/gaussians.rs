//! Weighted Gaussians: each row's responsibilities, and the statistics that they add up to.

use serde::{Deserialize, Serialize};

use crate::clustering::arithmetic::math::{exp, ln, triangle};
use crate::clustering::arithmetic::tile::{ABREAST, Group, Tile, add_products, total, value};
use crate::clustering::protocol::{Covariance, Labelled, Rule, Setup, SumChunk, Sums, Work};
use crate::points::{Points, Vectors};
use crate::simd::{InstructionSet, Simd, Vector, dispatch};

/// The inverse of a covariance's Cholesky factor, and the log of its determinant. Both matrices are
/// diagonals or lower triangles.
pub(super) fn whiten(covariance: &[f64], dims: usize) -> (Vec<f64>, f64) {
    /// Below this share of its variance, what is left of an axis is rounding.
    const LEAST_PIVOT: f64 = 1e-14;
    if covariance.len() == dims {
        let inverse = covariance.iter().map(|variance| 1.0 / variance.sqrt()).collect();
        return (inverse, covariance.iter().copied().map(libm::log).sum());
    }
    let (mut inverse, mut factor, mut log_det) = (Vec::<f64>::new(), vec![0.0; dims], 0.0);
    for i in 0..dims {
        let row = &covariance[triangle(i)..][..=i];
        for (j, value) in factor[..i].iter_mut().enumerate() {
            *value = inverse[triangle(j)..][..=j].iter().zip(row).map(|(a, b)| a * b).sum();
        }
        let pivot =
            (row[i] - factor[..i].iter().map(|x| x * x).sum::<f64>()).max(row[i] * LEAST_PIVOT);
        log_det += libm::log(pivot);
        for j in 0..i {
            let sum: f64 = (j..i).map(|at| factor[at] * inverse[triangle(at) + j]).sum();
            inverse.push(-sum / pivot.sqrt());
        }
        inverse.push(1.0 / pivot.sqrt());
    }
    (inverse, log_det)
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Gaussian {
    mean: Vec<f64>,
    whitening: Vec<f64>,
    /// The weighted log density at the mean, less a constant.
    peak: f64,
}

impl Gaussian {
    pub fn new(mean: Vec<f64>, covariance: &[f64], log_weight: f64) -> Self {
        let (whitening, log_det) = whiten(covariance, mean.len());
        Self { mean, whitening, peak: log_weight - log_det / 2.0 }
    }

    #[inline(always)]
    fn gaps<S: Simd>(&self, simd: S, tile: &Tile, gaps: &mut [Group]) {
        let columns = gaps.chunks_exact_mut(tile.groups).zip(tile.axes.chunks_exact(tile.groups));
        for ((gaps, column), &mean) in columns.zip(&self.mean) {
            for (gap, group) in gaps.iter_mut().zip(column) {
                *gap = Group::of::<S>(group.load(simd) - mean);
            }
        }
    }

    #[inline(always)]
    fn log_densities<S: Simd>(&self, simd: S, gaps: &[Group], logs: &mut [Group]) {
        let (groups, is_diagonal) = (logs.len(), self.whitening.len() == self.mean.len());
        for (at, logs) in logs.as_chunks_mut::<ABREAST>().0.iter_mut().enumerate() {
            let (mut squares, mut whitening) = ([simd.splat(0.0); ABREAST], self.whitening.iter());
            for i in 0..self.mean.len() {
                let mut scores = [simd.splat(0.0); ABREAST];
                for (j, &factor) in (if is_diagonal { i } else { 0 }..i + 1).zip(&mut whitening) {
                    for (score, gap) in
                        scores.iter_mut().zip(&gaps[j * groups + at * ABREAST..][..ABREAST])
                    {
                        *score = *score + gap.load(simd) * factor;
                    }
                }
                for (square, score) in squares.iter_mut().zip(scores) {
                    *square = *square + score * score;
                }
            }
            for (log, square) in logs.iter_mut().zip(squares) {
                // Also where the square has overflowed.
                let finite = square.if_below(simd.splat(1e300), square, simd.splat(1e300));
                *log = Group::of::<S>(finite * -0.5 + self.peak);
            }
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Gaussians {
    pub(super) dims: usize,
    pub(super) is_full: bool,
    pub(super) each: Vec<Gaussian>,
}

/// A tile, with one column of `gaps` for each axis, and of the others for each cluster.
#[derive(Default)]
struct Scratch {
    tile: Tile,
    gaps: Vec<Group>,
    responsibilities: Vec<Group>,
    logs: Vec<Group>,
}

impl Gaussians {
    pub fn of_model(
        centers: Points,
        kind: Covariance,
        weights: &[f64],
        covariances: &[f64],
    ) -> Self {
        let dims = centers.dims();
        let clusters = centers.rows().zip(weights).zip(covariances.chunks_exact(kind.values(dims)));
        let each = clusters.map(|((center, &weight), values)| {
            let covariance = match kind {
                Covariance::Spherical => vec![values[0]; dims],
                Covariance::Diagonal => values.to_vec(),
                Covariance::Full => {
                    (0..dims).flat_map(|i| &values[i * dims..][..=i]).copied().collect()
                }
            };
            Gaussian::new(center.to_vec(), &covariance, libm::log(weight))
        });
        Self { dims, is_full: kind == Covariance::Full, each: each.collect() }
    }

    fn tiles<'a>(&self, points: Points<'a>) -> impl Iterator<Item = Points<'a>> {
        Tile::cut(points.len(), self.dims + self.each.len()).map(move |rows| points.slice(rows))
    }

    /// Writes the rows' responsibilities, and their logs.
    #[inline(always)]
    fn respond<S: Simd>(&self, simd: S, points: Points, scratch: &mut Scratch) {
        let Scratch { tile, gaps, responsibilities, logs } = scratch;
        tile.fill(points);
        gaps.resize(tile.axes.len(), Group::default());
        logs.resize(self.each.len() * tile.groups, Group::default());
        responsibilities.resize(logs.len(), Group::default());
        for (gaussian, logs) in self.each.iter().zip(logs.chunks_exact_mut(tile.groups)) {
            gaussian.gaps(simd, tile, gaps);
            gaussian.log_densities(simd, gaps, logs);
        }
        for group in 0..tile.groups {
            let clusters = (group..logs.len()).step_by(tile.groups);
            let (mut greatest, mut sum) = (simd.splat(f64::NEG_INFINITY), simd.splat(0.0));
            for at in clusters.clone() {
                greatest = greatest.max(logs[at].load(simd));
            }
            for at in clusters.clone() {
                let share = exp(simd, logs[at].load(simd) - greatest);
                (responsibilities[at], sum) = (Group::of::<S>(share), sum + share);
            }
            let (scale, log_sum) = (tile.presence(simd, group) / sum, ln(simd, sum));
            for at in clusters {
                responsibilities[at] = Group::of::<S>(responsibilities[at].load(simd) * scale);
                logs[at] = Group::of::<S>(logs[at].load(simd) - greatest - log_sum);
            }
        }
    }
}

/// The E step.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Expectation {
    pub(super) gaussians: Gaussians,
    pub(super) proposals: Vec<Vec<usize>>,
}

/// A cluster's sums: of responsibilities r, of r ln r, of r times each gap from its Gaussian's
/// mean, and then of r times products of gaps.
pub(super) fn sums_per_cluster(dims: usize, is_full: bool) -> usize {
    2 + dims + if is_full { triangle(dims) } else { dims }
}

/// Changes an E step's `sums` as if each row had these `variances` of its own.
pub(super) fn add_variances(sums: &mut [f64], clusters: usize, is_full: bool, variances: &[f64]) {
    let dims = variances.len();
    for sums in sums.chunks_exact_mut(sums_per_cluster(dims, is_full)).take(clusters) {
        for (axis, variance) in variances.iter().enumerate() {
            sums[2 + dims + axis + if is_full { triangle(axis) } else { 0 }] += sums[0] * variance;
        }
    }
}

impl Expectation {
    /// The sums that `Expected::read` takes.
    pub fn sum(&self, points: Points, instructions: InstructionSet) -> Vec<f64> {
        let Gaussians { dims, is_full, ref each } = self.gaussians;
        let (width, overlaps) = (sums_per_cluster(dims, is_full), triangle(each.len() - 1));
        let mut sums = vec![0.0; each.len() * width + overlaps + self.proposals.len()];
        let (clusters, rest) = sums.split_at_mut(each.len() * width);
        let (overlaps, joint) = rest.split_at_mut(overlaps);
        let (mut scratch, mut weighted) = (Scratch::default(), Vec::new());
        dispatch!(instructions, simd => for points in self.gaussians.tiles(points) {
            self.gaussians.respond(simd, points, &mut scratch);
            let groups = scratch.tile.groups;
            weighted.resize(groups, Group::default());
            for (at, sums) in clusters.chunks_exact_mut(width).enumerate() {
                self.add_cluster(simd, at, &mut scratch, &mut weighted, sums);
                let (earlier, own) = scratch.responsibilities.split_at(at * groups);
                add_products(simd, &own[..groups], earlier, &mut overlaps[triangle(at) - at..][..at]);
            }
            for (members, sum) in self.proposals.iter().zip(&mut *joint) {
                for (group, term) in weighted.iter_mut().enumerate() {
                    let mut share = simd.splat(0.0);
                    for member in members {
                        let more = scratch.responsibilities[member * groups + group].load(simd);
                        share = more + share;
                    }
                    term.0 = *(share * ln(simd, share)).lanes();
                }
                *sum += total(simd, &weighted);
            }
        });
        sums
    }

    #[inline(always)]
    fn add_cluster<S: Simd>(
        &self,
        simd: S,
        at: usize,
        scratch: &mut Scratch,
        weighted: &mut [Group],
        sums: &mut [f64],
    ) {
        let (Scratch { tile, gaps, responsibilities, logs }, dims) = (scratch, self.gaussians.dims);
        let own = &responsibilities[at * tile.groups..][..tile.groups];
        sums[0] += total(simd, own);
        add_products(simd, own, &logs[at * tile.groups..], &mut sums[1..2]);
        self.gaussians.each[at].gaps(simd, tile, gaps);
        let (firsts, seconds) = sums[2..].split_at_mut(dims);
        for (axis, column) in gaps.chunks_exact(tile.groups).enumerate() {
            for ((weighted, own), gap) in weighted.iter_mut().zip(own).zip(column) {
                *weighted = Group::of::<S>(own.load(simd) * gap.load(simd));
            }
            firsts[axis] += total(simd, weighted);
            if self.gaussians.is_full {
                add_products(simd, weighted, gaps, &mut seconds[triangle(axis)..][..=axis]);
            } else {
                add_products(simd, weighted, column, &mut seconds[axis..=axis]);
            }
        }
    }
}

impl Work for Expectation {
    fn ready(&self, setup: Setup) -> SumChunk<'_> {
        Box::new(move |chunk| Sums::Totals(self.sum(chunk.rows.dense(), setup.instructions)))
    }
}

impl Rule for Gaussians {
    /// Adds each row's likeliest cluster, and its probability.
    fn label(&self, rows: Vectors, _: &[u32], instructions: InstructionSet, out: &mut Labelled) {
        let points = rows.dense();
        let mut scratch = Scratch::default();
        dispatch!(instructions, simd => for points in self.tiles(points) {
            self.respond(simd, points, &mut scratch);
            for row in 0..points.len() {
                let columns = scratch.responsibilities.chunks_exact(scratch.tile.groups);
                let shares = (0..).zip(columns.map(|column| value(column, row)));
                let best = shares.fold((0, 0.0), |best, next| if next.1 > best.1 { next } else { best });
                out.clusters.push(best.0);
                out.measures.push(best.1);
            }
        });
    }
}
