//! Clusters of dense rows, and what the priors make of their statistics.

use libm::{lgamma, log};
use serde::{Deserialize, Serialize};

use super::component::{Component, Expected};
use super::gaussians::{Expectation, Gaussian, Gaussians, sums_per_cluster, whiten};
use super::prior::Prior;
use crate::clustering::arithmetic::math::{digamma, triangle};
use crate::clustering::k_means::Lloyd;
use crate::clustering::protocol::{Covariance, Model, Rule, Setup, Sums, Task};
use crate::metric::squared_distance;
use crate::points::{Matrix, Vectors};

/// The weighted count, mean and scatter of some rows. Scatter is about the mean, so that no
/// variance is a difference of large sums: a lower triangle if full, and otherwise the diagonal.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Cluster {
    pub size: f64,
    pub mean: Vec<f64>,
    pub scatter: Vec<f64>,
}

impl Component for Cluster {
    type Expectation = Expectation;

    fn start(prior: &mut Prior, lloyd: &Lloyd, task: &Task) -> Vec<Self> {
        let (dims, rows, centers) = (task.dims, task.weight, lloyd.centers.view().dense());
        let centers = || centers.rows().zip(&lloyd.sizes).filter(|it| *it.1 > 0.0);
        let mut origin = vec![0.0; dims];
        for (center, size) in centers() {
            origin.iter_mut().zip(center).for_each(|(sum, x)| *sum += x * (size / rows));
        }
        let between =
            centers().map(|(center, size)| size / rows * squared_distance(center, &origin));
        // The centres took up some of the rows' freedom, which matters where each has only a few.
        let cost = lloyd.cost * (rows / (rows - centers().count() as f64).max(1.0));
        prior.fit(task, cost, between.sum(), origin);

        let values = if prior.covariance == Covariance::Full { triangle(dims) } else { dims };
        let round = |size: f64| {
            entries(values, dims)
                .map(|(i, j)| if i == j { size * prior.variance } else { 0.0 })
                .collect()
        };
        centers()
            .map(|(center, &size)| Self { size, mean: center.to_vec(), scatter: round(size) })
            .collect()
    }

    fn size(&self) -> f64 {
        self.size
    }

    fn merged(mut self, other: &Self) -> Self {
        let (size, gap) = (self.size + other.size, difference(&other.mean, &self.mean));
        if other.size > 0.0 {
            self.scatter.iter_mut().zip(&other.scatter).for_each(|(sum, more)| *sum += more);
            add_outer(&mut self.scatter, &gap, self.size * other.size / size);
            self.mean.iter_mut().zip(gap).for_each(|(x, gap)| *x += gap * other.size / size);
        }
        Self { size, ..self }
    }

    fn evidence(&self, prior: &Prior) -> f64 {
        prior.evidence(self)
    }

    fn means(prior: &Prior, clusters: &[Self]) -> Matrix {
        let values = clusters.iter().flat_map(|cluster| prior.mean(cluster)).collect();
        Matrix::Dense { values, dims: prior.origin.len() }
    }

    fn covariance(&self, prior: &Prior) -> Vec<f64> {
        prior.covariance_of(self)
    }

    fn expectation(prior: &Prior, clusters: &[Self], proposals: Vec<Vec<usize>>) -> Expectation {
        let each = clusters.iter().zip(prior.expected_log_weights(clusters));
        let each =
            each.map(|(cluster, log_weight)| prior.expectation(cluster, log_weight)).collect();
        let (dims, is_full) = (prior.origin.len(), prior.covariance == Covariance::Full);
        Expectation { gaussians: Gaussians { dims, is_full, each }, proposals }
    }

    fn expected(prior: &Prior, clusters: &[Self], sums: Sums) -> Expected<Self> {
        let means: Vec<_> = clusters.iter().map(|cluster| prior.mean(cluster)).collect();
        Expected::read(&sums.into_totals(), &means, prior.covariance)
    }

    fn rule(kind: Covariance, model: &Model, centers: Vectors, _: Setup) -> Box<dyn Rule> {
        Box::new(Gaussians::of_model(centers.dense(), kind, &model.weights, &model.covariances))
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

impl Prior {
    fn mean(&self, cluster: &Cluster) -> Vec<f64> {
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

    fn covariance_of(&self, cluster: &Cluster) -> Vec<f64> {
        let (dims, (_, values)) = (cluster.mean.len(), self.posterior(cluster));
        let symmetric =
            |at: usize| values[triangle((at / dims).max(at % dims)) + (at / dims).min(at % dims)];
        match self.covariance {
            Covariance::Full => (0..dims * dims).map(symmetric).collect(),
            kind => values[..kind.values(dims)].to_vec(),
        }
    }

    /// The Gaussian whose log density is a row's expected log likelihood.
    fn expectation(&self, cluster: &Cluster, log_weight: f64) -> Gaussian {
        let (dims, (freedom, covariance)) = (cluster.mean.len(), self.posterior(cluster));
        let step = f64::from(self.covariance == Covariance::Full);
        let doubt = (0..dims).map(|axis| {
            digamma((freedom - step * axis as f64) / 2.0)
                - log(freedom / 2.0)
                - 1.0 / (self.strength + cluster.size)
        });
        Gaussian::new(self.mean(cluster), &covariance, log_weight + doubt.sum::<f64>() / 2.0)
    }

    fn evidence(&self, cluster: &Cluster) -> f64 {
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
}

impl Expected<Cluster> {
    /// `means` are those of the step's Gaussians.
    pub fn read(sums: &[f64], means: &[Vec<f64>], kind: Covariance) -> Self {
        let dims = means[0].len();
        let width = sums_per_cluster(dims, kind == Covariance::Full);
        let (clusters, rest) = sums.split_at(means.len() * width);
        let read_cluster = |(sums, old): (&[f64], &Vec<f64>)| {
            let (size, mut scatter) = (sums[0], sums[2 + dims..].to_vec());
            let shift: Vec<_> =
                sums[2..2 + dims].iter().map(|sum| sum / size.max(f64::MIN_POSITIVE)).collect();
            add_outer(&mut scatter, &shift, -size);
            let mean = old.iter().zip(shift).map(|(x, shift)| x + shift).collect();
            (Cluster { size, mean, scatter }, -sums[1])
        };
        Self::new(clusters.chunks_exact(width).zip(means).map(read_cluster), rest)
    }
}
