//! One pass over the rows: the model that goes out, and what each chunk makes of it.

use serde::{Deserialize, Serialize};

use super::dirichlet::Expectation;
use super::fuzzy::Memberships;
use super::lloyd;
use super::nearest::Nearest;
use super::seeding::{Candidates, Draw};
use super::{Labeler, Model, Sums};
use crate::{InstructionSet, Metric, Points};

/// Rows that are always summed together, in the order of their keys.
pub struct Chunk<'a> {
    /// Embedded.
    pub points: Points<'a>,
    /// A hash of each row, from which its random draws come.
    pub keys: &'a [u64],
    /// What the fit's previous pass left here, or nothing. They change only the speed.
    pub hints: &'a mut Vec<u32>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Pass {
    pub(super) dims: usize,
    pub(super) metric: Metric,
    pub(super) work: Work,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Work {
    Draw(Candidates, Draw),
    Weigh(Candidates),
    Assign(Vec<f64>),
    Share { centers: Vec<f64>, fuzziness: f64 },
    Expect(Expectation),
    Count(Model),
}

impl Pass {
    /// Sets up for chunks that hold about `rows` in all.
    pub fn ready(
        &self,
        rows: usize,
        instructions: InstructionSet,
    ) -> Box<dyn Fn(Chunk) -> Sums + '_> {
        let (dims, metric) = (self.dims, self.metric);
        match &self.work {
            Work::Draw(candidates, draw) => {
                let search = candidates.search(dims, metric, rows, instructions);
                Box::new(move |mut chunk| draw.pick(&search.squares(&mut chunk), &chunk))
            }
            Work::Weigh(candidates) => {
                let search = candidates.search(dims, metric, rows, instructions);
                Box::new(move |chunk| Sums::Totals(search.weigh(chunk)))
            }
            Work::Assign(centers) => {
                let nearest = Nearest::new(Points::new(centers, dims), metric, rows, instructions);
                Box::new(move |chunk| Sums::Totals(lloyd::assign(&nearest, chunk, instructions)))
            }
            Work::Share { centers, fuzziness } => {
                let memberships = Memberships::new(Points::new(centers, dims), *fuzziness);
                Box::new(move |chunk| Sums::Totals(memberships.sum(chunk.points, instructions)))
            }
            Work::Expect(expectation) => {
                Box::new(move |chunk| Sums::Totals(expectation.sum(chunk.points, instructions)))
            }
            Work::Count(model) => {
                let labeler = Labeler::with_instructions(model, rows, instructions);
                Box::new(move |chunk| Sums::Totals(labeler.count(chunk)))
            }
        }
    }
}
