//! Labels rows from a model alone, so that a fit and its stored model agree in every bit.

use super::protocol::{Chunk, Labelled, Model, Rule, Setup, embedded};
use super::stages::rule;
use crate::points::Vectors;
use crate::simd::InstructionSet;

#[derive(Debug)]
pub struct Labeler {
    rule: Box<dyn Rule>,
    clusters: usize,
    /// The log of a unit of z-scores, in the features' own units.
    log_volume: f64,
    instructions: InstructionSet,
}

impl Labeler {
    /// Sets up for about this many `rows`.
    pub fn new(model: &Model, rows: usize) -> Self {
        Self::with_instructions(model, rows, InstructionSet::best())
    }

    pub fn with_instructions(model: &Model, rows: usize, instructions: InstructionSet) -> Self {
        let centers = embedded(model.scaling.as_ref(), model.metric, model.centers.clone());
        let rule = rule(model, centers.view(), Setup { metric: model.metric, rows, instructions });
        let deviations = model.scaling.iter().flat_map(|scaling| &scaling.deviations);
        let log_volume = deviations.filter(|&&it| it > 0.0).copied().map(libm::log).sum();
        Self { rule, clusters: centers.len(), log_volume, instructions }
    }

    pub fn measures_per_row(&self) -> usize {
        self.rule.measures_per_row()
    }

    /// Adds embedded rows to `out`. `hints` are theirs from a [`Chunk`], or none.
    pub fn label(&self, rows: Vectors, hints: &[u32], out: &mut Labelled) {
        self.rule.label(rows, hints, self.instructions, out);
    }

    /// In the features' own units. `measures` are those that the rows were labelled with.
    pub fn log_likelihoods(
        &self,
        rows: Vectors,
        measures: &[f64],
    ) -> impl Iterator<Item = f64> + use<> {
        let (logs, log_volume) =
            (self.rule.log_likelihoods(rows, measures, self.instructions), self.log_volume);
        logs.into_iter().map(move |log| log - log_volume)
    }

    /// Each cluster's size, and then each one's [score](super::Fitted::scores).
    pub(super) fn count(&self, chunk: Chunk) -> Vec<f64> {
        let mut counts = vec![0.0; 2 * self.clusters];
        let (sizes, scores) = counts.split_at_mut(self.clusters);
        self.rule.count(chunk, self.instructions, sizes, scores);
        counts
    }
}
