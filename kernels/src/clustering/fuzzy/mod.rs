//! Fuzzy k-means (Bezdek, 1981). With fuzziness m, a row's membership u of a cluster goes with its
//! squared distance to the power -1/(m - 1), and a centre is the mean of all rows, weighted by uᵐ.

mod memberships;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use self::memberships::{Centers, Memberships};
use crate::clustering::k_means::move_centers;
use crate::clustering::protocol::{
    Algorithm, Iteration, Model, Progress, Rule, Setup, SumChunk, Sums, Task, Work,
};
use crate::points::{Matrix, Vectors};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Fuzzy {
    centers: Centers,
    fuzziness: f64,
    objective: f64,
}

impl Algorithm for Fuzzy {
    type Parameters = f64;
    type Work = Self;

    fn start(fuzziness: f64, centers: Matrix) -> Self {
        Self { centers: Centers::of(centers.view()), fuzziness, objective: 0.0 }
    }

    fn work(&self) -> Self {
        self.clone()
    }

    fn rule(fuzziness: f64, _: &Model, centers: Vectors, setup: Setup) -> Box<dyn Rule> {
        Box::new(Memberships::new(Centers::of(centers), fuzziness, setup))
    }
}

impl Work for Fuzzy {
    fn ready(&self, setup: Setup) -> SumChunk<'_> {
        let memberships = Memberships::new(self.centers.clone(), self.fuzziness, setup);
        Box::new(move |chunk| memberships.sum(chunk.rows, chunk.weights))
    }
}

impl Iteration for Fuzzy {
    fn absorb(&mut self, task: &Task, sums: Sums) -> Progress {
        let metric = task.settings.metric;
        let (moved, rest) = match &mut self.centers {
            Centers::Dense(centers) => {
                let (totals, rest) = sums.into_weighted();
                (move_centers(centers, totals, &rest[..rest.len() - 2], metric), rest)
            }
            Centers::Sparse(centers) => {
                let (mut totals, rest) = sums.into_shared();
                let moved = totals.replace(centers, &rest[..rest.len() - 2], metric);
                *centers = Arc::new(totals);
                (moved, rest)
            }
        };
        self.objective = rest[rest.len() - 2];
        task.judge_move(moved, rest[rest.len() - 1])
    }

    fn model(&self, task: &Task) -> (Model, f64) {
        let centers = match &self.centers {
            Centers::Dense(centers) => centers.clone(),
            Centers::Sparse(centers) => Matrix::Sparse(centers.to_matrix()),
        };
        (Model::new(task, centers), self.objective)
    }
}
