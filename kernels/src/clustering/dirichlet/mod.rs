//! A Dirichlet-process mixture of Gaussians, by stick-breaking variational EM (Blei and Jordan,
//! 2006). It starts with too many clusters, and merges them while that raises the evidence bound
//! (Hughes and Sudderth, 2013).

mod balls;
mod clusters;
mod gaussians;
mod merges;
mod prior;
mod redundancy;
mod spread;
mod units;

use serde::{Deserialize, Serialize};

pub(super) use self::balls::{Ball, BallExpectation, Balls};
pub(super) use self::clusters::Cluster;
pub(super) use self::gaussians::{Expectation, Gaussians};
use self::merges::Expected;
use self::prior::Prior;
pub(super) use self::units::{Gauging, Units, differences};
use super::fit::{Iteration, Progress};
use super::lloyd::Lloyd;
use super::pass::Work;
use super::{Fitted, Method, Model, Sums, Task};
use crate::Matrix;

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

/// Clusters never split, so if over half of them are left, the start may have had too few. Sparse
/// rows seldom merge, and would double their wide model up to the limit.
pub(super) fn wider_start(fitted: &Fitted, width: usize, task: &Task) -> Option<usize> {
    let wider =
        (2 * width).min(MAX_MIXTURE_WIDTH).min(task.rows.div_ceil(LEAST_ROWS_PER_CLUSTER) as usize);
    let is_crowded = 2 * fitted.model.clusters() > width && !task.is_sparse;
    (matches!(fitted.model.method, Method::Dirichlet { .. }) && is_crowded && wider > width)
        .then_some(wider)
}

/// The statistics of one cluster's rows.
pub(super) trait Component: Clone {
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
    fn expectation(prior: &Prior, clusters: &[Self], proposals: Vec<Vec<usize>>) -> Work;
    fn expected(prior: &Prior, clusters: &[Self], sums: Sums) -> Expected<Self>;
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Dirichlet<C> {
    /// Until its passes are done.
    lloyd: Option<(Lloyd, u32)>,
    prior: Prior,
    /// Largest first.
    clusters: Vec<C>,
    /// Sets of clusters whose joint entropy the next pass measures.
    proposals: Vec<Vec<usize>>,
    bound: Option<f64>,
}

impl<C> Dirichlet<C> {
    pub fn new(centers: Matrix, alpha: f64, covariance: Covariance) -> Self {
        Self {
            lloyd: Some((Lloyd::new(centers), 0)),
            prior: Prior::unfitted(alpha, covariance),
            clusters: Vec::new(),
            proposals: Vec::new(),
            bound: None,
        }
    }
}

impl<C: Component> Iteration for Dirichlet<C> {
    fn work(&self, _: &Task) -> Work {
        match &self.lloyd {
            Some((lloyd, _)) => Work::Assign(lloyd.centers.clone()),
            None => C::expectation(&self.prior, &self.clusters, self.proposals.clone()),
        }
    }

    fn absorb(&mut self, task: &Task, sums: Sums) -> Progress {
        if let Some((lloyd, passes)) = &mut self.lloyd {
            lloyd.update(task, sums);
            *passes += 1;
            if *passes == LLOYD_PASSES {
                self.clusters = C::start(&mut self.prior, lloyd, task);
                self.clusters.sort_by(|a, b| b.size().total_cmp(&a.size()));
                self.lloyd = None;
            }
            return Progress::Unfinished;
        }
        let expected = C::expected(&self.prior, &self.clusters, sums);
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
        let model = Model {
            weights: self.prior.weights(&self.clusters),
            covariances: self
                .clusters
                .iter()
                .flat_map(|cluster| cluster.covariance(&self.prior))
                .collect(),
            ..Model::new(task, C::means(&self.prior, &self.clusters))
        };
        (model, -self.bound.unwrap_or(f64::NEG_INFINITY))
    }
}
