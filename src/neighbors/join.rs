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
    pub job: NeighborsJob,
    pub inputs: Inputs,
    pub output: Output,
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

    /// Gives none if no query can have a neighbour.
    pub fn limits(&self, base: &Loaded, queries: Option<&Loaded>) -> Option<Limits> {
        let NeighborsJob { k, max_distance, includes_ties, .. } = self.job;
        let candidates = base.totals.rows.saturating_sub(queries.is_none().into()) as usize;
        let within =
            Limits::within(k.map(|k| k.min(candidates)), max_distance.unwrap_or(f64::INFINITY));
        (candidates > 0 && queries.unwrap_or(base).totals.rows > 0)
            .then_some(Limits { includes_ties, ..within })
    }

    /// Runs the rounds between loading and the last, and returns that one.
    pub async fn join(
        &self,
        head: &Head,
        base: &Loaded,
        queries: Option<&Loaded>,
    ) -> Result<Arc<dyn AnyStep>> {
        let search = self.search(head, base, queries).await?;
        let leftovers = Leftovers::new(base, queries);
        Ok(Arc::new(SupplementalSearch { search, output: self.output.clone(), leftovers }))
    }

    async fn search(
        &self,
        head: &Head,
        base: &Loaded,
        queries: Option<&Loaded>,
    ) -> Result<Option<Search>> {
        let (job, is_self_join) = (&self.job, queries.is_none());
        let Some(limits) = self.limits(base, queries) else { return Ok(None) };
        let demand = self.inputs.demand(base, queries, limits.k, None);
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
        self.join(head, &base, queries.as_ref()).await
    }
}
