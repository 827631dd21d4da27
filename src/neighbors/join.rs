//! Plans `pknn` and `pknn_join`, and leads their rounds.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::error::Result;
use datafusion::physical_plan::ExecutionPlan;
use pknn_kernels::Metric;
use pknn_udfs::neighbors::NeighborsJob;
use pknn_udfs::{Side, metric_name};

use super::initial::InitialSearch;
use super::output::Output;
use super::search::{Limits, Search};
use super::slices::least_workspace;
use super::supplemental::SupplementalSearch;
use super::support::SendSupport;
use crate::cells::{Demand, Route, RouteQueries, Sample, Split, make_cells};
use crate::input::{Loaded, Reading, Role, Scan, Source, Standardize, load};
use crate::lanes::{Algorithm, AnyStep, Counter, Head, Step};

#[derive(Debug)]
pub(crate) struct NeighborJoin {
    job: NeighborsJob,
    base: Source,
    queries: Option<Source>,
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
        let base = source(session, job, &job.base, Role::Base, &kept.base).await?;
        let queries = match &job.queries {
            Some(side) => Some(source(session, job, side, Role::Queries, &kept.queries).await?),
            None => None,
        };
        Ok(Self {
            job: job.clone(),
            base,
            queries,
            output,
            schema: Arc::new(job.schema.project(&columns)?),
        })
    }

    fn demand(&self, base: &Loaded, queries: &Loaded, limits: Limits) -> Demand {
        let (job, k, dims) = (&self.job, limits.k.unwrap_or(1), base.dims.unwrap_or(1));
        let label_bytes =
            [base, queries].map(|side| (side.totals.label_bytes / side.totals.rows) as usize);
        Demand {
            metric: job.metric,
            axes: job.metric.axes(dims),
            is_grouped: !job.base.layout.groups.is_empty(),
            k,
            pivots: job.pivots,
            strategy: job.strategy,
            seed: job.seed,
            least_workspace: least_workspace(k, label_bytes.iter().sum(), dims),
            purpose: format!(
                "k = {k}, with {dims} features and {} bytes of id and kept columns,",
                label_bytes[0]
            ),
        }
    }

    /// Runs the rounds up to the last, unless no query can have a neighbour.
    async fn exchange(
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
        let limits = Limits {
            k: job.k.map(|k| k.min(candidates)),
            includes_ties: job.includes_ties,
            max_distance: job.max_distance.unwrap_or(f64::INFINITY),
        };
        let demand = self.demand(base, queries.unwrap_or(base), limits);
        let (directory, workspace) = make_cells(head, base, queries, &demand).await?;
        let mut is_fenced = true;
        if let Some(queries) = queries {
            let step = RouteQueries {
                directory: directory.clone(),
                k: demand.k as u64,
                numbering: queries.numbering.clone(),
                keeps_unmatched: job.keeps_unmatched,
                workspace,
            };
            is_fenced = step.is_fenced();
            head.run(step).await?;
        }

        let mut areas = vec![None; directory.cell_count()];
        let search = Search {
            limits,
            is_self_join,
            neighbor_labels: self.output.neighbor_labels(),
            directory,
            workspace,
        };
        let reports =
            head.run(InitialSearch { search: search.clone(), support: job.support }).await?;
        reports.into_iter().flatten().for_each(|(cell, area)| areas[cell.0 as usize] = Some(area));
        head.run(SendSupport { search: search.clone(), areas, is_fenced }).await?;
        Ok(Some(search))
    }
}

async fn source(
    session: &dyn Session,
    job: &NeighborsJob,
    side: &Side,
    role: Role,
    kept: &[usize],
) -> Result<Source> {
    let (input, layout) = side.select(kept)?;
    let is_embedded_once = job.standardizes || job.metric == Metric::Haversine;
    let reading = Reading {
        role,
        layout,
        feature_names: side.feature_names().into_iter().map(String::from).collect(),
        metric: job.metric,
        standardizes: job.standardizes,
        is_narrow: !is_embedded_once && side.layout.features.fit_float32(side.fields()),
        keeps_unmatched: job.keeps_unmatched && (role == Role::Queries || job.queries.is_none()),
        seed: job.seed,
    };
    Source::plan(session, &input, reading).await
}

#[async_trait]
impl Algorithm for NeighborJoin {
    fn name(&self) -> &'static str {
        if self.queries.is_some() { "PknnJoinExec" } else { "PknnExec" }
    }

    fn settings(&self) -> Vec<(&'static str, String)> {
        let (job, queries) = (&self.job, self.job.queries.as_ref().unwrap_or(&self.job.base));
        let features = |side: &Side| format!("[{}]", side.feature_names().join(", "));
        let id = |side: &Side| {
            side.layout.id.map_or("row number", |at| side.fields()[at].name()).to_owned()
        };
        let groups: Vec<_> =
            queries.layout.groups.iter().map(|&at| queries.fields()[at].name().as_str()).collect();
        let base = job.queries.as_ref().map(|_| &job.base);
        let settings = [
            ("k", job.k.map(|k| k.to_string())),
            ("max_distance", job.max_distance.map(|distance| distance.to_string())),
            ("features", Some(features(queries))),
            ("id", Some(id(queries))),
            ("base_features", base.map(features)),
            ("base_id", base.map(id)),
            ("partition_by", (!groups.is_empty()).then(|| format!("[{}]", groups.join(", ")))),
            ("metric", Some(metric_name(job.metric).into())),
            ("pivots", Some(job.pivots.map_or("auto".into(), |pivots| pivots.to_string()))),
        ];
        settings.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }

    fn steps(&self) -> Vec<&'static str> {
        let mut steps = vec![Scan::NAME];
        steps.extend(self.job.standardizes.then_some(Standardize::NAME));
        steps.extend([Sample::NAME, Route::NAME, Split::NAME]);
        steps.extend(self.queries.is_some().then_some(RouteQueries::NAME));
        steps.extend([InitialSearch::NAME, SendSupport::NAME, SupplementalSearch::NAME]);
        steps
    }

    fn counters(&self) -> &'static [Counter] {
        use Counter::*;
        &[Rows, UnusableRows, Cells, EarlyRows, BoundsSent, SupportRows, DistancesComputed]
    }

    fn inputs(&self) -> Vec<Arc<dyn ExecutionPlan>> {
        self.queries.iter().chain([&self.base]).map(|source| source.plan.clone()).collect()
    }

    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    async fn prepare(&self, head: &Head) -> Result<Arc<dyn AnyStep>> {
        let (base, queries) = load(head, &self.base, self.queries.as_ref()).await?;
        let search = self.exchange(head, &base, queries.as_ref()).await?;
        let role = if queries.is_some() { Role::Queries } else { Role::Base };
        let numbering = queries.unwrap_or(base).numbering;
        Ok(Arc::new(SupplementalSearch { search, output: self.output.clone(), role, numbering }))
    }
}
