//! Divides the scanned rows into cells, each owned by one lane and small enough for its workspace.

mod arranged;
mod atlas;
mod directory;
mod indexed;
mod pivots;
mod route;
mod route_queries;
mod sample;
mod sizing;
mod split;

use std::sync::Arc;

use datafusion::error::Result;
use pknn_kernels::Pruning;

pub(crate) use arranged::Arranged;
pub(crate) use directory::{CellId, Directory};
pub(crate) use indexed::{Asked, IndexedRows, queries_at_once};
pub(crate) use route::{Route, chunks_to_route};
pub(crate) use route_queries::{RouteQueries, routed_queries};
pub(crate) use sample::Sample;
pub(crate) use sizing::Demand;
pub(crate) use split::Split;

use self::atlas::Atlas;
use self::sizing::{Cut, Machine, comfortable};
use crate::input::Loaded;
use crate::lanes::{Counter, Head, LaneId, Step, StepDecoder, Workspace, decoder};

pub(crate) const STEPS: &[StepDecoder] =
    &[decoder::<Sample>(), decoder::<Route>(), decoder::<Split>(), decoder::<RouteQueries>()];

/// Samples, chooses pivots and routes. Returns the cells, and the workspace that each lane has for them.
pub(crate) async fn make_cells(
    head: &Head,
    base: &Loaded,
    queries: Option<&Loaded>,
    demand: &Demand,
) -> Result<(Arc<Directory>, Workspace)> {
    let claim = |heaviest| {
        head.claim(comfortable(heaviest, queries), demand.least_workspace, &demand.purpose)
    };
    let workspace = claim(base.totals.weight).await?;
    let pruning = match Pruning::known(demand.axes) {
        _ if demand.is_sparse => Pruning::NONE,
        Some(pruning) => pruning,
        None => Sample::pruning(head, base.totals, demand).await?,
    };
    let machine = Machine { sites: head.sites(), lanes: head.lanes(), workspace };
    let cut =
        sizing::cut(demand, base.totals, queries.map(|queries| queries.totals), pruning, machine);
    let (atlas, owners) = match cut {
        Cut::Copies => {
            (Atlas::of_copies(demand.axes, head.lanes()), (0..head.lanes()).map(LaneId).collect())
        }
        Cut::Pivots(counts) => pivots::choose(head, base.totals, demand, counts, workspace).await?,
    };
    let route = Route {
        atlas,
        owners,
        metric: demand.metric,
        numbering: base.numbering.clone(),
        workspace,
    };
    let mut directory = route.rows(head, pruning.kernel(demand.metric)).await?;
    head.count_fullest_worker(
        Route::NAME,
        directory.cells.iter().map(|cell| (cell.lane, cell.contents.rows)),
    );
    if directory.heaviest() > workspace.cell_bytes() as u64 {
        directory = Split::oversized(head, directory, workspace).await?;
    }
    head.count(Route::NAME, Counter::Cells, directory.cell_count() as u64);
    let enough = comfortable(directory.heaviest(), queries).min(workspace);
    let workspace = head.claim(enough, demand.least_workspace, &demand.purpose).await?;
    Ok((Arc::new(directory), workspace))
}
