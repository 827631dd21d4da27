//! The iterations of a mixture, and the number of clusters that it starts with.

use serde::{Deserialize, Serialize};

use super::component::Component;
use super::merges::{accept, regroup};
use super::prior::Prior;
use crate::clustering::k_means::{WarmStart, WarmWork};
use crate::clustering::protocol::{
    Algorithm, Covariance, Fitted, Iteration, Method, Model, Progress, Rule, Setup, Sums, Task,
};
use crate::points::{Matrix, Vectors};

/// The clusters of a first start.
pub const FIRST_MIXTURE_WIDTH: usize = 40;
/// A pass takes time in the square of this.
pub const MAX_MIXTURE_WIDTH: usize = 640;
/// With fewer, the starting clusters would say nothing about variance.
const LEAST_ROWS_PER_CLUSTER: u64 = 4;

fn most_width(task: &Task) -> usize {
    (task.weight.ceil() as u64).div_ceil(LEAST_ROWS_PER_CLUSTER).min(task.rows) as usize
}

pub(crate) fn first_width(task: &Task) -> usize {
    most_width(task).min(FIRST_MIXTURE_WIDTH)
}

/// Clusters never split, so if over half of them are left, the start may have had too few. Sparse
/// rows seldom merge, and would double their wide model up to the limit.
pub(crate) fn wider_start(fitted: &Fitted, width: usize, task: &Task) -> Option<usize> {
    let wider = (2 * width).min(MAX_MIXTURE_WIDTH).min(most_width(task));
    let is_crowded = 2 * fitted.model.clusters() > width && !task.is_sparse;
    (matches!(fitted.model.method, Method::Dirichlet { .. }) && is_crowded && wider > width)
        .then_some(wider)
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Dirichlet<C> {
    start: WarmStart,
    pub(super) prior: Prior,
    /// Largest first.
    pub(super) clusters: Vec<C>,
    /// Sets of clusters whose joint entropy the next pass measures.
    proposals: Vec<Vec<usize>>,
    bound: Option<f64>,
}

impl<C: Component> Algorithm for Dirichlet<C> {
    type Parameters = (f64, Covariance);
    type Work = WarmWork<C::Expectation>;

    fn start((alpha, covariance): Self::Parameters, centers: Matrix) -> Self {
        let (start, prior) = (WarmStart::new(centers), Prior::unfitted(alpha, covariance));
        Self { start, prior, clusters: Vec::new(), proposals: Vec::new(), bound: None }
    }

    fn work(&self) -> Self::Work {
        self.start.work(|| C::expectation(&self.prior, &self.clusters, self.proposals.clone()))
    }

    fn rule(
        (_, kind): Self::Parameters,
        model: &Model,
        centers: Vectors,
        setup: Setup,
    ) -> Box<dyn Rule> {
        C::rule(kind, model, centers, setup)
    }
}

impl<C: Component> Iteration for Dirichlet<C> {
    fn absorb(&mut self, task: &Task, sums: Sums) -> Progress {
        if self.start.is_running() {
            if let Some(lloyd) = self.start.absorb(task, sums) {
                self.clusters = C::start(&mut self.prior, &lloyd, task);
                self.clusters.sort_by(|a, b| b.size().total_cmp(&a.size()));
            }
            return Progress::Unfinished;
        }
        let expected = C::expected(&self.prior, &self.clusters, sums);
        let bound = self.prior.bound(&expected.clusters) + expected.entropies.iter().sum::<f64>();
        let accepted = accept(&self.prior, &expected, &self.proposals);
        let (clusters, proposals) = regroup(&expected, &accepted);

        let is_still =
            self.bound.is_some_and(|last| (bound - last).abs() <= task.settings.tol * task.weight);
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
