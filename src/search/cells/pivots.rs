//! From a sample, the coordinator chooses the regions, their pivots, and the partition that owns each pivot.

use std::cmp::Reverse;

use datafusion::error::Result;
use pknn_kernels::partition::{Pivots, Strategy, rows_by_pivot};
use pknn_kernels::{InstructionSet, Points};
use rayon::prelude::*;

use super::Demand;
use super::pivot_map::{PivotMap, Regions};
use super::sample::{Drawn, Sample};
use super::sizing::Counts;
use crate::rows::{THINNING, Totals};
use crate::runtime::{Coordinator, PartitionId, Workspace};

const ROWS_PER_PIVOT: u64 = 256;
/// Too few to balance cells by.
const TOO_FEW_ROWS_PER_PIVOT: u64 = 32;
/// Bounds the coordinator's time, unless the pivots are very many.
const ENOUGH_ROWS: u64 = 100_000;

pub(super) async fn choose(
    coordinator: &Coordinator,
    base: Totals,
    demand: &Demand,
    counts: Counts,
    workspace: Workspace,
) -> Result<(PivotMap, Vec<PartitionId>)> {
    let (axes, strategy, partitions) = (demand.axes, demand.strategy, coordinator.partitions());
    let (cells, mut drawn) = (counts.pivots.max(counts.bundles), Vec::new());
    if cells > 1 {
        let least = cells as u64 * TOO_FEW_ROWS_PER_PIVOT;
        let mut wanted = (cells as u64 * ROWS_PER_PIVOT).min(ENOUGH_ROWS).max(least);
        if base.rows / THINNING >= least {
            wanted = wanted.min(base.rows / THINNING);
        }
        let wanted =
            (wanted as usize).min(workspace.chunk_bytes() / (axes * size_of::<f64>())).max(cells);
        drawn = coordinator.run(Sample::new(demand.metric, wanted, base.rows, demand.seed)).await?;
    }
    coordinator
        .compute(move || {
            let (pivot_map, sizes) =
                map_out(&Drawn::shuffled(&drawn, axes), axes, strategy, counts);
            (pivot_map, share_out(&sizes, partitions))
        })
        .await
}

/// Also returns how many of the sample's rows each pivot gets.
fn map_out(
    sample: &Drawn,
    axes: usize,
    strategy: Strategy,
    counts: Counts,
) -> (PivotMap, Vec<usize>) {
    let (points, is_grouped) = (Points::new(&sample.coordinates, axes), counts.bundles > 0);
    let regions = Regions {
        large_groups: large_groups(&sample.group_hashes, counts.bundles),
        bundles: counts.bundles.max(1),
    };
    let region_of: Vec<_> =
        sample.group_hashes.iter().map(|&hash| regions.of(hash) as u32).collect();
    let members = rows_by_pivot(&region_of, regions.len()).into_par_iter().enumerate();
    let (pivots, sizes): (Vec<_>, Vec<Vec<usize>>) = members
        .map(|(region, members)| {
            if is_grouped && region >= regions.large_groups.len() {
                return (Pivots::restore(vec![0.0; axes], axes), vec![members.len()]);
            }
            let values = points.take(&members);
            let own = Points::new(&values, axes);
            let pivots = strategy.choose(own, (counts.pivots * own.len()).div_ceil(points.len()));
            let cells =
                rows_by_pivot(&pivots.nearest(own, InstructionSet::best()), pivots.points().len());
            (pivots, cells.iter().map(Vec::len).collect())
        })
        .unzip();
    (PivotMap::new(axes, regions, &pivots), sizes.concat())
}

/// Those that would fill half a bundle.
fn large_groups(sampled: &[u64], bundles: usize) -> Vec<u64> {
    let mut hashes = sampled.to_vec();
    hashes.sort_unstable();
    let groups = hashes.chunk_by(|a, b| a == b);
    groups.filter(|rows| 2 * bundles * rows.len() >= hashes.len()).map(|rows| rows[0]).collect()
}

/// Gives the largest remaining cell to the emptiest partition.
fn share_out(sizes: &[usize], partitions: usize) -> Vec<PartitionId> {
    let mut largest_first: Vec<usize> = (0..sizes.len()).collect();
    largest_first.sort_by_key(|&cell| Reverse(sizes[cell]));
    let (mut loads, mut owners) = (vec![0; partitions], vec![PartitionId(0); sizes.len()]);
    for cell in largest_first {
        let emptiest = (0..partitions).min_by_key(|&partition| loads[partition]).unwrap_or(0);
        loads[emptiest] += sizes[cell];
        owners[cell] = PartitionId(emptiest);
    }
    owners
}
