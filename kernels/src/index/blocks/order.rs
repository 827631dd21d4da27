//! Groups rows into blocks around centres.

use rayon::prelude::*;

use super::block::{MIN_PILE, spans};
use crate::index::pivots::{rough_clusters, rows_by_pivot};
use crate::index::search::{Arrangement, IdOrder};
use crate::metric::Metric;
use crate::points::Stored;
use crate::random::hash_rows;

const MAX_BLOCK: usize = 1024;
/// Testing a block costs as much as scanning about ten rows, so blocks aim for this many.
const USUAL_BLOCK: usize = 192;
/// Rows are split many ways at once, since halving would cut through clusters.
const MAX_CENTERS: usize = 256;

const ROWS_PER_TASK: usize = 256;

/// Each block is sorted by distance to its centre, or by id if it is a pile of equal rows.
pub(crate) fn block_order(rows: Stored, ids: IdOrder) -> Arrangement {
    let (piles, others) = find_piles(rows, ids);
    let mut arrangement =
        Arrangement { order: Vec::with_capacity(rows.len()), block_ends: Vec::new() };
    for block in split(rows, others, ids).into_iter().chain(piles) {
        arrangement.order.extend(block);
        arrangement.block_ends.push(arrangement.order.len() as u32);
    }
    arrangement
}

/// The piles, and then the other rows in random order.
fn find_piles(rows: Stored, ids: IdOrder) -> (Vec<Vec<u32>>, Vec<u32>) {
    let hashes = (0..rows.len()).into_par_iter().step_by(ROWS_PER_TASK).flat_map_iter(|first| {
        hash_rows(&rows.slice(first..rows.len().min(first + ROWS_PER_TASK)).widen(), rows.dims())
    });
    let mut keyed: Vec<(u64, u32)> = hashes.collect::<Vec<_>>().into_iter().zip(0..).collect();
    keyed.sort_unstable();

    let (mut piles, mut others, mut scratch) = (Vec::new(), Vec::new(), Vec::new());
    for run in keyed.chunk_by(|a, b| a.0 == b.0) {
        let members = run.iter().map(|&(_, row)| row);
        if run.len() < MIN_PILE {
            others.extend(members);
            continue;
        }
        let first = rows.row(run[0].1 as usize, &mut scratch).to_vec();
        let (mut pile, strays): (Vec<_>, Vec<_>) =
            members.partition(|&row| rows.row(row as usize, &mut scratch) == first);
        pile.sort_unstable_by(|&a, &b| ids(a as usize, b as usize));
        piles.push(pile);
        others.extend(strays);
    }
    (piles, others)
}

fn split(rows: Stored, members: Vec<u32>, ids: IdOrder) -> Vec<Vec<u32>> {
    if members.is_empty() {
        return Vec::new();
    } else if members.len() <= MAX_BLOCK {
        let spans = spans(
            rows,
            Metric::Euclidean,
            members.iter().copied(),
            &rows.mean(members.iter().copied()),
        );
        let mut block: Vec<_> = spans.into_iter().zip(members).collect();
        block.sort_unstable_by(|a, b| {
            a.0.total_cmp(&b.0).then_with(|| ids(a.1 as usize, b.1 as usize))
        });
        return vec![block.into_iter().map(|(_, row)| row).collect()];
    }
    let count = (members.len() / USUAL_BLOCK).min(MAX_CENTERS);
    let mut cells = rows_by_pivot(&rough_clusters(rows, &members, count), count);
    cells.iter_mut().flatten().for_each(|position| *position = members[*position as usize]);
    // Rows that no centre separates are halved, which bounds the depth.
    if let Some(at) = cells.iter().position(|cell| cell.len() > members.len() / 8 * 7) {
        let half = cells[at].split_off(members.len() / 2);
        cells.insert(at, half);
    }
    cells.into_par_iter().flat_map_iter(|cell| split(rows, cell, ids)).collect()
}
