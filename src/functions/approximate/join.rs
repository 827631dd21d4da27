//! Plans `lsh_knn` and `lsh_join`, and leads their rounds.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::internal_datafusion_err;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use parking_lot::Mutex;
use pknn_kernels::approximate::hashing::{Evidence, Hasher, Router, Scheme, Tuned, tune};
use pknn_kernels::approximate::{Sampled, Seeking};
use pknn_kernels::{InstructionSet, Metric, Points, Pruning, Stored};
use pknn_udfs::neighbors::{Hashing, NeighborsCall, Routing, method_name};
use pknn_udfs::{Arguments, MAX_PIVOTS};

use super::merge::MergeLists;
use super::parcels::Layout;
use super::route::{MESSAGES, RouteByHash};

use super::search::{BYTES_PER_PAIR, CANDIDATES, SearchBuckets};
use crate::functions::function::{CheckedCall, Planned, Selection};
use crate::functions::neighbors::{Join, PAIR_ORDER};
use crate::functions::row_order::RowOrder;
use crate::rows::{Loaded, ROWS, Role, Totals, UNUSABLE_ROWS, Unmatched};
use crate::runtime::{Algorithm, AnyStep, Coordinator, Counter, Outline, Step, Workspace};
use crate::search::CellSearch;
use crate::search::approximate::{DrawQueries, Sampling, SurveyBase, Surveyed, report_recall};

/// Its name is a released one.
const FULLEST_PARTITION_ROWS: Counter = Counter("fullest_lane_rows");
/// Each costs a pass of products over the base.
const SAMPLED_QUERIES: usize = 256;
const SAMPLED_NEIGHBORS: usize = 8;
/// The fullest shard is about this many times the mean.
const IMBALANCE: f64 = 1.2;
/// For each bucket that a row is listed for while it is routed.
const BYTES_PER_ROUTE: usize = 16;
/// About how many shards answer a query with a full list.
const LISTS_PER_QUERY: usize = 4;
const BATCH_ROWS: [usize; 2] = [16, 1 << 16];

pub(crate) fn check(_: &SessionState, arguments: &Arguments) -> Result<Arc<dyn CheckedCall>> {
    Ok(Arc::new(HashedCall(NeighborsCall::new(arguments)?)))
}

/// It takes no filters, since its tuning depends on all the rows and on k.
#[derive(Debug)]
struct HashedCall(NeighborsCall);

#[async_trait]
impl CheckedCall for HashedCall {
    fn schema(&self) -> SchemaRef {
        self.0.schema.clone()
    }

    fn row_order(&self, _: &Arguments) -> Result<Option<RowOrder>> {
        Ok(Some(RowOrder::Columns(PAIR_ORDER.into())))
    }

    async fn plan(&self, session: &dyn Session, selection: Selection) -> Result<Planned> {
        let hashing = self.0.hashing.ok_or_else(|| internal_datafusion_err!("no hashing"))?;
        let exact = Join::plan(session, &self.0, selection).await?;
        Planned::rounds(HashedJoin { exact, hashing, choice: Mutex::default() })
    }
}

/// What the latest execution chose.
#[derive(Clone, Debug)]
enum Choice {
    Exact,
    Overlap,

    Hashed(Scheme),
}

#[derive(Debug)]
struct HashedJoin {
    exact: CellSearch<Join>,
    hashing: Hashing,
    choice: Mutex<Option<Choice>>,
}

impl HashedJoin {
    fn function(&self) -> &str {
        &self.exact.inputs.space.base.layout.function
    }

    /// Whether no sample could speak for hashing.
    fn is_surely_exact(&self, base: &Loaded, asking: &Loaded) -> bool {
        let (goal, features) = (self.hashing.goal, &self.exact.inputs.space.base.layout.features);
        let is_cheap = features.is_sparse()
            || self.exact.inputs.condition.is_some()
            || !matches!(self.exact.inputs.space.metric, Metric::Euclidean | Metric::Cosine)
            || Pruning::known(base.dims.unwrap_or(1)).is_some()
            || asking.totals.rows <= SAMPLED_QUERIES as u64;
        goal.method.is_none() && (is_cheap || goal.recall == 1.0)
    }

    /// Also returns a sample of the base. Gives none where another method is to run.
    async fn tune(
        &self,
        coordinator: &Coordinator,
        base: &Loaded,
        queries: Option<&Loaded>,
        seeking: Seeking,
    ) -> Result<Option<(Scheme, Vec<Sampled>)>> {
        let goal = self.hashing.goal;
        if self.is_surely_exact(base, queries.unwrap_or(base)) {
            return Ok(None);
        }
        let sampling = Sampling {
            seeking,
            seed: goal.seed,
            queries: SAMPLED_QUERIES,
            skips_small_groups: false,
        };
        let Surveyed { trials, queries, sample, .. } =
            sampling.survey(coordinator, (base, queries)).await?;
        let rows = base.totals.rows;
        let tuned = coordinator.compute(move || {
            Some((tune(&goal, &Evidence::new(trials, &queries, &sample, rows))?, sample))
        });
        let Some((Tuned { scheme, recall }, sample)) = tuned.await? else { return Ok(None) };
        report_recall(coordinator, self.function(), recall, goal.recall);
        Ok(Some((scheme, sample)))
    }

