//! What a mixture needs of its clusters, whether they are of dense or of sparse rows.

use super::prior::Prior;
use crate::clustering::arithmetic::math::{digamma, triangle};
use crate::clustering::k_means::Lloyd;
use crate::clustering::protocol::{Covariance, Model, Rule, Setup, Sums, Task, Work};
use crate::points::{Matrix, Vectors};

/// The statistics of one cluster's rows.
pub(crate) trait Component: Clone {
    /// The E step.
    type Expectation: Work;

    /// Fits the prior to k-means clusters, and returns those as round ones.
    fn start(prior: &mut Prior, lloyd: &Lloyd, task: &Task) -> Vec<Self>;
    fn size(&self) -> f64;
    fn merged(self, other: &Self) -> Self;
    /// The log of its marginal likelihood, less a term in its size alone.
    fn evidence(&self, prior: &Prior) -> f64;
    /// These two are as a model holds them.
    fn means(prior: &Prior, clusters: &[Self]) -> Matrix;
    fn covariance(&self, prior: &Prior) -> Vec<f64>;
    /// The E step, and what its sums say.
    fn expectation(
        prior: &Prior,
        clusters: &[Self],
        proposals: Vec<Vec<usize>>,
    ) -> Self::Expectation;
    fn expected(prior: &Prior, clusters: &[Self], sums: Sums) -> Expected<Self>;
    fn rule(kind: Covariance, model: &Model, centers: Vectors, setup: Setup) -> Box<dyn Rule>;
}

/// What an E step found.
pub(crate) struct Expected<C> {
    pub clusters: Vec<C>,
    pub entropies: Vec<f64>,
    /// For each proposal.
    pub joint_entropies: Vec<f64>,
    overlaps: Vec<f64>,
}

impl<C> Expected<C> {
    /// Each cluster comes with its entropy. `rest` are the overlaps, as a lower triangle without
    /// its diagonal, and then each proposal's sum of r ln r.
    pub fn new(clusters: impl Iterator<Item = (C, f64)>, rest: &[f64]) -> Self {
        let (clusters, entropies): (Vec<_>, _) = clusters.unzip();
        let (overlaps, joint) = rest.split_at(triangle(clusters.len() - 1));
        let joint_entropies = joint.iter().map(|sum| -sum).collect();
        Self { clusters, entropies, joint_entropies, overlaps: overlaps.to_vec() }
    }

    /// How many rows two different clusters contend for.
    pub fn overlap(&self, a: usize, b: usize) -> f64 {
        self.overlaps[pair(a, b)]
    }
}

/// The position of two different clusters' overlap.
pub(super) fn pair(a: usize, b: usize) -> usize {
    triangle(a.max(b) - 1) + a.min(b)
}

impl Prior {
    pub fn expected_log_weights(&self, clusters: &[impl Component]) -> impl Iterator<Item = f64> {
        let sticks = self.sticks(clusters.iter().map(Component::size));
        sticks.into_iter().scan(0.0, |left, (own, later)| {
            let log_weight = *left + digamma(own) - digamma(own + later);
            *left += digamma(later) - digamma(own + later);
            Some(log_weight)
        })
    }

    pub fn weights(&self, clusters: &[impl Component]) -> Vec<f64> {
        let sticks = self.sticks(clusters.iter().map(Component::size));
        let weights = sticks.into_iter().scan(1.0, |left, (own, later)| {
            let weight = *left * own / (own + later);
            *left *= later / (own + later);
            Some(weight)
        });
        weights.collect()
    }

    /// The evidence bound, without the entropy of the responsibilities.
    pub fn bound(&self, clusters: &[impl Component]) -> f64 {
        clusters.iter().map(|cluster| cluster.evidence(self)).sum::<f64>()
            + self.stick_bound(clusters.iter().map(Component::size).collect())
    }
}
