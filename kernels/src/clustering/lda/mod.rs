//! Latent Dirichlet allocation, by variational EM (Blei, Ng and Jordan, 2003). Each topic is its
//! expected counts, smoothed by `eta`.
//!
//! EM from random topics often ends with two true ones in one. So it starts from k-means clusters
//! of the documents, which have already told the main ones apart.

mod inference;

use serde::{Deserialize, Serialize};

use self::inference::Inference;
use crate::clustering::k_means::{WarmStart, WarmWork};
use crate::clustering::protocol::{Algorithm, Iteration, Model, Progress, Rule, Setup, Sums, Task};
use crate::metric::normalize;
use crate::points::{Matrix, Vectors};

/// The share of a starting topic that is the mean of them all, so that EM can move any term.
const BLEND: f64 = 0.1;

/// The square roots of each document's shares of terms: unit vectors, on which frequent terms weigh
/// less than on counts.
pub(crate) fn directions(counts: Vectors) -> Matrix {
    let mut rows = counts.take(&Vec::from_iter(0..counts.len() as u32));
    for row in 0..counts.len() {
        let values = rows.values_mut(row);
        values.iter_mut().for_each(|count| *count = count.sqrt());
        normalize(values);
    }
    rows
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Lda {
    start: WarmStart,
    topics: Matrix,
    alpha: f64,
    eta: f64,
    bound: Option<f64>,
}

/// Topics that follow `counts`, after each term has been given what `more` says.
fn smoothed(counts: Vectors, more: impl Fn(usize) -> f64) -> Matrix {
    let mut values = Vec::with_capacity(counts.len() * counts.dims());
    for topic in 0..counts.len() {
        let start = values.len();
        values.extend(
            counts.dense_row(topic).iter().enumerate().map(|(term, count)| count + more(term)),
        );
        let total: f64 = values[start..].iter().sum();
        values[start..].iter_mut().for_each(|weight| *weight /= total);
    }
    Matrix::Dense { values, dims: counts.dims() }
}

fn first_topics(centers: Vectors) -> Matrix {
    let mut mean = vec![0.0; centers.dims()];
    for center in centers.sparse().rows() {
        center.entries().for_each(|(term, x)| mean[term as usize] += x / centers.len() as f64);
    }
    smoothed(centers, |term| BLEND * mean[term])
}

impl Algorithm for Lda {
    type Parameters = (f64, f64);
    type Work = WarmWork<Inference>;

    /// From topics, which are dense, or from the sparse centres of [`directions`].
    fn start((alpha, eta): (f64, f64), centers: Matrix) -> Self {
        let (start, topics) = match centers.view() {
            Vectors::Dense(_) => (WarmStart::default(), smoothed(centers.view(), |_| 0.0)),
            Vectors::Sparse(_) => (WarmStart::new(centers.clone()), centers),
        };
        Self { start, topics, alpha, eta, bound: None }
    }

    fn work(&self) -> Self::Work {
        self.start.work(|| Inference::new(self.topics.view().dense(), self.alpha))
    }

    fn rule((alpha, _): (f64, f64), model: &Model, _: Vectors, _: Setup) -> Box<dyn Rule> {
        Box::new(Inference::new(model.centers.view().dense(), alpha))
    }
}

impl Iteration for Lda {
    fn absorb(&mut self, task: &Task, sums: Sums) -> Progress {
        if self.start.is_running() {
            if let Some(lloyd) = self.start.absorb(task, sums) {
                self.topics = first_topics(lloyd.centers.view());
            }
            return Progress::Unfinished;
        }
        let (counts, totals) = sums.into_shared();
        let (of_documents, terms) = (totals[0], totals[1]);
        let weights = self.topics.view().dense().values().iter();
        let of_topics: f64 = weights.map(|weight| libm::log(weight.max(f64::MIN_POSITIVE))).sum();
        let bound = of_documents + self.eta * of_topics;
        self.topics = smoothed(Vectors::Sparse(counts.to_matrix().view()), |_| self.eta);
        let is_still = |last: f64| (bound - last).abs() <= task.settings.tol * terms;
        if self.bound.replace(bound).is_some_and(is_still) {
            Progress::Settled
        } else {
            Progress::Moving
        }
    }

    fn model(&self, task: &Task) -> (Model, f64) {
        (Model::new(task, self.topics.clone()), -self.bound.unwrap_or(f64::NEG_INFINITY))
    }
}
