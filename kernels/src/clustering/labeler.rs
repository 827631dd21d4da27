//! Labels rows from a model alone, so that a fit and its stored model agree in every bit.

use super::dirichlet::Gaussians;
use super::fuzzy::Memberships;
use super::nearest::Nearest;
use super::{Chunk, Method, Model};
use crate::{InstructionSet, Metric, Points};

#[derive(Debug)]
pub struct Labeler {
    rule: Rule,
    clusters: usize,
    metric: Metric,
    instructions: InstructionSet,
}

#[derive(Debug)]
enum Rule {
    Nearest(Box<Nearest>),
    Fuzzy(Memberships),
    Likeliest(Gaussians),
}

#[derive(Debug, Default)]
pub struct Labelled {
    pub clusters: Vec<u32>,
    /// Each row's distance, probability, or memberships.
    pub measures: Vec<f64>,
}

impl Labeler {
    /// Sets up for about this many `rows`.
    pub fn new(model: &Model, rows: usize) -> Self {
        Self::with_instructions(model, rows, InstructionSet::best())
    }

    pub fn with_instructions(model: &Model, rows: usize, instructions: InstructionSet) -> Self {
        let (mut centers, metric) = (model.centers.clone(), model.metric);
        for center in centers.chunks_exact_mut(model.dims) {
            model.embed(center);
        }
        let centers = Points::new(&centers, model.dims);
        let rule = match model.method {
            Method::KMeans => {
                Rule::Nearest(Box::new(Nearest::new(centers, metric, rows, instructions)))
            }
            Method::Fuzzy { fuzziness } => Rule::Fuzzy(Memberships::new(centers, fuzziness)),
            Method::Dirichlet { covariance, .. } => Rule::Likeliest(Gaussians::of_model(
                centers,
                covariance,
                &model.weights,
                &model.covariances,
            )),
        };
        Self { rule, clusters: centers.len(), metric, instructions }
    }

    pub fn measures_per_row(&self) -> usize {
        if matches!(self.rule, Rule::Fuzzy(_)) { self.clusters } else { 1 }
    }

    /// Adds embedded rows to `labelled`. `hints` are theirs from a [`Chunk`], or none.
    pub fn label(&self, points: Points, hints: &[u32], labelled: &mut Labelled) {
        match &self.rule {
            Rule::Nearest(nearest) => {
                let (mut labels, centers) = (hints.to_vec(), nearest.centers());
                nearest.assign(points, &mut labels);
                labelled.measures.extend((points.rows().zip(&labels)).map(|(point, &label)| {
                    self.metric.distance(point, centers.row(label as usize))
                }));
                labelled.clusters.extend(labels);
            }
            Rule::Fuzzy(fuzzy) => fuzzy.label(points, self.metric, self.instructions, labelled),
            Rule::Likeliest(gaussians) => gaussians.label(points, self.instructions, labelled),
        }
    }

    /// Each cluster's size, and then each one's [score](super::Fitted::scores).
    pub(super) fn count(&self, chunk: Chunk) -> Vec<f64> {
        const MEASURES_AT_ONCE: usize = 1 << 15;
        let (points, width) = (chunk.points, self.measures_per_row());
        let mut counts = vec![0.0; 2 * self.clusters];
        let mut add = |cluster: u32, score: f64| {
            counts[cluster as usize] += 1.0;
            counts[self.clusters + cluster as usize] += score;
        };
        if let Rule::Nearest(nearest) = &self.rule {
            let share = if self.metric == Metric::Cosine { 0.5 } else { 1.0 };
            let squares = nearest.assign(points, chunk.hints);
            chunk
                .hints
                .iter()
                .zip(squares)
                .for_each(|(&cluster, square)| add(cluster, share * square));
            return counts;
        }
        let step = (MEASURES_AT_ONCE / width).max(32);
        for first in (0..points.len()).step_by(step) {
            let mut labelled = Labelled::default();
            self.label(points.slice(first..points.len().min(first + step)), &[], &mut labelled);
            for (&cluster, measures) in
                labelled.clusters.iter().zip(labelled.measures.chunks(width))
            {
                add(cluster, measures.iter().copied().fold(0.0, f64::max));
            }
        }
        counts
    }
}
