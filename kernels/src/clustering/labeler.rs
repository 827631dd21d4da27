//! Labels rows from a model alone, so that a fit and its stored model agree in every bit.

use super::dirichlet::{Balls, Gaussians};
use super::fuzzy::{Centers, Memberships};
use super::lda::Inference;
use super::model::embedded;
use super::nearest::Finder;
use super::{Chunk, Method, Model};
use crate::{InstructionSet, Metric, Vectors, sphere};

#[derive(Debug)]
pub struct Labeler {
    rule: Rule,
    clusters: usize,
    metric: Metric,
    instructions: InstructionSet,
}

#[derive(Debug)]
enum Rule {
    Nearest(Finder),
    Fuzzy(Memberships),
    Likeliest(Gaussians),
    LikeliestBall(Balls),
    Topics(Inference),
}

#[derive(Debug, Default)]
pub struct Labelled {
    pub clusters: Vec<u32>,
    /// Each row's distance, probability, memberships, or topic weights.
    pub measures: Vec<f64>,
}

impl Labeler {
    /// Sets up for about this many `rows`.
    pub fn new(model: &Model, rows: usize) -> Self {
        Self::with_instructions(model, rows, InstructionSet::best())
    }

    pub fn with_instructions(model: &Model, rows: usize, instructions: InstructionSet) -> Self {
        let Model { metric, ref weights, ref covariances, .. } = *model;
        let centers = embedded(model.scaling.as_ref(), metric, model.centers.clone());
        let rule = match (model.method, centers.view()) {
            (Method::KMeans, centers) => {
                Rule::Nearest(Finder::new(centers, metric, rows, instructions))
            }
            (Method::Fuzzy { fuzziness }, centers) => {
                Rule::Fuzzy(Memberships::new(Centers::of(centers), metric, fuzziness, instructions))
            }
            (Method::Dirichlet { covariance, .. }, Vectors::Dense(centers)) => {
                Rule::Likeliest(Gaussians::of_model(centers, covariance, weights, covariances))
            }
            (Method::Dirichlet { .. }, Vectors::Sparse(centers)) => {
                Rule::LikeliestBall(Balls::of_model(centers, weights, covariances, instructions))
            }
            (Method::Lda { alpha, .. }, _) => {
                Rule::Topics(Inference::new(model.centers.view().dense(), alpha))
            }
        };
        Self { rule, clusters: centers.len(), metric, instructions }
    }

    pub fn measures_per_row(&self) -> usize {
        if matches!(self.rule, Rule::Fuzzy(_) | Rule::Topics(_)) { self.clusters } else { 1 }
    }

    /// Adds embedded rows to `labelled`. `hints` are theirs from a [`Chunk`], or none.
    pub fn label(&self, rows: Vectors, hints: &[u32], labelled: &mut Labelled) {
        match &self.rule {
            Rule::Nearest(finder) => {
                let mut labels = hints.to_vec();
                let nearest = finder.assign(rows, &mut labels).into_iter().zip(&labels).enumerate();
                labelled.measures.extend(nearest.map(
                    |(row, (square, &label))| match self.metric {
                        Metric::Haversine => sphere::arc(square),
                        _ => finder.distance(rows, row, label, square),
                    },
                ));
                labelled.clusters.extend(labels);
            }
            Rule::Fuzzy(fuzzy) => fuzzy.label(rows, labelled),
            Rule::Likeliest(gaussians) => {
                gaussians.label(rows.dense(), self.instructions, labelled)
            }
            Rule::LikeliestBall(balls) => balls.label(rows.sparse(), labelled),
            Rule::Topics(inference) => inference.label(rows.sparse(), self.instructions, labelled),
        }
    }

    /// Each cluster's size, and then each one's [score](super::Fitted::scores).
    pub(super) fn count(&self, chunk: Chunk) -> Vec<f64> {
        const MEASURES_AT_ONCE: usize = 1 << 15;
        let (rows, width) = (chunk.rows, self.measures_per_row());
        let mut counts = vec![0.0; 2 * self.clusters];
        let mut add = |cluster: u32, score: f64| {
            counts[cluster as usize] += 1.0;
            counts[self.clusters + cluster as usize] += score;
        };
        if let Rule::Nearest(nearest) = &self.rule {
            let inertia = |square: f64| match self.metric {
                Metric::Cosine => 0.5 * square,
                Metric::Haversine => sphere::arc(square) * sphere::arc(square),
                _ => square,
            };
            let squares = nearest.assign(rows, chunk.hints);
            chunk
                .hints
                .iter()
                .zip(squares)
                .for_each(|(&cluster, square)| add(cluster, inertia(square)));
            return counts;
        }
        let step = (MEASURES_AT_ONCE / width).max(32);
        for first in (0..rows.len()).step_by(step) {
            let mut labelled = Labelled::default();
            self.label(rows.slice(first..rows.len().min(first + step)), &[], &mut labelled);
            for (&cluster, measures) in
                labelled.clusters.iter().zip(labelled.measures.chunks(width))
            {
                add(cluster, measures.iter().copied().fold(0.0, f64::max));
            }
        }
        counts
    }
}
