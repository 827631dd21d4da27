//! One pass over the rows: the model that goes out, and what each chunk makes of it.

use serde::{Deserialize, Serialize};

use super::dirichlet::{BallExpectation, Expectation, Units, differences};
use super::fuzzy::{Centers, Memberships};
use super::lda::{self, Inference};
use super::lloyd;
use super::nearest::Finder;
use super::seeding::{Candidates, Draw};
use super::{Labeler, Method, Model, Settings, Sums};
use crate::{InstructionSet, Matrix, Vectors};

/// Rows that are always summed together, in the order of their keys.
pub struct Chunk<'a> {
    /// Embedded.
    pub rows: Vectors<'a>,
    /// A hash of each row, from which its random draws come.
    pub keys: &'a [u64],
    /// What the fit's previous pass left here, or nothing. They change only the speed.
    pub hints: &'a mut Vec<u32>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Pass {
    pub(super) settings: Settings,
    pub(super) work: Work,
    /// Those in which the work takes the rows.
    pub(super) units: Option<Units>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Work {
    Draw(Candidates, Draw),
    Weigh(Candidates),
    Assign(Matrix),
    Share { centers: Centers, fuzziness: f64 },
    Expect(Expectation),
    ExpectBalls(BallExpectation),
    Infer(Inference),
    Count(Model),
    Differ(Vec<f64>),
}

impl Pass {
    /// Sets up for chunks that hold about `rows` in all.
    pub fn ready(
        &self,
        rows: usize,
        instructions: InstructionSet,
    ) -> Box<dyn Fn(Chunk) -> Sums + '_> {
        let sum = self.ready_work(rows, instructions);
        if let Some(units) = &self.units {
            return Box::new(move |chunk| {
                sum(Chunk { rows: units.apply(chunk.rows.dense()).view(), ..chunk })
            });
        }
        let is_start = matches!(self.work, Work::Draw(..) | Work::Weigh(_) | Work::Assign(_));
        if is_start && matches!(self.settings.method, Method::Lda { .. }) {
            return Box::new(move |chunk| {
                sum(Chunk { rows: lda::directions(chunk.rows).view(), ..chunk })
            });
        }
        sum
    }

    fn ready_work(
        &self,
        rows: usize,
        instructions: InstructionSet,
    ) -> Box<dyn Fn(Chunk) -> Sums + '_> {
        let metric = self.settings.metric;
        match &self.work {
            Work::Draw(candidates, draw) => {
                let search = candidates.search(metric, rows, instructions);
                Box::new(move |mut chunk| draw.pick(&search.squares(&mut chunk), &chunk))
            }
            Work::Weigh(candidates) => {
                let search = candidates.search(metric, rows, instructions);
                Box::new(move |chunk| Sums::Totals(search.weigh(chunk)))
            }
            Work::Assign(centers) => {
                let (finder, k) =
                    (Finder::new(centers.view(), metric, rows, instructions), centers.len());
                Box::new(move |chunk| {
                    let squares = finder.assign(chunk.rows, chunk.hints);
                    lloyd::add_up(chunk.rows, chunk.hints, &squares, None, k, instructions)
                })
            }
            Work::Share { centers, fuzziness } => {
                let memberships =
                    Memberships::new(centers.clone(), metric, *fuzziness, instructions);
                Box::new(move |chunk| memberships.sum(chunk.rows))
            }
            Work::Expect(expectation) => Box::new(move |chunk| {
                Sums::Totals(expectation.sum(chunk.rows.dense(), instructions))
            }),
            Work::ExpectBalls(expectation) => {
                let balls = expectation.balls(instructions);
                Box::new(move |chunk| expectation.sum(&balls, chunk.rows.sparse()))
            }
            Work::Infer(inference) => {
                Box::new(move |chunk| inference.sum(chunk.rows.sparse(), instructions))
            }
            Work::Differ(origin) => {
                Box::new(move |chunk| Sums::Totals(differences(chunk.rows.dense(), origin)))
            }
            Work::Count(model) => {
                let labeler = Labeler::with_instructions(model, rows, instructions);
                Box::new(move |chunk| Sums::Totals(labeler.count(chunk)))
            }
        }
    }
}
