//! The conjugate priors, and what they make of a cluster's statistics.
//!
//! A spherical or diagonal precision has a gamma prior of shape 1, and a full one a Wishart prior
//! with `dims + 2` degrees of freedom.

use libm::{lgamma, log};
use serde::{Deserialize, Serialize};

use super::Covariance;
use super::gaussians::{Gaussian, triangle, whiten};
use crate::clustering::Task;
use crate::clustering::lloyd::Lloyd;
use crate::clustering::math::digamma;
use crate::points::squared_distance;

/// The most rows that the prior on a cluster's mean counts for.
const MAX_STRENGTH: f64 = 0.01;
/// Where every row is on a centre, a cluster's variance is taken as this share of the data's.
const LEAST_VARIANCE_SHARE: f64 = 1e-6;
/// Less than this share of the data's variance and squared mean may be mere rounding.
const ROUNDING_SHARE: f64 = 1e-24;

/// The weighted count, mean and scatter of some rows. Scatter is about the mean, so that no
/// variance is a difference of large sums: a lower triangle if full, and otherwise the diagonal.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Cluster {
    pub size: f64,
    pub mean: Vec<f64>,
    pub scatter: Vec<f64>,
}

impl Cluster {
    pub fn merged(mut self, other: &Self) -> Self {
        let (size, gap) = (self.size + other.size, difference(&other.mean, &self.mean));
        if other.size > 0.0 {
            self.scatter.iter_mut().zip(&other.scatter).for_each(|(sum, more)| *sum += more);
            add_outer(&mut self.scatter, &gap, self.size * other.size / size);
            self.mean.iter_mut().zip(gap).for_each(|(x, gap)| *x += gap * other.size / size);
        }
        Self { size, ..self }
    }
}

fn difference(a: &[f64], b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a - b).collect()
}

/// The two axes of each value of a scatter with this many.
fn entries(values: usize, dims: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..dims).flat_map(move |i| (if values == dims { i } else { 0 }..=i).map(move |j| (i, j)))
}

