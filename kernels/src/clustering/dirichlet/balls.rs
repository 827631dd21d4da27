//! Spherical clusters of sparse rows. The prior on their means is centred on 0, so that the means
//! stay sparse.

use libm::{exp, lgamma, log};
use serde::{Deserialize, Serialize};

use super::component::{Component, Expected, pair};
use super::gaussians::log_normalizer;
use super::prior::Prior;
use crate::clustering::arithmetic::math::{digamma, triangle};
use crate::clustering::k_means::Lloyd;
use crate::clustering::protocol::{
    Chunk, Covariance, Labelled, Model, Rule, Setup, SumChunk, Sums, Task, Work,
};
use crate::clustering::sparse::{SparseCenters, Squares, weighted_totals};
use crate::points::{Matrix, SparseMatrix, SparseRow, SparseRows, Vectors};
use crate::simd::InstructionSet;

/// The log of the least share of a row that a cluster takes. Less would fill its mean for nothing.
const LEAST_LOG_SHARE: f64 = -36.0;

/// The weighted count, mean and scatter of a spherical cluster.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Ball {
    size: f64,
    /// One row.
    mean: SparseMatrix,
    /// The weighted sum of squares from the mean.
    scatter: f64,
}

impl Ball {
    fn mean(&self) -> SparseRow<'_> {
        self.mean.view().row(0)
    }

    fn dims(&self) -> f64 {
        self.mean.view().dims() as f64
    }

    /// How much of its mean the posterior keeps.
    fn weight(&self, prior: &Prior) -> f64 {
        self.size / (prior.strength + self.size)
    }

    /// The shape of its precision's posterior, and that one's rate over its shape.
    fn posterior(&self, prior: &Prior) -> (f64, f64) {
        let offset = prior.strength * self.weight(prior) * self.mean().squared_length();
        let shape = 1.0 + self.dims() * self.size / 2.0;
        (shape, (prior.variance + (self.scatter + offset) / 2.0) / shape)
    }
}

impl Component for Ball {
    type Expectation = BallExpectation;

    fn start(prior: &mut Prior, lloyd: &Lloyd, task: &Task) -> Vec<Self> {
        let (centers, rows) = (lloyd.centers.view().sparse(), task.weight);
        let between = centers
            .rows()
            .zip(&lloyd.sizes)
            .map(|(center, size)| size / rows * center.squared_length());
        prior.fit(task, lloyd.cost, between.sum(), Vec::new());
        let occupied = (0..).zip(&lloyd.sizes).filter(|(_, size)| **size > 0.0);
        let scatter = prior.variance * task.dims as f64;
        occupied
            .map(|(at, &size)| Self { size, mean: centers.take(&[at]), scatter: size * scatter })
            .collect()
    }

    fn size(&self) -> f64 {
        self.size
    }

    fn merged(self, other: &Self) -> Self {
        let size = self.size + other.size;
        let share = other.size / size.max(f64::MIN_POSITIVE);
        let apart = self.size * share * self.mean().squared_distance(other.mean());
        let mean =
            SparseMatrix::combined(self.mean.view(), other.mean.view(), |a, b| a + (b - a) * share);
        Self { size, mean, scatter: self.scatter + other.scatter + apart }
    }

    fn evidence(&self, prior: &Prior) -> f64 {
        let (shape, variance) = self.posterior(prior);
        lgamma(shape) + log(prior.variance) - shape * (log(shape) + log(variance))
            + self.dims() / 2.0 * log(prior.strength / (prior.strength + self.size))
    }

    fn means(prior: &Prior, clusters: &[Self]) -> Matrix {
        let mut means =
            SparseMatrix::of(clusters.iter().map(Self::mean), clusters[0].mean.view().dims());
        for (at, cluster) in clusters.iter().enumerate() {
            let weight = cluster.weight(prior);
            means.values_mut(at).iter_mut().for_each(|x| *x *= weight);
        }
        Matrix::Sparse(means)
    }

    fn covariance(&self, prior: &Prior) -> Vec<f64> {
        vec![self.posterior(prior).1]
    }

    fn expectation(
        prior: &Prior,
        clusters: &[Self],
        proposals: Vec<Vec<usize>>,
    ) -> BallExpectation {
        let each = clusters.iter().zip(prior.expected_log_weights(clusters)).map(
            |(cluster, log_weight)| {
                let (shape, variance) = cluster.posterior(prior);
                let doubt = digamma(shape) - log(shape) - 1.0 / (prior.strength + cluster.size);
                (log_weight + cluster.dims() * doubt / 2.0, variance)
            },
        );
        let (log_weights, variances) = each.unzip();
        BallExpectation { means: Self::means(prior, clusters), log_weights, variances, proposals }
    }

    fn expected(prior: &Prior, clusters: &[Self], sums: Sums) -> Expected<Self> {
        let ((totals, rest), old) = (sums.into_weighted(), Self::means(prior, clusters));
        let (each, rest) = rest.split_at(3 * clusters.len());
        let each = (0..).zip(each.as_chunks().0).map(|(at, &[size, log_shares, squares])| {
            let mut mean = totals.view().sparse().take(&[at]);
            mean.values_mut(0).iter_mut().for_each(|total| *total /= size);
            let moved = mean.view().row(0).squared_distance(old.view().sparse().row(at as usize));
            (Self { size, mean, scatter: (squares - size * moved).max(0.0) }, -log_shares)
        });
        Expected::new(each, rest)
    }

