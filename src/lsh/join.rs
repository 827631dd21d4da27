//! Plans `lsh_knn` and `lsh_join`, and leads their rounds.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::error::Result;
use datafusion::physical_plan::ExecutionPlan;
use parking_lot::Mutex;
use pknn_kernels::approximate::{Hasher, Router, Sampled, Scheme, Seeking, Tuned, tune};
use pknn_kernels::{InstructionSet, Points, Pruning, Stored};
use pknn_udfs::MAX_PIVOTS;
use pknn_udfs::neighbors::{Hashing, Routing, method_name};

use super::merge::MergeLists;
use super::parcels::Layout;
use super::route::RouteByHash;
use super::sampling::{DrawQueries, SAMPLED_QUERIES, SurveyBase, gather_evidence};
use super::search::{BYTES_PER_PAIR, SearchBuckets};
use crate::input::{Leftovers, Loaded, Role, Totals};
use crate::lanes::{Algorithm, AnyStep, Counter, Head, Step, Workspace};
use crate::neighbors::NeighborJoin;

/// The fullest shard is about this many times the mean.
const IMBALANCE: f64 = 1.2;
/// For each bucket that a row is listed for while it is routed.
const BYTES_PER_ROUTE: usize = 16;
/// About how many shards answer a query with a full list.
const LISTS_PER_QUERY: usize = 4;
const BATCH_ROWS: [usize; 2] = [16, 1 << 16];

/// What the latest execution chose.
#[derive(Clone, Debug)]
enum Choice {
    Exact,
    Hashed(Scheme),
}

#[derive(Debug)]
pub(crate) struct HashedJoin {
    exact: NeighborJoin,
    hashing: Hashing,
    choice: Mutex<Option<Choice>>,
}

impl HashedJoin {
    pub fn new(exact: NeighborJoin, hashing: Hashing) -> Self {
        Self { exact, hashing, choice: Mutex::default() }
    }

    fn function(&self) -> &str {
        &self.exact.job.space.base.layout.function
    }

    /// Whether no sample could speak for hashing.
    fn is_surely_exact(&self, base: &Loaded, asking: &Loaded) -> bool {
        let (goal, features) = (self.hashing.goal, &self.exact.job.space.base.layout.features);
        let is_cheap = features.is_sparse()
            || Pruning::known(base.dims.unwrap_or(1)).is_some()
            || asking.totals.rows <= SAMPLED_QUERIES as u64;
        goal.method.is_none() && (is_cheap || goal.recall == 1.0)
    }

    /// Also returns a sample of the base. Gives none where the exact join is to run.
    async fn tune(
        &self,
        head: &Head,
        base: &Loaded,
        queries: Option<&Loaded>,
        seeking: Seeking,
    ) -> Result<Option<(Scheme, Vec<Sampled>)>> {
        let goal = self.hashing.goal;
        if self.is_surely_exact(base, queries.unwrap_or(base)) {
            return Ok(None);
        }
        let (evidence, sample) = gather_evidence(head, (base, queries), seeking, goal.seed).await?;
        let Some(Tuned { scheme, recall }) = head.compute(move || tune(&goal, &evidence)).await?
        else {
            return Ok(None);
        };
        head.count(SurveyBase::NAME, Counter::SampleFound, recall.found.round() as u64);
        head.count(SurveyBase::NAME, Counter::SamplePairs, recall.sought.round() as u64);
        let (function, reached) = (self.function(), recall.ratio());
        if reached < goal.recall {
            log::warn!(target: "pknn", "{function}: the recall on a sample is {reached:.3}, below {}. Allow more tables, probes or width.", goal.recall);
        } else {
            log::info!(target: "pknn", "{function}: the recall on a sample is {reached:.3}");
        }
        Ok(Some((scheme, sample)))
    }

    async fn lay_out(
        &self,
        head: &Head,
        base: &Loaded,
        queries: Option<&Loaded>,
        seeking: Seeking,
        (scheme, sample): (Scheme, Vec<Sampled>),
    ) -> Result<Layout> {
        let (&Scheme { tables, hashes, probes, .. }, lanes) = (&scheme, head.lanes());
        let is_layered = self.hashing.routing != Routing::Bucket;
        let demand = self.exact.inputs.demand(base, queries, seeking.k, None);
        let for_scheme = 2 * Hasher::bytes(&scheme)
            + if is_layered { 0 } else { BATCH_ROWS[0] * tables * probes * BYTES_PER_ROUTE };
        let purpose = format!(
            "{} and tables => {tables}, hashes => {hashes}, probes => {probes},",
            demand.purpose
        );
        // With several tables, each further shard takes copies of the rows, and threads share one
        // shard's work as well as they share many.
        let fewest = if head.sites() == 1 && !self.hashing.names_routing { 1 } else { lanes };
        let wanted = Workspace::for_cell(shard_bytes(base, &scheme, fewest)).max(Workspace::ROOMY);
        let workspace =
            head.claim(wanted, demand.least_workspace.max(Workspace(for_scheme)), &purpose).await?;

        let mut counts = [fewest].into_iter().chain((lanes..).step_by(lanes));
        let fits = |&shards: &usize| {
            shards >= MAX_PIVOTS
                || shard_bytes(base, &scheme, shards) <= Layout::shard_bytes(workspace)
        };
        let shards = counts.find(fits).unwrap_or(lanes);
        let routes =
            tables + if is_layered { shards.min(tables * probes) } else { tables * probes };
        let pair_bytes = BYTES_PER_PAIR + (base.totals.label_bytes / base.totals.rows) as usize;
        let row_bytes =
            (routes * BYTES_PER_ROUTE).max(LISTS_PER_QUERY * seeking.k.unwrap_or(1) * pair_bytes);
        let batch_rows = (workspace.chunk_bytes() / row_bytes).clamp(BATCH_ROWS[0], BATCH_ROWS[1]);
        let routing = self.hashing.routing;
        head.compute(move || {
            let router = router(routing, shards as u32, &scheme, sample);
            Layout { seeking, scheme, router, lanes, batch_rows, workspace }
        })
        .await
    }