    async fn lay_out(
        &self,
        coordinator: &Coordinator,
        base: &Loaded,
        queries: Option<&Loaded>,
        seeking: Seeking,
        (scheme, sample): (Scheme, Vec<Sampled>),
    ) -> Result<Layout> {
        let (&Scheme { tables, hashes, probes, .. }, partitions) =
            (&scheme, coordinator.partitions());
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
        let fewest = if coordinator.executors() == 1 && !self.hashing.names_routing {
            1
        } else {
            partitions
        };
        let wanted = Workspace::for_cell(shard_bytes(base, &scheme, fewest)).max(Workspace::ROOMY);
        let workspace = coordinator
            .claim(wanted, demand.least_workspace.max(Workspace(for_scheme)), &purpose)
            .await?;

        let mut counts = [fewest].into_iter().chain((partitions..).step_by(partitions));
        let fits = |&shards: &usize| {
            shards >= MAX_PIVOTS
                || shard_bytes(base, &scheme, shards) <= Layout::shard_bytes(workspace)
        };
        let shards = counts.find(fits).unwrap_or(partitions);
        let routes =
            tables + if is_layered { shards.min(tables * probes) } else { tables * probes };
        let pair_bytes = BYTES_PER_PAIR + (base.totals.payload_bytes / base.totals.rows) as usize;
        let row_bytes =
            (routes * BYTES_PER_ROUTE).max(LISTS_PER_QUERY * seeking.k.unwrap_or(1) * pair_bytes);
        let batch_rows = (workspace.chunk_bytes() / row_bytes).clamp(BATCH_ROWS[0], BATCH_ROWS[1]);
        let routing = self.hashing.routing;
        coordinator
            .compute(move || {
                let router = router(routing, shards as u32, &scheme, sample);
                Layout { seeking, scheme, router, partitions, batch_rows, workspace }
            })
            .await
    }

    async fn exchange(
        &self,
        coordinator: &Coordinator,
        layout: Arc<Layout>,
        base: &Loaded,
        queries: Option<&Loaded>,
    ) -> Result<()> {
        let route = |role, input: &Loaded| RouteByHash {
            layout: layout.clone(),
            role,
            numbering: input.numbering.clone(),
            neighbor_columns: self.exact.function.output.neighbor_columns,
        };
        let sent = coordinator.run(route(Role::Base, base)).await?;
        let fullest = (0..coordinator.partitions())
            .map(|partition| sent.iter().map(|sent| sent[partition]).sum())
            .max();
        coordinator.count(RouteByHash::NAME, FULLEST_PARTITION_ROWS, fullest.unwrap_or(0));
        if let Some(queries) = queries {
            coordinator.run(route(Role::Queries, queries)).await?;
        }
        coordinator
            .run(SearchBuckets { layout, includes_ties: self.exact.function.includes_ties })
            .await?;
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
    fn outline(&self) -> Outline {
        let (Hashing { goal, routing, .. }, mut exact) = (self.hashing, self.exact.outline());
        let mut settings = exact.settings;
        settings.retain(|&(name, _)| !["pivots", "recall"].contains(&name));
        settings.extend([("recall", goal.recall.to_string()), ("routing", routing.name().into())]);
        // After an execution, they include what it chose.
        match self.choice.lock().clone() {
            None => settings.push(("method", method_name(goal.method).into())),
            Some(Choice::Exact) => settings.push(("method", "exact".into())),
            Some(Choice::Overlap) => settings.push(("method", "overlap".into())),
            Some(Choice::Hashed(scheme)) => settings.extend([
                ("method", method_name(Some(scheme.method)).into()),
                ("tables", scheme.tables.to_string()),
                ("hashes", scheme.hashes.to_string()),
                ("probes", scheme.probes.to_string()),
                ("width", format!("{:?}", scheme.width as f32)),
            ]),
        }
        let exact_steps = exact.steps.split_off(self.exact.inputs.loading_steps().len());
        let own = [
            DrawQueries::NAME,
            SurveyBase::NAME,
            RouteByHash::NAME,
            SearchBuckets::NAME,
            MergeLists::NAME,
        ];
        let others =
            exact_steps.into_iter().filter(|step| goal.method.is_none() && !own.contains(step));
        exact.steps.extend(own.into_iter().chain(others));
        let name =
            if self.exact.inputs.space.queries.is_some() { "LshJoinExec" } else { "LshKnnExec" };
        Outline { name, settings, counters: &[ROWS, UNUSABLE_ROWS, MESSAGES, CANDIDATES], ..exact }
    }

    async fn prepare(&self, coordinator: &Coordinator) -> Result<Arc<dyn AnyStep>> {
        let (base, queries) = self.exact.inputs.load(coordinator).await?;
        let (join, queries, mut workspace) =
            (&self.exact.function, queries.as_ref(), Workspace::LEAST);
        if let Some(limits) = self.exact.limits(&base, queries) {
            let seeking = Seeking {
                metric: self.exact.inputs.space.metric,
                k: limits.k,
                max_distance: limits.max_distance,
                is_self_join: queries.is_none(),
                most_kept: SAMPLED_NEIGHBORS,
            };
            let Some(tuned) = self.tune(coordinator, &base, queries, seeking).await? else {
                let (step, is_approximate) = self.exact.search(coordinator, &base, queries).await?;
                if !is_approximate {
                    log::info!(target: "pknn", "{}: the exact join is the better choice here", self.function());
                }
                *self.choice.lock() =
                    Some(if is_approximate { Choice::Overlap } else { Choice::Exact });
                return Ok(step);
            };
            *self.choice.lock() = Some(Choice::Hashed(tuned.0.clone()));
            let layout = self.lay_out(coordinator, &base, queries, seeking, tuned).await?;
            workspace = layout.workspace;
            self.exchange(coordinator, Arc::new(layout), &base, queries).await?;
        }
        Ok(Arc::new(MergeLists {
            k: join.k,
            includes_ties: join.includes_ties,
            output: join.output.clone(),
            unmatched: Unmatched::new(&base, queries),
            workspace,
        }))
    }
}
