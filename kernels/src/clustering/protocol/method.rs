//! What a clustering method implements.

use std::fmt::Debug;

use super::model::Model;
use super::sums::Sums;
use super::task::{Progress, Task};
use crate::clustering::nearest::RowCodes;
use crate::metric::Metric;
use crate::points::{Matrix, Vectors};
use crate::simd::InstructionSet;

/// A method, as its state between two passes.
pub(crate) trait Algorithm: Iteration {
    /// Those of its [`Method`](super::Method).
    type Parameters;
    type Work: Work;

    /// `centers` are embedded.
    fn start(parameters: Self::Parameters, centers: Matrix) -> Self;
    /// What the next pass does.
    fn work(&self) -> Self::Work;
    /// `centers` are the model's, embedded.
    fn rule(
        parameters: Self::Parameters,
        model: &Model,
        centers: Vectors,
        setup: Setup,
    ) -> Box<dyn Rule>;
}

/// The part of an [`Algorithm`] that needs none of its types.
pub(crate) trait Iteration {
    /// Takes the sums of its work over all the rows.
    fn absorb(&mut self, task: &Task, sums: Sums) -> Progress;
    /// With its cost, which restarts compare.
    fn model(&self, task: &Task) -> (Model, f64);
}

/// What a pass sends to every partition.
pub(crate) trait Work {
    fn ready(&self, setup: Setup) -> SumChunk<'_>;

    /// Whether it is a pass of k-means or its seeding, from which every method starts.
    fn is_k_means(&self) -> bool {
        false
    }
}

pub(crate) type SumChunk<'a> = Box<dyn Fn(Chunk) -> Sums + 'a>;

/// What work and rules prepare themselves for.
#[derive(Clone, Copy)]
pub(crate) struct Setup {
    pub metric: Metric,
    /// About how many will come, which settles the shortcuts that are worth preparing.
    pub rows: usize,
    pub instructions: InstructionSet,
}

/// Rows that are always summed together, in the order of their keys.
pub struct Chunk<'a> {
    /// Embedded.
    pub rows: Vectors<'a>,
    /// A hash of each row, from which its random draws come.
    pub keys: &'a [u64],
    /// How many rows each counts for, unless all count for one.
    pub weights: Option<&'a [f64]>,
    /// What the fit's previous pass left here, or nothing. They change only the speed.
    pub hints: &'a mut Vec<u32>,
    pub codes: &'a mut RowCodes,
}

impl Chunk<'_> {
    pub(crate) fn weight(&self, row: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[row])
    }
}

/// How a model labels rows.
pub(crate) trait Rule: Debug + Send + Sync {
    /// Adds embedded rows to `out`. `hints` are theirs from a [`Chunk`], or none.
    fn label(&self, rows: Vectors, hints: &[u32], instructions: InstructionSet, out: &mut Labelled);

    fn measures_per_row(&self) -> usize {
        1
    }

    /// Of embedded rows, whose `measures` are those of [`label`](Self::label). Only a model of
    /// probabilities has any.
    fn log_likelihoods(&self, _rows: Vectors, _measures: &[f64], _: InstructionSet) -> Vec<f64> {
        Vec::new()
    }

    /// Adds each row to its cluster's size and [score](super::Fitted::scores).
    fn count(
        &self,
        chunk: Chunk,
        instructions: InstructionSet,
        sizes: &mut [f64],
        scores: &mut [f64],
    ) {
        const MEASURES_AT_ONCE: usize = 1 << 15;
        let (rows, width) = (chunk.rows, self.measures_per_row());
        let step = (MEASURES_AT_ONCE / width).max(32);
        for first in (0..rows.len()).step_by(step) {
            let (rows, mut labelled) =
                (rows.slice(first..rows.len().min(first + step)), Labelled::default());
            self.label(rows, &[], instructions, &mut labelled);
            let each = labelled.clusters.iter().zip(labelled.measures.chunks(width));
            for (row, (&cluster, measures)) in (first..).zip(each) {
                sizes[cluster as usize] += chunk.weight(row);
                scores[cluster as usize] +=
                    chunk.weight(row) * measures.iter().copied().fold(0.0, f64::max);
            }
        }
    }
}

#[derive(Debug, Default)]
pub struct Labelled {
    pub clusters: Vec<u32>,
    /// Each row's distance, probability, memberships, or topic weights.
    pub measures: Vec<f64>,
}
