//! Weighted Gaussians: each row's responsibilities, and the statistics that they add up to.

use serde::{Deserialize, Serialize};

use crate::clustering::arithmetic::math::{LEAST_EXPONENT, exp, ln, triangle};
use crate::clustering::arithmetic::tile::{
    ABREAST, Group, RowWeights, Support, Tile, add_products, total, value,
};
use crate::clustering::protocol::{Covariance, Labelled, Rule, Setup, SumChunk, Sums, Work};
use crate::points::{Points, Vectors};
use crate::simd::{F64s, InstructionSet, Simd, Vector, dispatch, set_bits};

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

/// What a Gaussian's log density has in common with all others of so many `dims`.
pub(super) fn log_normalizer(dims: usize) -> f64 {
    dims as f64 / 2.0 * libm::log(std::f64::consts::TAU)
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
        let groups = logs.len();
        for (at, logs) in logs.as_chunks_mut::<ABREAST>().0.iter_mut().enumerate() {
            let (mut squares, mut whitening) = ([simd.splat(0.0); ABREAST], self.whitening.iter());
            for i in 0..self.mean.len() {
                let mut scores = [simd.splat(0.0); ABREAST];
                for (j, &factor) in (0..i + 1).zip(&mut whitening) {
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
            self.write_logs(simd, squares, logs);
        }
    }

    #[inline(always)]
    fn diagonal_log_densities<S: Simd>(&self, simd: S, tile: &Tile, logs: &mut [Group]) {
        for (at, logs) in logs.as_chunks_mut::<ABREAST>().0.iter_mut().enumerate() {
            let mut squares = [simd.splat(0.0); ABREAST];
            for (axis, (&mean, &factor)) in self.mean.iter().zip(&self.whitening).enumerate() {
                let groups = &tile.axes[axis * tile.groups + at * ABREAST..][..ABREAST];
                for (square, group) in squares.iter_mut().zip(groups) {
                    let score = (group.load(simd) - mean) * factor;
                    *square = *square + score * score;
                }
            }
            self.write_logs(simd, squares, logs);
        }
    }

    #[inline(always)]
    fn write_logs<S: Simd>(
        &self,
        simd: S,
        squares: [F64s<S>; ABREAST],
        logs: &mut [Group; ABREAST],
    ) {
        for (log, square) in logs.iter_mut().zip(squares) {
            // Also where the square has overflowed.
            let finite = square.if_below(simd.splat(1e300), square, simd.splat(1e300));
            *log = Group::of::<S>(finite * -0.5 + self.peak);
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
struct Scratch<'a> {
    tile: Tile,
    weights: RowWeights<'a>,
    /// Each row's log density under the whole mixture, less a constant.
    log_sums: Vec<Group>,
    gaps: Vec<Group>,
    responsibilities: Vec<Group>,
    logs: Vec<Group>,
    /// For each cluster. Most rows are so far from most clusters that their responsibility is exactly 0.
    supports: Vec<Support>,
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

    /// Writes the rows' responsibilities and, in each cluster's support, their logs.
    #[inline(always)]
    fn respond<S: Simd>(&self, simd: S, points: Points, scratch: &mut Scratch) {
        let Scratch { tile, weights, log_sums, gaps, responsibilities, logs, supports } = scratch;
        log_sums.clear();
        supports.clear();
        supports.resize(self.each.len(), Support::default());
        tile.fill(points);
        weights.advance_to(tile);
        gaps.resize(tile.axes.len(), Group::default());
        logs.resize(self.each.len() * tile.groups, Group::default());
        responsibilities.resize(logs.len(), Group::default());
        for (gaussian, logs) in self.each.iter().zip(logs.chunks_exact_mut(tile.groups)) {
            if self.is_full {
                gaussian.gaps(simd, tile, gaps);
                gaussian.log_densities(simd, gaps, logs);
            } else {
                gaussian.diagonal_log_densities(simd, tile, logs);
            }
        }
        let (zero, mut near) = (simd.splat(0.0), vec![0; self.each.len()]);
        responsibilities.fill(Group::default());
        for group in 0..tile.groups {
            let (mut greatest, mut sum, mut count) = (simd.splat(f64::NEG_INFINITY), zero, 0);
            for logs in logs.chunks_exact(tile.groups) {
                greatest = greatest.max(logs[group].load(simd));
            }
            for (cluster, logs) in logs.chunks_exact(tile.groups).enumerate() {
                let gap = logs[group].load(simd) - greatest;
                near[count] = cluster;
                count += usize::from(simd.splat(LEAST_EXPONENT - 1.0).any_below(gap));
            }
            for &cluster in &near[..count] {
                let at = cluster * tile.groups + group;
                let share = exp(simd, logs[at].load(simd) - greatest);
                (responsibilities[at], sum) = (Group::of::<S>(share), sum + share);
                supports[cluster].insert(group, zero.below(share));
            }
            let (scale, log_sum) = (tile.presence(simd, group) / sum, ln(simd, sum));
            log_sums.push(Group::of::<S>(greatest + log_sum));
            for at in near[..count].iter().map(|cluster| cluster * tile.groups + group) {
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
    pub fn sum(
        &self,
        points: Points,
        weights: Option<&[f64]>,
        instructions: InstructionSet,
    ) -> Vec<f64> {
        let Gaussians { dims, is_full, ref each } = self.gaussians;
        let (width, overlaps) = (sums_per_cluster(dims, is_full), triangle(each.len() - 1));
        let mut sums = vec![0.0; each.len() * width + overlaps + self.proposals.len()];
        let (clusters, rest) = sums.split_at_mut(each.len() * width);
        let (overlaps, joint) = rest.split_at_mut(overlaps);
        let mut scratch = Scratch { weights: RowWeights::new(weights), ..Scratch::default() };
        let mut columns = [Vec::new(), Vec::new()];
        // Leaving out the groups whose terms are all 0 changes no bit of a sum.
        dispatch!(instructions, simd => for points in self.gaussians.tiles(points) {
            self.gaussians.respond(simd, points, &mut scratch);
            for (at, sums) in clusters.chunks_exact_mut(width).enumerate() {
                if scratch.supports[at].groups != 0 {
                    self.add_cluster(simd, at, &mut scratch, &mut columns, sums);
                    scratch.add_overlaps(simd, at, &mut columns[0], &mut overlaps[triangle(at) - at..][..at]);
                }
            }
            scratch.find_entropies(simd);
            for (members, sum) in self.proposals.iter().zip(&mut *joint) {
                *sum += scratch.joint_entropy(simd, members);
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
        [own, weighted]: &mut [Vec<Group>; 2],
        sums: &mut [f64],
    ) {
        let (Scratch { tile, weights, gaps, responsibilities, logs, supports, .. }, dims) =
            (scratch, self.gaussians.dims);
        let (members, mean) = (set_bits(supports[at].groups), &self.gaussians.each[at].mean);
        let groups = supports[at].groups.count_ones() as usize;
        own.resize(groups, Group::default());
        weighted.resize(groups, Group::default());
        for (place, group) in members.enumerate() {
            let share = responsibilities[at * tile.groups + group].load(simd);
            own[place] = Group::of::<S>(weights.weigh(simd, group, share));
            weighted[place] = logs[at * tile.groups + group];
            for (axis, &mean) in mean.iter().enumerate() {
                let gap = tile.axes[axis * tile.groups + group].load(simd) - mean;
                gaps[axis * groups + place] = Group::of::<S>(gap);
            }
        }
        let (own, gaps) = (&own[..], &gaps[..dims * groups]);
        sums[0] += total(simd, own);
        add_products(simd, own, weighted, &mut sums[1..2]);
        let (firsts, seconds) = sums[2..].split_at_mut(dims);
        for (axis, column) in gaps.chunks_exact(groups).enumerate() {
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

impl Scratch<'_> {
    /// Adds the products of a cluster's responsibilities with those of each earlier one.
    #[inline(always)]
    fn add_overlaps<S: Simd>(
        &self,
        simd: S,
        at: usize,
        weighted: &mut Vec<Group>,
        overlaps: &mut [f64],
    ) {
        let (groups, support) = (self.tile.groups, &self.supports[at]);
        let (earlier, mut own) = self.responsibilities.split_at(at * groups);
        if !self.weights.are_equal() {
            weighted.clear();
            for (group, share) in own[..groups].iter().enumerate() {
                weighted.push(Group::of::<S>(self.weights.weigh(simd, group, share.load(simd))));
            }
            own = weighted;
        }
        let met = self.supports[..at].iter().filter(|other| other.meets(support)).count();
        if met > at / 4 {
            return add_products(simd, &own[..groups], earlier, overlaps);
        }
        for (other, overlap) in overlaps.iter_mut().enumerate().take(if met > 0 { at } else { 0 }) {
            if self.supports[other].meets(support) {
                let mut sum = simd.splat(0.0);
                for group in set_bits(self.supports[other].groups & support.groups) {
                    sum = sum + own[group].load(simd) * earlier[other * groups + group].load(simd);
                }
                *overlap += Group::of::<S>(sum).total();
            }
        }
    }

    /// Writes r ln r over the logs, in each cluster's support.
    #[inline(always)]
    fn find_entropies<S: Simd>(&mut self, simd: S) {
        for (cluster, support) in self.supports.iter().enumerate() {
            for group in set_bits(support.groups) {
                let at = cluster * self.tile.groups + group;
                let share = self.responsibilities[at].load(simd);
                self.logs[at] = Group::of::<S>(share * ln(simd, share));
            }
        }
    }

    /// The sum of r ln r, if `members` were one cluster.
    #[inline(always)]
    fn joint_entropy<S: Simd>(&self, simd: S, members: &[usize]) -> f64 {
        let (mut groups, mut shared) = (0, 0);
        for &member in members {
            shared |= groups & self.supports[member].groups;
            groups |= self.supports[member].groups;
        }
        let mut sum = simd.splat(0.0);
        for group in set_bits(groups) {
            let (mut share, mut lone) = (simd.splat(0.0), 0);
            for &member in members {
                let at = member * self.tile.groups + group;
                share = self.responsibilities[at].load(simd) + share;
                lone += at * (self.supports[member].groups >> group & 1) as usize;
            }
            let entropy = match shared >> group & 1 {
                0 => self.logs[lone].load(simd),
                _ => share * ln(simd, share),
            };
            sum = sum + self.weights.weigh(simd, group, entropy);
        }
        Group::of::<S>(sum).total()
    }
}

impl Work for Expectation {
    fn ready(&self, setup: Setup) -> SumChunk<'_> {
        Box::new(move |chunk| {
            Sums::Totals(self.sum(chunk.rows.dense(), chunk.weights, setup.instructions))
        })
    }
}

impl Rule for Gaussians {
    fn log_likelihoods(&self, rows: Vectors, _: &[f64], instructions: InstructionSet) -> Vec<f64> {
        let (mut scratch, mut logs, constant) =
            (Scratch::default(), Vec::new(), log_normalizer(self.dims));
        dispatch!(instructions, simd => for points in self.tiles(rows.dense()) {
            self.respond(simd, points, &mut scratch);
            logs.extend((0..points.len()).map(|row| value(&scratch.log_sums, row) - constant));
        });
        logs
    }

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
