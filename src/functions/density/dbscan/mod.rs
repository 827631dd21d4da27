//! DBSCAN (Ester, Kriegel, Sander and Xu, 1996), without storing a neighbourhood.
//!
//! ```text
//! cores    count within eps; join each cell's cores into *parts*; cores follow the support rows
//! links    find which parts touch those of other cells; give border rows their nearest core's part
//! merge    the coordinator joins the linked parts into clusters
//! numbers  rank the clusters' names, in three rounds
//! emit     stream the rows
//! ```

mod cores;
mod links;
mod listed;

use std::sync::Arc;

use arrow::array::{BooleanArray, Int64Array};
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use pknn_kernels::density::NO_ELEMENT;
use pknn_udfs::Arguments;
use pknn_udfs::density::DbscanCall;
use serde::{Deserialize, Serialize};

use self::cores::FindCores;
use self::links::{Assignment, FindLinks, assignment};
use super::numbers::{RankNames, SendNames, SendNumbers, number_clusters, take_numbers};
use crate::functions::function::{CheckedCall, Planned, Selection};
use crate::rows::{LOADING, Loaded, PerRow, Unmatched};
use crate::runtime::{Coordinator, Outline, Partition, StepKind, StepLists, steps};
use crate::search::locations::{Representative, emit_members};
use crate::search::{
    CellId, CellSearch, Inputs, LastStep, Limits, NeighborhoodFunction, Neighbors, SEARCHING,
    Search,
};

pub(crate) const STEPS: StepLists = &[LOADING, SEARCHING, ROUNDS, steps![LastStep<Dbscan>]];
pub(super) const ROUNDS: &[StepKind] =
    steps![FindCores, FindLinks, SendNames, RankNames, SendNumbers];

pub(crate) fn check(_: &SessionState, arguments: &Arguments) -> Result<Arc<dyn CheckedCall>> {
    Ok(Arc::new(DbscanCall::new(arguments)?))
}

#[async_trait]
impl CheckedCall for DbscanCall {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn takes_filters(&self) -> bool {
        self.space.recall == 1.0
    }

    async fn plan(&self, session: &dyn Session, selection: Selection) -> Result<Planned> {
        let (inputs, output) = Inputs::plan_per_row(
            session,
            &self.space,
            &selection.columns,
            &selection.filters,
            None,
        )
        .await?;
        let min_samples = self.min_samples as u32;
        let units =
            self.space.base.layout.weight.map(|_| (1 << 31) / min_samples.next_power_of_two());
        let function = Dbscan { eps: self.eps, min_samples, units, output };
        Planned::rounds(CellSearch { function, inputs })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Dbscan {
    eps: f64,
    min_samples: u32,
    /// Weights are counted in integers, so many to a row, so that no sum depends on its order.
    units: Option<u32>,
    output: PerRow,
}

#[async_trait]
impl NeighborhoodFunction for Dbscan {
    const LAST_STEP: &str = "EmitClustersExec";

    fn outline(&self, rows: Option<usize>) -> Outline {
        let settings =
            vec![("eps", self.eps.to_string()), ("min_samples", self.min_samples.to_string())];
        let steps = ROUNDS.iter().map(|step| step.name).collect();
        Outline { name: "DbscanExec", settings, steps, rows, ..Outline::default() }
    }

    fn neighbors(&self) -> Neighbors {
        let weighed = |units| Representative::WeightAndId { units, most: units * self.min_samples };
        Neighbors::Locations(self.units.map_or(Representative::CountAndId, weighed), None)
    }

    fn limits(&self, _: usize) -> Option<Limits> {
        Some(Limits::within(None, self.eps))
    }

    fn core_size(&self) -> Option<usize> {
        self.units.is_none().then_some(self.min_samples as usize)
    }

    async fn rounds(
        &mut self,
        coordinator: &Coordinator,
        search: Search,
        _: Option<&Loaded>,
    ) -> Result<Search> {
        find_clusters(coordinator, &search, self.min_samples, self.units.unwrap_or(1), false)
            .await?;
        Ok(search)
    }

    fn emit_cell(&self, partition: &Partition, search: &Search, home: CellId) -> Result<()> {
        let (clusters, is_core) = take_clusters(partition, home)?;
        let results = [Arc::new(clusters) as _, Arc::new(is_core) as _];
        emit_members(partition, search, home, &self.output, &results)
    }

    fn emit_unmatched(&self, partition: &Partition, unmatched: &Unmatched) -> Result<()> {
        self.output.emit_unmatched(partition, unmatched)
    }
}

/// Runs the [`ROUNDS`]. A row of weight 1 counts for so many `units`.
pub(super) async fn find_clusters(
    coordinator: &Coordinator,
    search: &Search,
    min_samples: u32,
    units: u32,
    keeps_cells: bool,
) -> Result<()> {
    coordinator
        .run(FindCores { search: search.clone(), min_samples, least_weight: min_samples * units })
        .await?;
    let (mut links, mut sampled) = (Vec::new(), Vec::new());
    for report in coordinator.run(FindLinks::new(search, keeps_cells)).await? {
        links.extend(report.links);
        sampled.extend(report.sampled_names);
    }
    number_clusters(coordinator, search.directory.clone(), links, sampled).await
}

/// After those, the cluster of each of a cell's locations, and whether it is core.
pub(super) fn take_clusters(
    partition: &Partition,
    home: CellId,
) -> Result<(Int64Array, BooleanArray)> {
    let numbers = take_numbers(partition, home)?;
    let Assignment { parts, is_core } = partition.take_all(assignment(home))?;
    let clusters = parts.iter().map(|&part| (part != NO_ELEMENT).then(|| numbers[part as usize]));
    Ok((clusters.collect(), is_core))
}
