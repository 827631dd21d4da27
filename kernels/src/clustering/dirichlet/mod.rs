//! A Dirichlet-process mixture of Gaussians, by stick-breaking variational EM (Blei and Jordan,
//! 2006). It starts with too many clusters, and merges them while that raises the evidence bound
//! (Hughes and Sudderth, 2013).

mod gaussians;
mod merges;
mod prior;

use serde::{Deserialize, Serialize};

pub(super) use self::gaussians::{Expectation, Gaussians};
use self::gaussians::{Expected, Gaussian};
use self::prior::{Cluster, Prior};
use super::fit::{Iteration, Progress};
use super::lloyd::Lloyd;
use super::pass::Work;
use super::{Fitted, Method, Model, Sums, Task};

/// The clusters of a first start.
pub const FIRST_MIXTURE_WIDTH: usize = 40;
/// A pass takes time in the square of this.
pub const MAX_MIXTURE_WIDTH: usize = 640;
/// With fewer, the starting clusters would say nothing about variance.
const LEAST_ROWS_PER_CLUSTER: u64 = 4;
const LLOYD_PASSES: u32 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Covariance {
    Spherical,
    Diagonal,
    Full,
}

impl Covariance {
    /// In the order of their discriminants.
    pub const ALL: [Self; 3] = [Self::Spherical, Self::Diagonal, Self::Full];

    /// How many numbers a model holds for one.
    pub fn values(self, dims: usize) -> usize {
        dims.pow(self as u32)
    }
}

pub(super) fn first_width(rows: u64) -> usize {
    (rows.div_ceil(LEAST_ROWS_PER_CLUSTER) as usize).min(FIRST_MIXTURE_WIDTH)
}

/// Clusters never split, so if over half of them are left, the start may have had too few.
pub(super) fn wider_start(fitted: &Fitted, width: usize, rows: u64) -> Option<usize> {
    let wider =
        (2 * width).min(MAX_MIXTURE_WIDTH).min(rows.div_ceil(LEAST_ROWS_PER_CLUSTER) as usize);
    let is_crowded = 2 * fitted.model.clusters() > width;
    (matches!(fitted.model.method, Method::Dirichlet { .. }) && is_crowded && wider > width)
        .then_some(wider)
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Dirichlet {
    /// Until its passes are done.
    lloyd: Option<(Lloyd, u32)>,
    prior: Prior,
    /// Largest first.
    clusters: Vec<Cluster>,
    /// Sets of clusters whose joint entropy the next pass measures.
    proposals: Vec<Vec<usize>>,
    bound: Option<f64>,
}

impl Dirichlet {
    pub fn new(centers: Vec<f64>, alpha: f64, covariance: Covariance) -> Self {
        Self {
            lloyd: Some((Lloyd::new(centers), 0)),
            prior: Prior::unfitted(alpha, covariance),
            clusters: Vec::new(),
            proposals: Vec::new(),
            bound: None,
        }
    }

    fn gaussians(&self) -> Vec<Gaussian> {
        let clusters = self.clusters.iter().zip(self.prior.expected_log_weights(&self.clusters));
        clusters.map(|(cluster, log_weight)| self.prior.expectation(cluster, log_weight)).collect()
    }
}

impl Iteration for Dirichlet {
    fn work(&self, task: &Task) -> Work {
        match &self.lloyd {
            Some((lloyd, _)) => Work::Assign(lloyd.centers.clone()),
            None => {
                let is_full = self.prior.covariance == Covariance::Full;
                let gaussians = Gaussians { dims: task.dims, is_full, each: self.gaussians() };
                Work::Expect(Expectation { gaussians, proposals: self.proposals.clone() })
            }
        }
    }

    fn absorb(&mut self, task: &Task, sums: Sums) -> Progress {
        if let Some((lloyd, passes)) = &mut self.lloyd {
            lloyd.update(task, sums);
            *passes += 1;
            if *passes == LLOYD_PASSES {
                self.clusters = self.prior.fit(lloyd, task);
                self.lloyd = None;
            }
            return Progress::Unfinished;
        }
        let means: Vec<_> = self.clusters.iter().map(|cluster| self.prior.mean(cluster)).collect();
        let expected = Expected::read(&sums.into_totals(), &means, self.prior.covariance);
        let bound = self.prior.bound(&expected.clusters) + expected.entropies.iter().sum::<f64>();
        let accepted = merges::accept(&self.prior, &expected, &self.proposals);
        let (clusters, proposals) = merges::regroup(&expected, &accepted);

        let is_still = self
            .bound
            .is_some_and(|last| (bound - last).abs() <= task.settings.tol * task.rows as f64);
        let has_settled = is_still && clusters.len() == self.clusters.len();
        (self.clusters, self.proposals, self.bound) = (clusters, proposals, Some(bound));
        if has_settled { Progress::Settled } else { Progress::Moving }
    }

    fn model(&self, task: &Task) -> (Model, f64) {
        let clusters = || self.clusters.iter();
        let model = Model {
            weights: self.prior.weights(&self.clusters),
            covariances: clusters().flat_map(|cluster| self.prior.covariance_of(cluster)).collect(),
            ..Model::new(task, clusters().flat_map(|cluster| self.prior.mean(cluster)).collect())
        };
        (model, -self.bound.unwrap_or(f64::NEG_INFINITY))
    }
}