    async fn exchange(
        &self,
        head: &Head,
        layout: Arc<Layout>,
        base: &Loaded,
        queries: Option<&Loaded>,
    ) -> Result<()> {
        let route = |role, input: &Loaded| RouteByHash {
            layout: layout.clone(),
            role,
            numbering: input.numbering.clone(),
            neighbor_labels: self.exact.output.neighbor_labels(),
        };
        let sent = head.run(route(Role::Base, base)).await?;
        let fullest = (0..head.lanes()).map(|lane| sent.iter().map(|sent| sent[lane]).sum()).max();
        head.count(RouteByHash::NAME, Counter::FullestLaneRows, fullest.unwrap_or(0));
        if let Some(queries) = queries {
            head.run(route(Role::Queries, queries)).await?;
        }
        head.run(SearchBuckets { layout, includes_ties: self.exact.job.includes_ties }).await?;
        Ok(())
    }
}

/// About what the fullest of so many shards takes.
fn shard_bytes(base: &Loaded, scheme: &Scheme, shards: usize) -> usize {
    let (Totals { rows, bytes, .. }, share) = (base.totals, 1.0 / shards as f64);
    let with_a_copy = 1.0 - (1.0 - share).powi(scheme.tables as i32);
    let (copies, keys) = (
        (bytes + 12 * rows) as f64 * with_a_copy,
        (8 * rows) as f64 * scheme.tables as f64 * share,
    );
    ((copies + keys) * IMBALANCE) as usize
}

fn router(routing: Routing, shards: u32, scheme: &Scheme, sample: Vec<Sampled>) -> Router {
    match routing {
        Routing::Bucket => Router::scattering(shards),
        Routing::Layered { width: Some(width) } => Router::by_width(shards, width),
        Routing::Layered { width: None } => {
            let values: Vec<_> = sample.into_iter().flat_map(|row| row.point).collect();
            let sample = Stored::Wide(Points::new(&values, scheme.center.len()));
            Router::by_quantiles(shards, &Hasher::new(scheme, InstructionSet::best()), sample)
        }
    }
}

#[async_trait]
impl Algorithm for HashedJoin {
    fn name(&self) -> &'static str {
        if self.exact.job.space.queries.is_some() { "LshJoinExec" } else { "LshKnnExec" }
    }

    /// After an execution, they include what it chose.
    fn settings(&self) -> Vec<(&'static str, String)> {
        let (Hashing { goal, routing, .. }, mut settings) = (self.hashing, self.exact.settings());
        settings.retain(|&(name, _)| name != "pivots");
        settings.extend([("recall", goal.recall.to_string()), ("routing", routing.name().into())]);
        match self.choice.lock().clone() {
            None => settings.push(("method", method_name(goal.method).into())),
            Some(Choice::Exact) => settings.push(("method", "exact".into())),
            Some(Choice::Hashed(scheme)) => settings.extend([
                ("method", method_name(Some(scheme.method)).into()),
                ("tables", scheme.tables.to_string()),
                ("hashes", scheme.hashes.to_string()),
                ("probes", scheme.probes.to_string()),
                ("width", format!("{:?}", scheme.width as f32)),
            ]),
        }
        settings
    }

    fn steps(&self) -> Vec<&'static str> {
        let mut steps = self.exact.steps();
        let exact = steps.split_off(self.exact.inputs.loading_steps().len());
        steps.extend([
            DrawQueries::NAME,
            SurveyBase::NAME,
            RouteByHash::NAME,
            SearchBuckets::NAME,
            MergeLists::NAME,
        ]);
        steps.extend(exact.into_iter().filter(|_| self.hashing.goal.method.is_none()));
        steps
    }

    fn counters(&self) -> &'static [Counter] {
        &[Counter::Rows, Counter::UnusableRows, Counter::Messages, Counter::Candidates]
    }

    fn inputs(&self) -> Vec<Arc<dyn ExecutionPlan>> {
        self.exact.inputs()
    }

    fn schema(&self) -> SchemaRef {
        self.exact.schema()
    }

    async fn prepare(&self, head: &Head) -> Result<Arc<dyn AnyStep>> {
        let (base, queries) = self.exact.inputs.load(head).await?;
        let (job, queries, mut workspace) = (&self.exact.job, queries.as_ref(), Workspace::LEAST);
        if let Some(limits) = self.exact.limits(&base, queries) {
            let seeking = Seeking {
                metric: job.space.metric,
                k: limits.k,
                max_distance: limits.max_distance,
                is_self_join: queries.is_none(),
            };
            let Some(tuned) = self.tune(head, &base, queries, seeking).await? else {
                log::info!(target: "pknn", "{}: the exact join is the better choice here", self.function());
                *self.choice.lock() = Some(Choice::Exact);
                return self.exact.join(head, &base, queries).await;
            };
            *self.choice.lock() = Some(Choice::Hashed(tuned.0.clone()));
            let layout = self.lay_out(head, &base, queries, seeking, tuned).await?;
            workspace = layout.workspace;
            self.exchange(head, Arc::new(layout), &base, queries).await?;
        }
        Ok(Arc::new(MergeLists {
            k: job.k,
            includes_ties: job.includes_ties,
            output: self.exact.output.clone(),
            leftovers: Leftovers::new(&base, queries),
            workspace,
        }))
    }
}
