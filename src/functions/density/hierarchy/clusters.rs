//! `hdbscan`: labels and scores each row by its place in the condensed tree, or a new row by its neighbour's.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array, Int64Array};
use arrow::datatypes::{Float64Type, UInt32Type};
use async_trait::async_trait;
use datafusion::common::{Result, internal_datafusion_err};
use pknn_kernels::density::Neighborhood;
use pknn_kernels::hierarchy::{Clusters, CondensedTree, Place};
use pknn_udfs::hierarchy::Condensing;
use serde::{Deserialize, Serialize};

use super::condense::{Condensed, Contract, TallyRows, condense, places};
use super::grow::cores;
use super::lowest::{FindLowest, find_names, least_names, numbers};
use super::tree::Tree;
use crate::rows::{Loaded, PerRow, Unmatched};
use crate::runtime::{Block, Coordinator, Holding, Outline, Partition, Step};
use crate::search::locations::{PAYLOAD_COLUMNS, emit_members, weights};
use crate::search::{
    CellId, Found, Limits, NeighborhoodFunction, Neighbors, RouteQueries, Search, indexed,
};

/// What [`PlaceLocations`] adds to a payload.
const CORE: usize = PAYLOAD_COLUMNS;
const NODE: usize = CORE + 1;
const LEVEL: usize = CORE + 2;

#[derive(Debug, Serialize, Deserialize)]
struct Model {
    tree: Arc<CondensedTree>,
    clusters: Clusters,
    /// For each node that is a cluster.
    numbers: Vec<u32>,
    #[serde(skip)]
    _holding: Option<Holding>,
}

impl Model {
    /// The result's own columns, for rows with these places and core distances.
    fn columns(&self, rows: impl Iterator<Item = Option<(Place, f64)>> + Clone) -> Vec<ArrayRef> {
        let members = Vec::from_iter(
            rows.clone()
                .map(|row| row.map(|(place, _)| self.clusters.membership(&self.tree, place))),
        );
        let members = || members.iter().map(Option::as_ref);
        vec![
            Arc::new(Int64Array::from_iter(
                members().map(|it| Some(i64::from(self.numbers[it?.cluster?]))),
            )),
            Arc::new(Float64Array::from_iter(members().map(|it| Some(it?.probability)))),
            Arc::new(Float64Array::from_iter(members().map(|it| Some(it?.outlier_score)))),
            Arc::new(Float64Array::from_iter(rows.map(|it| Some(it?.1)))),
        ]
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Hdbscan {
    tree: Tree,
    condensing: Condensing,
    output: PerRow,
    /// Once the rounds have run.
    model: Option<Arc<Model>>,
}

impl Hdbscan {
    pub fn new(tree: Tree, condensing: Condensing, output: PerRow) -> Self {
        Self { tree, condensing, output, model: None }
    }

    /// A new row joins the one of its nearest that is least far by mutual reachability.
    fn place_of_new(
        &self,
        model: &Model,
        found: &Found,
        list: Range<usize>,
    ) -> Option<(Place, f64)> {
        let (payload, min_samples) = (&found.pairs.payload, self.tree.min_samples);
        let (distances, weights) =
            (&found.pairs.distances[list.clone()], &weights(payload)[list.clone()]);
        let [cores, levels] = [CORE, LEVEL]
            .map(|at| &payload.0[at].as_primitive::<Float64Type>().values()[list.clone()]);
        let core = Neighborhood::new(distances, weights, 0, min_samples - 1, false)
            .map_or(0.0, |it| it.k_distance);
        let near = Neighborhood::new(distances, weights, 0, 2 * min_samples, true)?.len;
        let reach = |at: usize| distances[at].max(cores[at]).max(core);
        let at = (0..near).min_by(|&a, &b| reach(a).total_cmp(&reach(b)))?;
        let place = Place {
            node: payload.0[NODE].as_primitive::<UInt32Type>().value(list.start + at),
            level: levels[at],
        };
        Some((model.tree.joining(place, reach(at)), core))
    }
}

#[async_trait]
impl NeighborhoodFunction for Hdbscan {
    const LAST_STEP: &str = "EmitMembershipsExec";

    fn outline(&self, rows: Option<usize>) -> Outline {
        let mut later = vec![Contract::NAME, TallyRows::NAME, FindLowest::NAME];
        if self.tree.has_reference {
            later.extend([PlaceLocations::NAME, RouteQueries::NAME]);
        }
        self.tree.condensed_outline("HdbscanExec", self.condensing, &later, rows)
    }

    fn neighbors(&self) -> Neighbors {
        self.tree.neighbors()
    }

    fn limits(&self, rows: usize) -> Option<Limits> {
        self.tree.limits(rows)
    }

    async fn rounds(
        &mut self,
        coordinator: &Coordinator,
        search: Search,
        queries: Option<&Loaded>,
    ) -> Result<Search> {
        let Condensed { tree, clusters, holding, .. } =
            condense(coordinator, &search, &self.tree, self.condensing).await?;
        let (reports, nodes) =
            (find_names(coordinator, &search, clusters.chosen.clone()).await?, tree.len());
        let numbers =
            coordinator.compute(move || numbers(&least_names(&reports, nodes), |_| 0)).await?;
        self.model = Some(Arc::new(Model { tree, clusters, numbers, _holding: Some(holding) }));
        if !self.tree.has_reference {
            return Ok(search);
        }
        coordinator.run(PlaceLocations(search.clone())).await?;
        let limits = Limits {
            includes_ties: true,
            ..Limits::within(Some(2 * self.tree.min_samples), f64::INFINITY)
        };
        let search = Search {
            limits,
            is_self_join: false,
            neighbor_columns: LEVEL + 1,
            remembers_support: false,
            ..search
        };
        search.exchange(coordinator, queries).await?;
        Ok(search)
    }

    fn emit_cell(&self, partition: &Partition, search: &Search, home: CellId) -> Result<()> {
        let model = self
            .model
            .as_ref()
            .ok_or_else(|| internal_datafusion_err!("hdbscan has no clusters"))?;
        if self.tree.has_reference {
            return search.emit_per_query(partition, home, &self.output, |found| {
                let rows =
                    Vec::from_iter(found.lists().map(|list| self.place_of_new(model, found, list)));
                Ok(model.columns(rows.iter().copied()))
            });
        }
        partition.discard(indexed(home));
        let (places, cores) =
            (partition.take_all(places(home))?, partition.take_all(cores(home))?.distances);
        let columns =
            model.columns(cores.iter().enumerate().map(|(at, &core)| Some((places.get(at), core))));
        emit_members(partition, search, home, &self.output, &columns)
    }

    fn emit_unmatched(&self, partition: &Partition, unmatched: &Unmatched) -> Result<()> {
        self.output.emit_unmatched(partition, unmatched)
    }
}

/// Has a reference's locations carry their core distances and places.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct PlaceLocations(Search);

impl Step for PlaceLocations {
    const NAME: &str = "PlaceLocationsExec";
    type Report = ();

    fn run(&self, partition: &Partition) -> Result<()> {
        self.0.directory.for_each_cell(partition, |partition, home| {
            let mut cell = partition.take_all(indexed(home))?;
            cell.rows.payload.0.extend(partition.take_all(cores(home))?.distances.columns());
            cell.rows.payload.0.extend(partition.take_all(places(home))?.columns());
            partition.keep(indexed(home), &cell)
        })
    }
}