    fn rule(_: Covariance, model: &Model, centers: Vectors, setup: Setup) -> Box<dyn Rule> {
        let log_weights: Vec<_> = model.weights.iter().copied().map(log).collect();
        Box::new(Balls::new(centers.sparse(), &log_weights, &model.covariances, setup.instructions))
    }
}

/// Weighted spherical Gaussians.
#[derive(Debug)]
struct Balls {
    means: SparseCenters,
    /// Each one's weighted log density at its mean, less a constant, and its variance.
    shapes: Vec<(f64, f64)>,
}

impl Balls {
    fn new(
        means: SparseRows,
        log_weights: &[f64],
        variances: &[f64],
        instructions: InstructionSet,
    ) -> Self {
        let shapes = log_weights.iter().zip(variances).map(|(log_weight, &variance)| {
            (log_weight - means.dims() as f64 * log(variance) / 2.0, variance)
        });
        Self { shapes: shapes.collect(), means: SparseCenters::new(means, instructions) }
    }

    fn log_densities(&self, squares: &[f64]) -> impl Iterator<Item = f64> {
        let shapes = self.shapes.iter().zip(squares);
        shapes.map(|((peak, variance), square)| peak - (square / variance).min(1e300) / 2.0)
    }

    /// Writes a row's responsibilities. Returns its likeliest cluster, and the runner-up.
    fn respond(&self, squares: &[f64], shares: &mut Vec<f64>) -> (usize, Option<usize>) {
        shares.clear();
        shares.extend(self.log_densities(squares));
        let best_but = |skipped| {
            let others = (0..shares.len()).filter(|&at| Some(at) != skipped);
            others.min_by(|&a, &b| shares[b].total_cmp(&shares[a]))
        };
        let best = best_but(None).unwrap_or(0);
        let (second, greatest) = (best_but(Some(best)), shares[best]);
        for share in shares.iter_mut() {
            *share = if *share - greatest < LEAST_LOG_SHARE { 0.0 } else { exp(*share - greatest) };
        }
        let sum: f64 = shares.iter().sum();
        shares.iter_mut().for_each(|share| *share /= sum);
        (best, second)
    }
}

impl Rule for Balls {
    fn log_likelihoods(&self, rows: Vectors, _: &[f64], _: InstructionSet) -> Vec<f64> {
        let mut scratch = Squares::default();
        let of_row = |row| {
            let squares = self.means.squares(row, &mut scratch);
            let greatest = self.log_densities(squares).fold(f64::NEG_INFINITY, f64::max);
            let sum: f64 = self.log_densities(squares).map(|it| exp(it - greatest)).sum();
            greatest + log(sum) - log_normalizer(rows.dims())
        };
        rows.sparse().rows().map(of_row).collect()
    }

    /// Adds each row's likeliest cluster, and its probability.
    fn label(&self, rows: Vectors, _: &[u32], _: InstructionSet, out: &mut Labelled) {
        let (mut scratch, mut shares) = (Squares::default(), Vec::new());
        for row in rows.sparse().rows() {
            let (best, _) = self.respond(self.means.squares(row, &mut scratch), &mut shares);
            out.clusters.push(best as u32);
            out.measures.push(shares[best]);
        }
    }
}

/// The E step.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct BallExpectation {
    means: Matrix,
    log_weights: Vec<f64>,
    variances: Vec<f64>,
    proposals: Vec<Vec<usize>>,
}

impl Work for BallExpectation {
    fn ready(&self, setup: Setup) -> SumChunk<'_> {
        let means = self.means.view().sparse();
        let balls = Balls::new(means, &self.log_weights, &self.variances, setup.instructions);
        Box::new(move |chunk| self.sum(&balls, &chunk))
    }
}

impl BallExpectation {
    /// Each cluster's sum of r x; then each one's sums of r, of r ln r and of r times the square
    /// from its mean; and then the rest for [`Expected::new`].
    ///
    /// In many dimensions nearly every responsibility is 0 or 1, so two clusters overlap in the
    /// rows for which they come first and second.
    fn sum(&self, balls: &Balls, chunk: &Chunk) -> Sums {
        let rows = chunk.rows.sparse();
        let (k, mut scratch, mut shares) = (self.variances.len(), Squares::default(), Vec::new());
        let (mut each, mut members) = (vec![[0.0; 3]; k], vec![Vec::new(); k]);
        let (mut overlaps, mut joint) =
            (vec![0.0; triangle(k - 1)], vec![0.0; self.proposals.len()]);
        let with_log = |share: f64| if share > 0.0 { share * log(share) } else { 0.0 };
        for (number, row) in (0..).zip(rows.rows()) {
            let (squares, weight) =
                (balls.means.squares(row, &mut scratch), chunk.weight(number as usize));
            if let (best, Some(second)) = balls.respond(squares, &mut shares) {
                overlaps[pair(best, second)] += weight;
            }
            for (at, &share) in
                shares.iter().enumerate().filter(|(_, share)| **share * weight > 0.0)
            {
                members[at].push((number, share * weight));
                let terms = [share, with_log(share), share * squares[at]];
                each[at].iter_mut().zip(terms).for_each(|(sum, term)| *sum += term * weight);
            }
            for (proposal, sum) in self.proposals.iter().zip(&mut joint) {
                *sum += weight * with_log(proposal.iter().map(|&member| shares[member]).sum());
            }
        }
        let totals = Matrix::Sparse(weighted_totals(rows, &members));
        Sums::Weighted(totals, [each.into_flattened(), overlaps, joint].concat())
    }
}
