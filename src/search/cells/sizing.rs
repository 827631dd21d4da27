//! How many cells to make, as a pure function of sizes.

use pknn_kernels::partition::Strategy;
use pknn_kernels::{Kernel, Metric, Pruning};
use pknn_udfs::MAX_PIVOTS;

use crate::rows::{Loaded, Totals};
use crate::runtime::Workspace;

/// The fullest balanced cell is about this many times the mean.
const IMBALANCE: f64 = 1.7;
/// A cell of this many rows is indexed in cache.
const ROWS_IN_CACHE: u64 = 200_000;
/// Beyond this, routing costs more than smaller cells save.
const MAX_CELLS_FOR_SPEED: u64 = 128;
/// With fewer rows for each neighbour sought, too many lie on a cell's border.
const MIN_ROWS_PER_NEIGHBOR: u64 = 2_000;
/// Even a user's pivots leave cells this many rows for each neighbour sought: a cell of k rows or
/// fewer sends every row's bound to every other cell.
const MIN_ROWS_PER_ASKED_NEIGHBOR: u64 = 32;
/// So few cells are cheap whatever they hold.
const ALWAYS_GRANTED_PIVOTS: u64 = 100;
/// Enough to even out the partitions' shares.
const CELLS_PER_PARTITION: u64 = 4;
/// A larger base is searched faster in cells, which fit the cache.
const MAX_COPIED_ROWS: u64 = 2 * ROWS_IN_CACHE;
/// Unless the rows lie flat, borders cost more than so few threads lose in sharing one cell of this size.
const MAX_PARTITIONS_FOR_ONE_CELL: u64 = 3;
const MAX_ROWS_FOR_ONE_CELL: u64 = 10 * ROWS_IN_CACHE;

/// Keeps the rows of a cell countable in 32 bits.
const MAX_ROWS_FOR_WHOLE: u64 = 1 << 31;

/// What an algorithm asks of its cells.
pub(crate) struct Demand {
    pub metric: Metric,
    /// Of a pivot.
    pub axes: usize,
    /// Whether no cell can rule a row out.
    pub is_scanned: bool,
    /// Whether the cells only hold the rows of an approximate search.
    pub is_approximate: bool,
    pub is_conditioned: bool,
    /// Whether rows are searched as shapes.
    pub is_shaped: bool,
    pub is_grouped: bool,
    /// How many neighbours a row seeks.
    pub k: usize,
    /// The user's choice.
    pub pivots: Option<usize>,
    pub strategy: Strategy,
    pub seed: u64,
    pub least_workspace: Workspace,
    /// What to blame if memory is below `least_workspace`.
    pub purpose: String,
}

impl Demand {
    /// Whether a query may need any cell, however near its neighbours are.
    pub fn shares_cells(&self) -> bool {
        self.is_conditioned || self.is_shaped
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Machine {
    pub executors: usize,
    pub partitions: usize,
    pub workspace: Workspace,
}

impl Machine {
    /// Whether one process has room for the rows as one cell. Only one of its partitions then has rows
    /// to hold, so it can have all their workspaces, and their mailboxes' share for a third copy.
    pub fn holds_whole(self, base: Totals) -> bool {
        let bytes = (self.workspace.0 as u64 / 2).saturating_mul(self.partitions as u64);
        self.executors == 1 && base.bytes <= bytes && base.rows <= MAX_ROWS_FOR_WHOLE
    }
}

/// How the base is shared out.
pub(super) enum Cut {
    /// Every partition gets the whole base, and the queries stay where they are.
    Copies,
    /// One cell, which outgrows a workspace.
    Whole,
    Pivots(Counts),
}

#[derive(Clone, Copy)]
pub(super) struct Counts {
    /// What all the rows would get if they were one group.
    pub pivots: usize,
    /// The cells that small groups share; 0 without groups.
    pub bundles: usize,
}

/// A workspace that holds a cell of this weight, and takes as many queries at a time.
pub(super) fn comfortable(weight: u64, queries: Option<&Loaded>) -> Workspace {
    let chunk = queries.map_or(0, |queries| queries.totals.weight.min(weight));
    Workspace::for_cell(weight.max(2 * chunk) as usize).max(Workspace::ROOMY)
}

pub(super) fn cut(
    demand: &Demand,
    base: Totals,
    queries: Option<Totals>,
    pruning: Pruning,
    machine: Machine,
) -> Cut {
    let (rows, partitions, cell_bytes) =
        (base.rows, machine.partitions as u64, machine.workspace.cell_bytes() as u64);
    let fits_one_cell = base.weight <= cell_bytes;
    let is_kept_whole = (demand.shares_cells() || pruning.kernel(demand.metric) != Kernel::KdTree)
        && demand.pivots.is_none()
        && machine.holds_whole(base);
    let queries_dominate = queries.is_some_and(|queries| rows * partitions <= queries.rows);
    let may_be_copied =
        demand.pivots.is_none() && !demand.is_approximate && rows <= MAX_COPIED_ROWS;
    if may_be_copied && fits_one_cell && queries_dominate {
        return Cut::Copies;
    } else if is_kept_whole && !fits_one_cell && !demand.is_grouped {
        return Cut::Whole;
    }

    let for_memory = if fits_one_cell {
        1
    } else {
        (base.weight as f64 * IMBALANCE / cell_bytes as f64).ceil() as u64
    };
    let for_balance = partitions * CELLS_PER_PARTITION;
    let for_cache = (rows / ROWS_IN_CACHE).min(MAX_CELLS_FOR_SPEED).max(for_balance);
    let is_flat = pruning.is_flat() || demand.metric == Metric::Haversine;
    let suits_one_cell =
        !is_flat && partitions <= MAX_PARTITIONS_FOR_ONE_CELL && rows <= MAX_ROWS_FOR_ONE_CELL;
    let for_speed = if pruning.suits_cells() && !suits_one_cell && !demand.shares_cells() {
        for_cache
    } else if machine.executors > 1 {
        for_balance
    } else {
        // Threads share one cell's work as well as they share many.
        1
    };
    let worthwhile =
        (rows / (MIN_ROWS_PER_NEIGHBOR * demand.k as u64)).max(machine.executors as u64);
    // Each cell searches all the rows of every other, so they are as few as will use the executors.
    let for_speed = match (demand.is_scanned || demand.shares_cells()) && machine.executors > 1 {
        true => partitions,
        false => for_speed.min(worthwhile),
    };
    let most_asked =
        (rows / (MIN_ROWS_PER_ASKED_NEIGHBOR * demand.k as u64)).max(ALWAYS_GRANTED_PIVOTS);
    let pivots =
        demand.pivots.map_or(for_speed, |pivots| most_asked.min(pivots as u64)).max(for_memory);
    let bundles = if demand.is_grouped { for_cache.max(for_memory) } else { 0 };
    let possible = |count: u64| count.min(rows).min(MAX_PIVOTS as u64) as usize;
    Cut::Pivots(Counts { pivots: possible(pivots), bundles: possible(bundles) })
}
