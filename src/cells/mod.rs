//! Divides the scanned rows into cells, each owned by one lane and small enough for its workspace.

mod directory;
mod indexed;
mod route;
mod sample;
mod sizing;
mod split;

use std::sync::Arc;

use datafusion::error::Result;

pub(crate) use directory::{CellId, Directory};
pub(crate) use indexed::IndexedRows;
pub(crate) use route::Route;
pub(crate) use sample::Sample;
pub(crate) use sizing::Demand;
pub(crate) use split::Split;

use crate::input::Loaded;
use crate::lanes::{Head, Step, StepDecoder, Workspace, decoder};

pub(crate) const STEPS: &[StepDecoder] =
    &[decoder::<Sample>(), decoder::<Route>(), decoder::<Split>()];

/// Samples, chooses pivots and routes. Returns the cells, and the workspace that each lane has for them.
pub(crate) async fn make_cells(
    head: &Head,
    loaded: Loaded,
    demand: &Demand,
) -> Result<(Arc<Directory>, Workspace)> {
    let weight = sizing::weight(loaded.rows, loaded.bytes);
    let workspace =
        head.claim(sizing::comfortable(weight), demand.least_workspace, &demand.purpose).await?;
    let count = sizing::pivot_count(demand, &loaded, head.sites(), head.lanes(), workspace);
    let (pivots, owners) = Sample::choose_pivots(head, &loaded, demand, count, workspace).await?;
    let mut directory = Route::rows(head, pivots, owners, loaded.numbering, workspace).await?;
    head.count_fullest_worker(
        Route::NAME,
        directory.cells.iter().map(|cell| (cell.lane, cell.contents.rows)),
    );
    if directory.heaviest() > workspace.cell_bytes() as u64 {
        directory = Split::oversized(head, directory, workspace).await?;
    }
    let enough = sizing::comfortable(directory.heaviest()).min(workspace);
    let workspace = head.claim(enough, demand.least_workspace, &demand.purpose).await?;
    Ok((Arc::new(directory), workspace))
}
