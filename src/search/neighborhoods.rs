//! The rounds that every function of neighbourhoods runs, around what it alone computes.

use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::error::Result;
use pknn_kernels::Kernel;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::approximate::{
    DrawCenters, DrawQueries, MoveCenters, SearchShards, SendCopies, SurveyBase,
};
use super::border::BOUNDS_SENT;
use super::cell_access::EARLY_ROWS;
use super::cells::{CELLS, Route, Sample, Split, judge_pruning, make_cells};
use super::condition::SampleKeys;
use super::initial::InitialSearch;
use super::lists::{ListPairs, MergeEdges};
use super::locations::{self, Collapse, Representative};
use super::sharding::{Overlap, Sharding};
use super::shared::ProbeBorders;
use super::support::{SUPPORT_ROWS, SendSupport};
use super::{
    CellId, Condition, DISTANCES_COMPUTED, Inputs, Limits, RouteQueries, Search, Sourcing,
};
use crate::common::estimated_rows;
use crate::rows::{Loaded, ROWS, UNUSABLE_ROWS, Unmatched};
use crate::runtime::{Algorithm, AnyStep, Coordinator, Outline, Partition, Step, StepKind, steps};

/// The steps that follow the loading, and come before a function's own.
pub(crate) const SEARCHING: &[StepKind] = steps![
    Sample,
    Route,
    Split,
    RouteQueries,
    Collapse,
    SampleKeys,
    ProbeBorders,
    InitialSearch,
    SendSupport,
    DrawQueries,
    SurveyBase,
    DrawCenters,
    MoveCenters,
    SendCopies,
    SearchShards,
    MergeEdges,
    ListPairs
];

/// A function of each row's neighbourhood. It travels to the partitions with its last step.
#[async_trait]
pub(crate) trait NeighborhoodFunction:
    Clone + Debug + Serialize + DeserializeOwned + Send + Sync + 'static
{
    const LAST_STEP: &str;

    /// Only its own name, settings and rounds. It estimates its rows from the number of `queries`.
    fn outline(&self, queries: Option<usize>) -> Outline;

    fn neighbors(&self) -> Neighbors;

    /// None if no query can have a neighbour among so many `rows` of the base, which has some.
    fn limits(&self, rows: usize) -> Option<Limits>;

    /// If it asks only which rows are linked by chains of *cores*, so many rows make one. An approximate
    /// search then lists no more pairs than that takes.
    fn core_size(&self) -> Option<usize> {
        None
    }

    /// Any round of its own that needs the scanned rows.
    async fn once_loaded(
        &self,
        _: &Coordinator,
        _base: &Loaded,
        _queries: Option<&Loaded>,
    ) -> Result<()> {
        Ok(())
    }

    /// Its own rounds, once every cell has its support. It may note their outcome for the last step, and returns that one's search.
    async fn rounds(
        &mut self,
        _: &Coordinator,
        search: Search,
        _queries: Option<&Loaded>,
    ) -> Result<Search> {
        Ok(search)
    }

    /// Streams the results of one cell's queries.
    fn emit_cell(&self, partition: &Partition, search: &Search, home: CellId) -> Result<()>;

    /// Streams the results of the queries that reached no cell.
    fn emit_unmatched(&self, partition: &Partition, unmatched: &Unmatched) -> Result<()>;
}

/// What a search finds.
#[derive(Clone, Copy)]
pub(crate) enum Neighbors {
    /// The base's rows, with so many columns of their payload.
    Rows(usize),
    /// The base's [`locations`], among each other. Each brings about so many bytes, if fewer than a row.
    Locations(Representative, Option<usize>),
}

/// The algorithm of any [`NeighborhoodFunction`].
#[derive(Debug)]
pub(crate) struct CellSearch<F> {
    pub function: F,
    pub inputs: Inputs,
}

impl<F: NeighborhoodFunction> CellSearch<F> {
    pub fn limits(&self, base: &Loaded, queries: Option<&Loaded>) -> Option<Limits> {
        let has_rows = base.totals.rows > 0 && queries.is_none_or(|it| it.totals.rows > 0);
        has_rows.then(|| self.function.limits(base.totals.rows as usize)).flatten()
    }

    /// Runs the rounds between the loading and the last step. Returns that one, and whether it is approximate.
    pub async fn search(
        &self,
        coordinator: &Coordinator,
        base: &Loaded,
        queries: Option<&Loaded>,
    ) -> Result<(Arc<dyn AnyStep>, bool)> {
        self.search_under(coordinator, (base, queries), self.inputs.condition.clone()).await
    }

