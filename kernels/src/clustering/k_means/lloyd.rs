//! k-means by Lloyd's algorithm: each row joins its nearest centre, and each centre moves to the
//! mean of its rows.

use serde::{Deserialize, Serialize};

use super::candidates::{Candidates, Draw, distinct};
use super::means::move_centers;
use super::work::KMeansWork;
use crate::clustering::nearest::{Finder, RowCodes};
use crate::clustering::protocol::{
    Algorithm, Chunk, Iteration, Labelled, Model, Progress, Rule, Setup, Sums, Task,
};
use crate::metric::{Metric, sphere};
use crate::points::{Matrix, Vectors};
use crate::simd::InstructionSet;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Lloyd {
    pub centers: Matrix,
    /// These two are from the last assignment.
    pub sizes: Vec<f64>,
    pub cost: f64,
    is_refilling: bool,
}

impl Lloyd {
    /// Takes the sums of [`add_up`](super::means::add_up). Returns the longest move, squared.
    pub fn update(&mut self, task: &Task, sums: Sums) -> f64 {
        let (totals, rest) = sums.into_weighted();
        let (sizes, cost) = rest.split_at(rest.len() - 1);
        (self.sizes, self.cost) = (sizes.to_vec(), cost[0]);
        move_centers(&mut self.centers, totals, sizes, task.settings.metric)
    }

    fn occupied_centers(&self) -> Matrix {
        let occupied = (0..).zip(&self.sizes).filter(|(_, size)| **size > 0.0);
        self.centers.view().take(&occupied.map(|(at, _)| at).collect::<Vec<_>>())
    }

    /// Empty clusters move to the farthest rows, or go if every row is on a centre.
    fn refill(&mut self, farthest: Vectors) {
        if farthest.is_empty() {
            self.centers = self.occupied_centers();
            self.sizes.retain(|&size| size > 0.0);
        }
        let mut rows = 0..farthest.len();
        self.centers =
            self.centers.spliced(farthest, |at| (self.sizes[at] == 0.0).then(|| rows.next())?);
    }
}

impl Algorithm for Lloyd {
    type Parameters = ();
    type Work = KMeansWork;

    fn start((): (), centers: Matrix) -> Self {
        Self { centers, sizes: Vec::new(), cost: 0.0, is_refilling: false }
    }

    fn work(&self) -> KMeansWork {
        if !self.is_refilling {
            return KMeansWork::Assign(self.centers.clone());
        }
        let count = self.sizes.iter().filter(|&&size| size == 0.0).count();
        let occupied = Candidates { rows: self.occupied_centers(), known: 0 };
        KMeansWork::Draw(occupied, Draw::Farthest { count })
    }

    fn rule((): (), _: &Model, centers: Vectors, setup: Setup) -> Box<dyn Rule> {
        let Setup { metric, rows, instructions } = setup;
        Box::new(NearestCenter { finder: Finder::new(centers, metric, rows, instructions), metric })
    }
}

impl Iteration for Lloyd {
    fn absorb(&mut self, task: &Task, sums: Sums) -> Progress {
        if std::mem::take(&mut self.is_refilling) {
            self.refill(distinct(task, &sums.into_picks()).view());
            return Progress::Moving;
        }
        let moved = self.update(task, sums);
        self.is_refilling = self.sizes.contains(&0.0);
        if self.is_refilling { Progress::Unfinished } else { task.judge_move(moved, self.cost) }
    }

    fn model(&self, task: &Task) -> (Model, f64) {
        (Model::new(task, self.centers.clone()), self.cost)
    }
}

#[derive(Debug)]
struct NearestCenter {
    finder: Finder,
    metric: Metric,
}

impl Rule for NearestCenter {
    fn label(&self, rows: Vectors, hints: &[u32], _: InstructionSet, out: &mut Labelled) {
        let mut labels = hints.to_vec();
        let nearest = self
            .finder
            .assign(rows, &mut RowCodes::default(), &mut labels)
            .into_iter()
            .zip(&labels)
            .enumerate();
        out.measures.extend(nearest.map(|(row, (square, &label))| match self.metric {
            Metric::Haversine => sphere::arc(square),
            _ => self.finder.distance(rows, row, label, square),
        }));
        out.clusters.extend(labels);
    }

    /// The score is the inertia.
    fn count(&self, chunk: Chunk, _: InstructionSet, sizes: &mut [f64], scores: &mut [f64]) {
        let squares = self.finder.assign(chunk.rows, chunk.codes, chunk.hints);
        for (row, (&cluster, square)) in chunk.hints.iter().zip(squares).enumerate() {
            sizes[cluster as usize] += chunk.weight(row);
            scores[cluster as usize] += chunk.weight(row)
                * match self.metric {
                    Metric::Cosine => 0.5 * square,
                    Metric::Haversine => sphere::arc(square) * sphere::arc(square),
                    _ => square,
                };
        }
    }
}
