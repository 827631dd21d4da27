//! The local outlier factor (Breunig, Kriegel, Ng and Sander, 2000).
//!
//! ```text
//! k-distances  search every location; k-distances follow the support rows
//! densities    finish the lrd of locations with neighbours elsewhere; those follow too
//! factors      finish their LOF, and stream the rows
//! ```
//!
//! Against a reference, the first two rounds run on it, and a second search finds the input's
//! neighbours with their k-distances and densities attached.

mod densities;
mod lists;
mod new_rows;
mod steps;

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::error::Result;
use datafusion::physical_plan::ExecutionPlan;
use pknn_udfs::density::LofJob;

use self::new_rows::ScoreNewRows;
use self::steps::{FindDensities, FindFactors, FindKDistances};
use super::locations::{self, Collapse, Stands};
use crate::cells::{RouteQueries, make_cells};
use crate::input::{Leftovers, Loaded};
use crate::lanes::{Algorithm, AnyStep, Counter, Head, Step, StepDecoder, decoder};
use crate::per_row::PerRow;
use crate::search::{COUNTERS, InitialSearch, Inputs, Kept, Limits, Search, SendSupport};

pub(crate) const STEPS: &[StepDecoder] = &[
    decoder::<FindKDistances>(),
    decoder::<FindDensities>(),
    decoder::<FindFactors>(),
    decoder::<ScoreNewRows>(),
];

#[derive(Debug)]
pub(crate) struct Lof {
    job: LofJob,
    inputs: Inputs,
    output: PerRow,
    schema: SchemaRef,
}

impl Lof {
    /// `columns` are those of the result that the query uses.
    pub async fn plan(session: &dyn Session, job: &LofJob, columns: Vec<usize>) -> Result<Self> {
        let (output, kept) = PerRow::plan(job.space.asking(), &columns);
        let kept = match job.space.queries {
            Some(_) => Kept { queries: kept, ..Kept::default() },
            None => Kept { base: kept, ..Kept::default() },
        };
        let mut inputs = Inputs::plan(session, &job.space, kept, true).await?;
        inputs.least_base_rows = Some(2);
        Ok(Self {
            job: job.clone(),
            inputs,
            output,
            schema: Arc::new(job.schema.project(&columns)?),
        })
    }

    /// Finds the density of every location of the base, unless no row can have a neighbour.
    async fn densities(
        &self,
        head: &Head,
        base: &Loaded,
        queries: Option<&Loaded>,
        k: usize,
    ) -> Result<Option<Search>> {
        if [base].into_iter().chain(queries).any(|side| side.totals.rows == 0) {
            return Ok(None);
        }
        let (includes_ties, has_reference) = (self.job.includes_ties, queries.is_some());
        let demand = self.inputs.demand(base, queries, Some(k), Some(lists::LABEL_BYTES));
        let (directory, workspace) = make_cells(head, base, queries, &demand).await?;
        let search = Search {
            limits: Limits {
                includes_ties,
                passes_zero: true,
                ..Limits::within(Some(k), f64::INFINITY)
            },
            is_self_join: true,
            neighbor_labels: locations::LABELS,
            remembers_support: true,
            directory,
            workspace,
        };
        let stands = if includes_ties { Stands::Count } else { Stands::Ids(k + 1) };
        head.run(Collapse { search: search.clone(), stands, keeps_members: !has_reference })
            .await?;
        search.exchange(head, self.job.space.support, None, true).await?;
        head.run(FindKDistances { search: search.clone(), k, has_reference }).await?;
        head.run(FindDensities { search: search.clone(), has_reference }).await?;
        Ok(Some(search))
    }
}

#[async_trait]
impl Algorithm for Lof {
    fn name(&self) -> &'static str {
        "LofExec"
    }

    fn settings(&self) -> Vec<(&'static str, String)> {
        self.inputs.settings([("k", Some(self.job.k.to_string()))])
    }

    fn steps(&self) -> Vec<&'static str> {
        let mut steps = self.inputs.steps();
        steps.extend([
            Collapse::NAME,
            InitialSearch::NAME,
            SendSupport::NAME,
            FindKDistances::NAME,
            FindDensities::NAME,
        ]);
        match self.job.space.queries {
            Some(_) => steps.extend([RouteQueries::NAME, ScoreNewRows::NAME]),
            None => steps.push(FindFactors::NAME),
        }
        steps
    }

    fn counters(&self) -> &'static [Counter] {
        COUNTERS
    }

    fn inputs(&self) -> Vec<Arc<dyn ExecutionPlan>> {
        self.inputs.plans()
    }

    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    async fn prepare(&self, head: &Head) -> Result<Arc<dyn AnyStep>> {
        let (base, queries) = self.inputs.load(head).await?;
        let k = self.job.k.min(base.totals.rows.saturating_sub(1) as usize).max(1);
        let search = self.densities(head, &base, queries.as_ref(), k).await?;
        let (output, leftovers) = (self.output.clone(), Leftovers::new(&base, queries.as_ref()));
        let (Some(queries), Some(search)) = (&queries, &search) else {
            return Ok(Arc::new(FindFactors { search, output, leftovers }));
        };
        let step = ScoreNewRows::new(search, k, output, leftovers);
        step.search.exchange(head, self.job.space.support, Some(queries), true).await?;
        Ok(Arc::new(step))
    }
}
