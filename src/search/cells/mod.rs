//! Divides the scanned rows into cells, each owned by one partition and small enough for its workspace.

mod arranged;
mod directory;
mod indexed;
mod pivot_map;
mod pivots;
mod route;
mod route_queries;
mod sample;
mod sizing;
mod split;

use std::sync::Arc;

use datafusion::error::Result;
use pknn_kernels::{Kernel, Pruning};

use self::pivot_map::PivotMap;
use self::sizing::{Counts, Cut, comfortable};
use crate::rows::Loaded;
use crate::runtime::{Coordinator, Counter, PartitionId, Step, Workspace};

pub(crate) use arranged::Arranged;
pub(crate) use directory::{CellId, Directory};
pub(crate) use indexed::{Asked, DISTANCES_COMPUTED, IndexedRows, Indexes, queries_at_once};
pub(crate) use route::{Route, chunks_to_route};
pub(crate) use route_queries::{RouteQueries, routed_queries};
pub(crate) use sample::Sample;
pub(crate) use sizing::{Demand, Machine};
pub(crate) use split::Split;

pub(crate) const CELLS: Counter = Counter("cells");

/// Judges how well the base prunes.
pub(crate) async fn judge_pruning(
    coordinator: &Coordinator,
    base: &Loaded,
    demand: &Demand,
) -> Result<Pruning> {
    match Pruning::known(demand.axes) {
        _ if demand.is_scanned => Ok(Pruning::NONE),
        Some(pruning) => Ok(pruning),
        None => Sample::pruning(coordinator, base.totals, demand).await,
    }
}

/// Chooses pivots and routes. Returns the cells, and the workspace that each partition has for them.
pub(crate) async fn make_cells(
    coordinator: &Coordinator,
    base: &Loaded,
    queries: Option<&Loaded>,
    demand: &Demand,
    pruning: Pruning,
) -> Result<(Arc<Directory>, Workspace)> {
    let claim = |heaviest| {
        coordinator.claim(comfortable(heaviest, queries), demand.least_workspace, &demand.purpose)
    };
    let workspace = claim(base.totals.weight).await?;

    let machine = Machine {
        executors: coordinator.executors(),
        partitions: coordinator.partitions(),
        workspace,
    };
    let cut =
        sizing::cut(demand, base.totals, queries.map(|queries| queries.totals), pruning, machine);
    let is_whole = matches!(cut, Cut::Whole);
    let choose = |counts| pivots::choose(coordinator, base.totals, demand, counts, workspace);
    let (pivot_map, owners) = match cut {
        Cut::Copies => (
            PivotMap::of_copies(demand.axes, coordinator.partitions()),
            (0..coordinator.partitions()).map(PartitionId).collect(),
        ),
        Cut::Whole => choose(Counts { pivots: 1, bundles: 0 }).await?,
        Cut::Pivots(counts) => choose(counts).await?,
    };
    let route = Route {
        pivot_map,
        owners,
        metric: demand.metric,
        numbering: base.numbering.clone(),
        workspace,
    };
    let kernel = match demand {
        Demand { is_approximate: true, .. } => Kernel::Unordered,
        Demand { is_shaped: true, .. } => Kernel::Shapes,
        _ => pruning.kernel(demand.metric),
    };
    let mut directory = route.rows(coordinator, kernel).await?;
    coordinator.count_fullest_worker(
        Route::NAME,
        directory.cells.iter().map(|cell| (cell.partition, cell.contents.rows)),
    );
    if !is_whole && directory.heaviest() > workspace.cell_bytes() as u64 {
        directory = Split::oversized(coordinator, directory, workspace).await?;
    }
    coordinator.count(Route::NAME, CELLS, directory.cell_count() as u64);
    let enough = comfortable(directory.heaviest(), queries).min(workspace);
    let workspace = coordinator.claim(enough, demand.least_workspace, &demand.purpose).await?;
    Ok((Arc::new(directory), workspace))
}
