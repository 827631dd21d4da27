//! Arranges the rows so that no sum depends on where they were read.
//!
//! Each row has a *key*, a hash of its id and features. A group's *chunks* are equal ranges of
//! keys, and their number follows from its size alone. Rows are summed in the order of their keys,
//! and chunks as a [`SumTree`](pknn_kernels::clustering::SumTree). *Buckets* only carry rows to
//! their partitions, so their size can follow the memory limit.

mod chunks;
mod groups;

use datafusion::error::Result;
use pknn_kernels::{Matrix, Metric, ZScores};
use serde::{Deserialize, Serialize};

use crate::rows::{Loaded, Totals};
use crate::runtime::{Buckets, Coordinator, Workspace};

pub(super) use self::chunks::{Arrange, CHUNK_PAYLOADS, Deal, for_each_chunk, rows_held};
pub(super) use self::groups::{Census, Gather, SmallGroups};

/// A group that is fitted by all the partitions together.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct LargeGroup {
    pub key: Vec<u8>,
    pub rows: u64,
    pub weight: f64,
    pub scaling: Option<ZScores>,
    /// The sum of its rows' keys.
    pub fingerprint: u64,
}

pub(super) struct Layout {
    pub large: Vec<LargeGroup>,
    /// Present if there is a `partition_by`.
    pub small: Option<SmallGroups>,
    /// The sum of all rows' keys.
    pub fingerprint: u64,
    pub workspace: Workspace,
}

/// What a fit asks of the layout.
pub(super) struct Demand {
    pub function: String,
    pub metric: Metric,
    pub dims: usize,
    pub is_sparse: bool,
    pub clusters: usize,
    pub is_grouped: bool,
    pub keeps_payload: bool,
    /// For the models and their sums.
    pub least_workspace: Workspace,
    pub purpose: String,
}

/// Takes at least one row.
pub(super) async fn lay_out(
    coordinator: &Coordinator,
    loaded: &Loaded,
    demand: &Demand,
) -> Result<Layout> {
    let least = demand.least_workspace.max(Workspace::LEAST);
    let roomy =
        Workspace::ROOMY.max(Workspace::for_cell(2 * loaded.totals.weight as usize / FEW_BUCKETS));
    let workspace = coordinator.claim(roomy, least, &demand.purpose).await?;
    let (buckets, dealt_bytes) =
        buckets_for(loaded.totals.weight, workspace, coordinator.partitions());
    let (mut numbering, chunk_rows) = (loaded.numbering.clone(), chunk_rows(demand, loaded.totals));

    // Wide rows may fill a cell before they fill a chunk.
    let row_weight = loaded.totals.weight.div_ceil(loaded.totals.rows);
    let fitting_rows = (workspace.cell_bytes() as u64 / 3 / row_weight).max(1);

    let (mut large, mut fingerprint, mut fullest) = (Vec::new(), 0u64, 0);
    if demand.is_grouped {
        coordinator.run(Gather { buckets, dealt_bytes, numbering: numbering.take() }).await?;
        for report in coordinator
            .run(Census {
                buckets,
                dealt_bytes,
                metric: demand.metric,
                most_rows: chunk_rows.min(fitting_rows),
            })
            .await?
        {
            large.extend(report.large);
            fingerprint = fingerprint.wrapping_add(report.fingerprint);
            fullest = fullest.max(report.fullest_bucket);
        }
        large.sort_by(|a, b| a.key.cmp(&b.key));
    } else {
        let (rows, scaling) = (loaded.totals.rows, loaded.scaling.clone());
        large.push(LargeGroup { key: Vec::new(), rows, weight: 0.0, scaling, fingerprint: 0 });
    }

    let largest = large.iter().map(|group| group.rows.min(chunk_rows)).max().unwrap_or(1);
    let pieces = (largest.div_ceil(fitting_rows) as usize).min(MOST_PIECES / buckets.count).max(1);
    let deal = Deal::new(
        &large,
        |rows| chunk_count(demand, rows.div_ceil(chunk_rows)),
        (buckets, dealt_bytes),
        pieces,
        numbering,
        demand.metric,
    );
    let arrange =
        deal.arrange(Matrix::new(Vec::new(), demand.dims, demand.is_sparse), demand.keeps_payload);
    let mut piece_bytes = vec![0; buckets.count * pieces];
    for report in coordinator.run(deal).await? {
        piece_bytes.iter_mut().zip(report.piece_bytes).for_each(|(sum, more)| *sum += more);
        for (group, more) in large.iter_mut().zip(report.fingerprints) {
            group.fingerprint = group.fingerprint.wrapping_add(more);
            fingerprint = fingerprint.wrapping_add(more);
        }
    }
    let for_rows = Workspace::for_cell(piece_bytes.into_iter().fold(fullest, usize::max));
    let purpose = match &loaded.widest_column {
        Some(name)
            if for_rows > least && 2 * loaded.totals.payload_bytes > loaded.totals.weight =>
        {
            &format!("{}, with rows that carry '{name}',", demand.function)
        }
        _ => &demand.purpose,
    };
    let workspace = coordinator.claim(Workspace::ROOMY, least.max(for_rows), purpose).await?;
    let mut weights = coordinator.run(arrange).await?.concat();
    weights.sort_unstable_by_key(|&(group, chunk, _)| (group, chunk));
    weights.into_iter().for_each(|(group, _, weight)| large[group].weight += weight);
    let small = demand.is_grouped.then_some(SmallGroups(buckets, demand.metric));
    Ok(Layout { large, small, fingerprint, workspace })
}

/// About how many rows a chunk holds. A change would alter the last bits of every model.
fn chunk_rows(demand: &Demand, totals: Totals) -> u64 {
    let plain = |values_per_row: u64| ((256 << 10) / values_per_row).clamp(32, 4096);
    if !demand.is_sparse {
        return plain(demand.dims as u64);
    }
    // Rounded, so that other groups' rows seldom change a group's chunks.
    let values_per_row = 1 << (totals.values / totals.rows).max(1).ilog2();
    // The sums of a wide model would outweigh a plain chunk's rows many times.
    let for_model = ((demand.clusters * demand.dims) as u64 / 4).min(1 << 20);
    plain(values_per_row).max(for_model / values_per_row)
}

/// Sparse sums are large, and a power of two leaves each partition the fewest to send.
fn chunk_count(demand: &Demand, least: u64) -> usize {
    (if demand.is_sparse { least.next_power_of_two() } else { least }) as usize
}

/// With more, the blocks that partitions exchange get small.
const FEW_BUCKETS: usize = 512;
/// Of all the buckets together.
const MOST_PIECES: usize = 1 << 18;

/// Also returns how many bytes of rows are dealt at a time.
fn buckets_for(weight: u64, workspace: Workspace, partitions: usize) -> (Buckets, usize) {
    /// Such a bucket is sorted within the cache.
    const CACHED_BYTES: usize = 2 << 20;
    const MOST: usize = 16_384;
    let needed = (2 * weight as usize).div_ceil(workspace.cell_bytes()).min(MOST);
    let wanted = (weight as usize / CACHED_BYTES).clamp(1, FEW_BUCKETS);
    let count = needed.max(wanted).next_multiple_of(partitions);
    (Buckets { count, partitions }, (count * (32 << 10)).min(workspace.chunk_bytes()))
}