pub(super) fn add_outer(scatter: &mut [f64], vector: &[f64], factor: f64) {
    for ((i, j), sum) in entries(scatter.len(), vector.len()).zip(scatter) {
        *sum += factor * vector[i] * vector[j];
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Prior {
    alpha: f64,
    pub covariance: Covariance,
    origin: Vec<f64>,
    variance: f64,
    /// How many rows `origin` counts for.
    strength: f64,
}

impl Prior {
    pub fn unfitted(alpha: f64, covariance: Covariance) -> Self {
        Self { alpha, covariance, origin: Vec::new(), variance: 0.0, strength: 0.0 }
    }

    /// Takes its scale from k-means clusters, and returns those as round ones, largest first.
    pub fn fit(&mut self, lloyd: &Lloyd, task: &Task) -> Vec<Cluster> {
        let (dims, rows) = (task.dims, task.rows as f64);
        let centers =
            || lloyd.centers.chunks_exact(dims).zip(&lloyd.sizes).filter(|it| *it.1 > 0.0);
        self.origin = vec![0.0; dims];
        for (center, size) in centers() {
            self.origin.iter_mut().zip(center).for_each(|(sum, x)| *sum += x * (size / rows));
        }
        let between =
            centers().map(|(center, size)| size / rows * squared_distance(center, &self.origin));
        let within = lloyd.cost / rows / dims as f64;
        let total = within + between.sum::<f64>() / dims as f64;
        let rounding = ROUNDING_SHARE * (total + self.origin.iter().map(|x| x * x).sum::<f64>());
        self.variance = match () {
            () if within > rounding => within,
            () if total > rounding => total * LEAST_VARIANCE_SHARE,
            () => rounding.max(LEAST_VARIANCE_SHARE),
        }
        .clamp(1e-280, 1e290);
        // The prior on means must span the data, or it would stretch a far cluster towards the origin.
        self.strength = (self.variance / total).clamp(ROUNDING_SHARE, MAX_STRENGTH);

        let values = if self.covariance == Covariance::Full { triangle(dims) } else { dims };
        let round = |size: f64| {
            entries(values, dims)
                .map(|(i, j)| if i == j { size * self.variance } else { 0.0 })
                .collect()
        };
        let mut clusters: Vec<_> = centers()
            .map(|(center, &size)| Cluster { size, mean: center.to_vec(), scatter: round(size) })
            .collect();
        clusters.sort_by(|a, b| b.size.total_cmp(&a.size));
        clusters
    }

    pub fn mean(&self, cluster: &Cluster) -> Vec<f64> {
        let pull = self.strength / (self.strength + cluster.size);
        cluster.mean.iter().zip(&self.origin).map(|(x, origin)| x + pull * (origin - x)).collect()
    }

    /// The posterior's degrees of freedom, and a covariance in the form of a scatter. For a gamma
    /// posterior, they are twice its shape, and its rate over its shape.
    fn posterior(&self, cluster: &Cluster) -> (f64, Vec<f64>) {
        let (dims, size) = (cluster.mean.len(), cluster.size);
        let mut scatter = cluster.scatter.clone();
        let offset = difference(&cluster.mean, &self.origin);
        add_outer(&mut scatter, &offset, self.strength * size / (self.strength + size));
        let (freedom, prior) = match self.covariance {
            Covariance::Spherical => {
                let trace = scatter.iter().sum();
                scatter.fill(trace);
                (2.0 + dims as f64 * size, 2.0 * self.variance)
            }
            Covariance::Diagonal => (2.0 + size, 2.0 * self.variance),
            Covariance::Full => (dims as f64 + 2.0 + size, self.variance),
        };
        for ((i, j), value) in entries(scatter.len(), dims).zip(&mut scatter) {
            *value = if i == j { value.max(0.0) + prior } else { *value } / freedom;
        }
        (freedom, scatter)
    }

    /// As a model holds it.
    pub fn covariance_of(&self, cluster: &Cluster) -> Vec<f64> {
        let (dims, (_, values)) = (cluster.mean.len(), self.posterior(cluster));
        let symmetric =
            |at: usize| values[triangle((at / dims).max(at % dims)) + (at / dims).min(at % dims)];
        match self.covariance {
            Covariance::Full => (0..dims * dims).map(symmetric).collect(),
            kind => values[..kind.values(dims)].to_vec(),
        }
    }

    /// The Gaussian whose log density is a row's expected log likelihood.
    pub fn expectation(&self, cluster: &Cluster, log_weight: f64) -> Gaussian {
        let (dims, (freedom, covariance)) = (cluster.mean.len(), self.posterior(cluster));
        let step = f64::from(self.covariance == Covariance::Full);
        let doubt = (0..dims).map(|axis| {
            digamma((freedom - step * axis as f64) / 2.0)
                - log(freedom / 2.0)
                - 1.0 / (self.strength + cluster.size)
        });
        Gaussian::new(self.mean(cluster), &covariance, log_weight + doubt.sum::<f64>() / 2.0)
    }

    /// The log of a cluster's marginal likelihood, less a term in its size alone.
    pub fn evidence(&self, cluster: &Cluster) -> f64 {
        let (dims, (freedom, covariance)) = (cluster.mean.len() as f64, self.posterior(cluster));
        let (shape, log_det) = (freedom / 2.0, whiten(&covariance, cluster.mean.len()).1);
        let per_precision =
            lgamma(shape) + log(self.variance) - shape * (log(shape) + log_det / dims);
        let of_precision = match self.covariance {
            Covariance::Spherical => per_precision,
            Covariance::Diagonal => per_precision * dims,
            Covariance::Full => {
                let gammas = (0..cluster.mean.len()).map(|axis| {
                    lgamma(shape - axis as f64 / 2.0) - lgamma((dims + 2.0 - axis as f64) / 2.0)
                });
                gammas.sum::<f64>() + (dims + 2.0) * dims / 2.0 * log(self.variance)
                    - shape * (log_det + dims * log(freedom))
            }
        };
        of_precision + dims / 2.0 * log(self.strength / (self.strength + cluster.size))
    }

    /// The two parameters of each stick's beta posterior.
    fn sticks(&self, sizes: impl DoubleEndedIterator<Item = f64>) -> Vec<(f64, f64)> {
        let (mut sticks, mut later) = (Vec::new(), self.alpha);
        for size in sizes.rev() {
            sticks.push((1.0 + size, later));
            later += size;
        }
        sticks.reverse();
        sticks
    }

    pub fn expected_log_weights(&self, clusters: &[Cluster]) -> impl Iterator<Item = f64> {
        let sticks = self.sticks(clusters.iter().map(|cluster| cluster.size));
        sticks.into_iter().scan(0.0, |left, (own, later)| {
            let log_weight = *left + digamma(own) - digamma(own + later);
            *left += digamma(later) - digamma(own + later);
            Some(log_weight)
        })
    }

    pub fn weights(&self, clusters: &[Cluster]) -> Vec<f64> {
        let sticks = self.sticks(clusters.iter().map(|cluster| cluster.size));
        let weights = sticks.into_iter().scan(1.0, |left, (own, later)| {
            let weight = *left * own / (own + later);
            *left *= later / (own + later);
            Some(weight)
        });
        weights.collect()
    }

    /// The sticks' part of the bound, with the largest cluster first.
    pub fn stick_bound(&self, mut sizes: Vec<f64>) -> f64 {
        sizes.sort_by(|a, b| b.total_cmp(a));
        let log_beta = |(a, b): (f64, f64)| lgamma(a) + lgamma(b) - lgamma(a + b);
        self.sticks(sizes.into_iter())
            .into_iter()
            .map(|stick| log_beta(stick) + log(self.alpha))
            .sum()
    }

    /// The evidence bound, without the entropy of the responsibilities.
    pub fn bound(&self, clusters: &[Cluster]) -> f64 {
        clusters.iter().map(|cluster| self.evidence(cluster)).sum::<f64>()
            + self.stick_bound(clusters.iter().map(|cluster| cluster.size).collect())
    }
}
