//! The conjugate priors of a mixture's clusters, and of their weights.
//!
//! A spherical or diagonal precision has a gamma prior of shape 1, and a full one a Wishart prior
//! with `dims + 2` degrees of freedom.

use libm::{lgamma, log};
use serde::{Deserialize, Serialize};

use crate::clustering::protocol::{Covariance, Task};

/// The most rows that the prior on a cluster's mean counts for.
const MAX_STRENGTH: f64 = 0.01;
/// Where every row is on a centre, a cluster's variance is taken as this share of the data's.
const LEAST_VARIANCE_SHARE: f64 = 1e-6;
/// Less than this share of the data's variance and squared mean may be mere rounding.
const ROUNDING_SHARE: f64 = 1e-24;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Prior {
    alpha: f64,
    pub covariance: Covariance,
    /// Empty for sparse rows, whose origin is 0.
    pub origin: Vec<f64>,
    pub variance: f64,
    /// How many rows `origin` counts for.
    pub strength: f64,
}

impl Prior {
    pub fn unfitted(alpha: f64, covariance: Covariance) -> Self {
        Self { alpha, covariance, origin: Vec::new(), variance: 0.0, strength: 0.0 }
    }

    /// Takes its scale from k-means clusters: their `cost`, and their mean square from `origin`.
    pub fn fit(&mut self, task: &Task, cost: f64, between: f64, origin: Vec<f64>) {
        let within = cost / task.weight / task.dims as f64;
        let total = within + between / task.dims as f64;
        self.origin = origin;
        let rounding = ROUNDING_SHARE * (total + self.origin.iter().map(|x| x * x).sum::<f64>());
        self.variance = match () {
            () if within > rounding => within,
            () if total > rounding => total * LEAST_VARIANCE_SHARE,
            () => rounding.max(LEAST_VARIANCE_SHARE),
        }
        .clamp(1e-280, 1e290);
        // The prior on means must span the data, or it would stretch a far cluster towards the origin.
        self.strength = (self.variance / total).clamp(ROUNDING_SHARE, MAX_STRENGTH);
    }

    /// The two parameters of each stick's beta posterior.
    pub fn sticks(&self, sizes: impl DoubleEndedIterator<Item = f64>) -> Vec<(f64, f64)> {
        let (mut sticks, mut later) = (Vec::new(), self.alpha);
        for size in sizes.rev() {
            sticks.push((1.0 + size, later));
            later += size;
        }
        sticks.reverse();
        sticks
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
}
