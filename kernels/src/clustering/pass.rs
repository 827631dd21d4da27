//! One pass over the rows: the model that goes out, and what each chunk makes of it.

use serde::{Deserialize, Serialize};

use super::dirichlet::{Differences, Units};
use super::k_means::{KMeansWork, WarmWork};
use super::labeler::Labeler;
use super::lda::directions;
use super::nearest::RowCodes;
use super::protocol::{Chunk, Method, Model, Settings, Setup, SumChunk, Sums, Work};
use super::stages::MethodWork;
use crate::simd::InstructionSet;

#[derive(Debug, Serialize, Deserialize)]
pub struct Pass {
    pub(super) settings: Settings,
    pub(super) work: StageWork,
    /// Those in which the work takes the rows.
    pub(super) units: Option<Units>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum StageWork {
    Gauging(WarmWork<Differences>),
    Seeding(KMeansWork),
    Method(MethodWork),
    Counting(Model),
}

impl Pass {
    /// Sets up for chunks that hold about `rows` in all.
    pub fn ready(
        &self,
        rows: usize,
        instructions: InstructionSet,
    ) -> Box<dyn Fn(Chunk) -> Sums + '_> {
        let work: &dyn Work = match &self.work {
            StageWork::Gauging(work) => work,
            StageWork::Seeding(work) => work,
            StageWork::Method(work) => work.as_work(),
            StageWork::Counting(model) => model,
        };
        let sum = work.ready(Setup { metric: self.settings.metric, rows, instructions });
        if let Some(units) = &self.units {
            return Box::new(move |chunk| {
                let codes = &mut RowCodes::default();
                sum(Chunk { rows: units.apply(chunk.rows.dense()).view(), codes, ..chunk })
            });
        }
        if work.is_k_means() && matches!(self.settings.method, Method::Lda { .. }) {
            return Box::new(move |chunk| {
                sum(Chunk { rows: directions(chunk.rows).view(), ..chunk })
            });
        }
        sum
    }
}

/// A fit's last pass counts the rows that its model gives each cluster.
impl Work for Model {
    fn ready(&self, setup: Setup) -> SumChunk<'_> {
        let labeler = Labeler::with_instructions(self, setup.rows, setup.instructions);
        Box::new(move |chunk| Sums::Totals(labeler.count(chunk)))
    }
}
