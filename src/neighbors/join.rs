//! Plans `pknn` and `pknn_join`, and leads their rounds.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::error::Result;
use datafusion::physical_plan::ExecutionPlan;
use pknn_udfs::neighbors::NeighborsJob;

use super::output::Output;
use super::supplemental::SupplementalSearch;
use crate::cells::{RouteQueries, make_cells};
use crate::input::{Leftovers, Loaded};
use crate::lanes::{Algorithm, AnyStep, Counter, Head, Step};
use crate::search::{COUNTERS, InitialSearch, Inputs, Limits, Search, SendSupport};

#[derive(Debug)]
pub(crate) struct NeighborJoin {
    job: NeighborsJob,
    inputs: Inputs,
    output: Output,
    schema: SchemaRef,
}

impl NeighborJoin {
    /// `columns` are those of the result that the query uses.
    pub async fn plan(
        session: &dyn Session,
        job: &NeighborsJob,
        columns: Vec<usize>,
    ) -> Result<Self> {
        let (output, kept) = Output::plan(job, &columns);
        let inputs = Inputs::plan(session, &job.space, kept, job.keeps_unmatched).await?;
        Ok(Self {
            job: job.clone(),
            inputs,
            output,
            schema: Arc::new(job.schema.project(&columns)?),
        })
    }

    /// Runs the rounds up to the last, unless no query can have a neighbour.
    async fn search(
        &self,
        head: &Head,
        base: &Loaded,
        queries: Option<&Loaded>,
    ) -> Result<Option<Search>> {
        let (job, is_self_join) = (&self.job, queries.is_none());
        let candidates = base.totals.rows.saturating_sub(is_self_join.into()) as usize;
        if candidates == 0 || queries.is_some_and(|queries| queries.totals.rows == 0) {
            return Ok(None);
        }
        let k = job.k.map(|k| k.min(candidates));
        let limits = Limits {
            includes_ties: job.includes_ties,
            ..Limits::within(k, job.max_distance.unwrap_or(f64::INFINITY))
        };
        let demand = self.inputs.demand(base, queries, k, None);
        let (directory, workspace) = make_cells(head, base, queries, &demand).await?;
        let search = Search {
            limits,
            is_self_join,
            neighbor_labels: self.output.neighbor_labels(),
            remembers_support: false,
            directory,
            workspace,
        };
        search.exchange(head, job.space.support, queries, job.keeps_unmatched).await?;
        Ok(Some(search))
    }
}

#[async_trait]
impl Algorithm for NeighborJoin {
    fn name(&self) -> &'static str {
        if self.job.space.queries.is_some() { "PknnJoinExec" } else { "PknnExec" }
    }

    fn settings(&self) -> Vec<(&'static str, String)> {
        let NeighborsJob { k, max_distance, .. } = self.job;
        self.inputs.settings([
            ("k", k.map(|k| k.to_string())),
            ("max_distance", max_distance.map(|most| most.to_string())),
        ])
    }

    fn steps(&self) -> Vec<&'static str> {
        let mut steps = self.inputs.steps();
        steps.extend(self.job.space.queries.is_some().then_some(RouteQueries::NAME));
        steps.extend([InitialSearch::NAME, SendSupport::NAME, SupplementalSearch::NAME]);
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
        let search = self.search(head, &base, queries.as_ref()).await?;
        let leftovers = Leftovers::new(&base, queries.as_ref());
        Ok(Arc::new(SupplementalSearch { search, output: self.output.clone(), leftovers }))
    }
}