    /// As [`search`](Self::search), under another `condition` on the same columns.
    pub async fn search_under(
        &self,
        coordinator: &Coordinator,
        (base, queries): (&Loaded, Option<&Loaded>),
        condition: Option<Condition>,
    ) -> Result<(Arc<dyn AnyStep>, bool)> {
        let (mut function, unmatched) = (self.function.clone(), Unmatched::new(base, queries));
        function.once_loaded(coordinator, base, queries).await?;
        let Some(limits) = self.limits(base, queries) else {
            return Ok((Arc::new(LastStep { function, search: None, unmatched }), false));
        };
        let (representative, neighbor_columns, neighbor_bytes) = match function.neighbors() {
            Neighbors::Rows(columns) => (None, columns, None),
            Neighbors::Locations(chosen, bytes) => {
                (Some(chosen), locations::PAYLOAD_COLUMNS, bytes)
            }
        };
        let mut condition = match condition {
            Some(condition) => Some(condition.with_slabs(coordinator, base, queries).await?),
            None => None,
        };
        let mut carried = Vec::new();
        if let Some(condition) = condition.as_mut().filter(|_| representative.is_some()) {
            (carried, *condition) = condition.moved_to(neighbor_columns);
        }
        let mut demand = self.inputs.demand(base, queries, limits.k, neighbor_bytes);
        demand.is_conditioned = condition.is_some();
        let (asking, pruning) = (
            queries.filter(|_| representative.is_none()),
            judge_pruning(coordinator, base, &demand).await?,
        );
        let is_wide = !demand.is_scanned && pruning.kernel(demand.metric) == Kernel::Blocks;
        let overlap = match is_wide && condition.is_none() {
            true => Overlap::tune(coordinator, &self.inputs.space, (base, asking), limits).await?,
            false => None,
        };
        demand.is_approximate = overlap.is_some();
        let (directory, workspace) =
            make_cells(coordinator, base, queries, &demand, pruning).await?;
        let sourcing = match overlap {
            Some(overlap) => Sourcing::Overlap(Some(Arc::new(Sharding::new(
                coordinator,
                overlap,
                base.totals,
                workspace,
                function.core_size(),
            )))),
            None => Sourcing::Shared,
        };
        let mut search = Search {
            sourcing,
            limits,
            is_self_join: asking.is_none(),
            asked_column: self.inputs.asked_column,
            neighbor_columns: neighbor_columns + carried.len(),
            support: self.inputs.space.support,
            remembers_support: representative.is_some() && condition.is_none(),
            condition,
            keeps_unmatched: self.inputs.keeps_unmatched,
            finds_nearest_points: self.inputs.finds_nearest_points,
            directory,
            workspace,
        };
        if let Some(representative) = representative {
            let keeps_members = queries.is_none();
            coordinator
                .run(Collapse { search: search.clone(), representative, keeps_members, carried })
                .await?;
        }
        if !demand.is_scanned && !demand.is_approximate && !demand.shares_cells() {
            search.sourcing = search.choose_sourcing(coordinator).await?;
        }
        search.exchange(coordinator, asking).await?;
        if demand.is_conditioned && representative.is_some() {
            search.remembers_support = true;
            coordinator.run(ListPairs(search.clone())).await?;
            search = Search {
                sourcing: Sourcing::Overlap(None),
                condition: None,
                neighbor_columns,
                ..search
            };
        }
        let search = Some(function.rounds(coordinator, search, queries).await?);
        Ok((Arc::new(LastStep { function, search, unmatched }), demand.is_approximate))
    }
}

#[async_trait]
impl<F: NeighborhoodFunction> Algorithm for CellSearch<F> {
    fn outline(&self) -> Outline {
        let inputs = self.inputs.plans();
        let own = self.function.outline(estimated_rows(&inputs[0]));
        let if_approximate = |steps: &[&'static str]| {
            if self.inputs.space.recall < 1.0 { steps.to_vec() } else { Vec::new() }
        };
        let tuning = if_approximate(&[
            DrawQueries::NAME,
            SurveyBase::NAME,
            DrawCenters::NAME,
            MoveCenters::NAME,
        ]);
        let mut steps = [
            self.inputs.loading_steps(),
            vec![Sample::NAME],
            tuning,
            vec![Route::NAME, Split::NAME],
        ]
        .concat();
        steps.extend(match self.function.neighbors() {
            Neighbors::Rows(_) => self.inputs.space.queries.as_ref().map(|_| RouteQueries::NAME),
            Neighbors::Locations(..) => Some(Collapse::NAME),
        });
        steps.extend([InitialSearch::NAME, SendSupport::NAME]);
        steps.extend(if_approximate(&[SendCopies::NAME, SearchShards::NAME, MergeEdges::NAME]));
        if self.inputs.condition.is_some() {
            steps.insert(self.inputs.loading_steps().len(), SampleKeys::NAME);
            steps.extend(
                matches!(self.function.neighbors(), Neighbors::Locations(..))
                    .then_some(ListPairs::NAME),
            );
        }
        steps.extend(own.steps);
        steps.push(F::LAST_STEP);
        Outline {
            settings: [own.settings, self.inputs.settings()].concat(),
            counters: &[
                ROWS,
                UNUSABLE_ROWS,
                CELLS,
                EARLY_ROWS,
                BOUNDS_SENT,
                SUPPORT_ROWS,
                DISTANCES_COMPUTED,
            ],
            steps,
            inputs,
            ..own
        }
    }

    async fn prepare(&self, coordinator: &Coordinator) -> Result<Arc<dyn AnyStep>> {
        let (base, queries) = self.inputs.load(coordinator).await?;
        Ok(self.search(coordinator, &base, queries.as_ref()).await?.0)
    }
}

/// Streams the result, cell by cell.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct LastStep<F> {
    function: F,
    /// With none, no query has a neighbour.
    search: Option<Search>,
    unmatched: Unmatched,
}

impl<F: NeighborhoodFunction> Step for LastStep<F> {
    const NAME: &str = F::LAST_STEP;
    type Report = ();

    fn run(&self, partition: &Partition) -> Result<()> {
        if let Some(search) = &self.search {
            search.directory.for_each_cell(partition, |partition, home| {
                match search.has_queries(partition, home) {
                    true => self.function.emit_cell(partition, search, home),
                    false => Ok(()),
                }
            })?;
        }
        self.function.emit_unmatched(partition, &self.unmatched)
    }
}
