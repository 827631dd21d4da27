//! How many cells to make, as a pure function of sizes.

use pknn_udfs::pknn::MAX_PIVOTS;

use crate::input::Loaded;
use crate::lanes::Workspace;

/// What indexing needs for each row beyond the row itself.
const INDEX_BYTES_PER_ROW: u64 = 8;
/// The fullest balanced cell is about this many times the mean.
const IMBALANCE: f64 = 1.7;
/// Above this many dimensions most rows lie near a boundary, so cells cost more than they save.
const MAX_DIMS_THAT_PRUNE: usize = 4;
/// A cell of this many rows is indexed in cache.
const ROWS_IN_CACHE: u64 = 100_000;
/// Beyond this, routing costs more than smaller cells save.
const MAX_CELLS_FOR_SPEED: u64 = 128;
/// With fewer rows for each neighbour sought, too many lie on a cell's border.
const MIN_ROWS_PER_NEIGHBOR: u64 = 2_000;
/// Even a user's pivots leave cells this many rows for each neighbour sought: a cell of k rows or
/// fewer sends every row's bound to every other cell.
const MIN_ROWS_PER_ASKED_NEIGHBOR: u64 = 32;
/// So few cells are cheap whatever they hold.
const ALWAYS_GRANTED_PIVOTS: u64 = 100;
/// Enough to even out the lanes' shares.
const CELLS_PER_LANE: u64 = 4;

/// What an algorithm asks of its cells.
pub(crate) struct Demand {
    pub dims: usize,
    /// How many neighbours a row seeks.
    pub k: usize,
    /// The user's choice.
    pub pivots: Option<usize>,
    pub seed: u64,
    pub least_workspace: Workspace,
    /// What to blame if memory is below `least_workspace`.
    pub purpose: String,
}

/// The memory that some rows count for against [`Workspace::cell_bytes`].
pub(super) fn weight(rows: u64, bytes: u64) -> u64 {
    bytes + rows * INDEX_BYTES_PER_ROW
}

/// A workspace that holds a cell of this weight, with room for full-sized chunks and waves.
pub(super) fn comfortable(weight: u64) -> Workspace {
    Workspace::for_cell(weight as usize).max(Workspace(64 << 20))
}

pub(super) fn pivot_count(
    demand: &Demand,
    loaded: &Loaded,
    sites: usize,
    lanes: usize,
    workspace: Workspace,
) -> usize {
    let (weight, cell_bytes) = (weight(loaded.rows, loaded.bytes), workspace.cell_bytes() as u64);
    let for_memory = if weight <= cell_bytes {
        1
    } else {
        (weight as f64 * IMBALANCE / cell_bytes as f64).ceil() as u64
    };
    let for_balance = lanes as u64 * CELLS_PER_LANE;
    let for_speed = if demand.dims <= MAX_DIMS_THAT_PRUNE {
        (loaded.rows / ROWS_IN_CACHE).min(MAX_CELLS_FOR_SPEED).max(for_balance)
    } else if sites > 1 {
        for_balance
    } else {
        // Threads share one cell's work as well as they share many.
        1
    };
    let worthwhile = (loaded.rows / (MIN_ROWS_PER_NEIGHBOR * demand.k as u64)).max(sites as u64);
    let most_asked =
        (loaded.rows / (MIN_ROWS_PER_ASKED_NEIGHBOR * demand.k as u64)).max(ALWAYS_GRANTED_PIVOTS);
    let count = demand
        .pivots
        .map_or(for_speed.min(worthwhile).max(for_memory), |pivots| most_asked.min(pivots as u64));
    count.min(loaded.rows).min(MAX_PIVOTS as u64) as usize
}
