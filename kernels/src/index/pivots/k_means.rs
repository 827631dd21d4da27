//! A few steps of k-means, which give cells of rows that lie together.

use super::nearest::{Pivots, rows_by_pivot};
use crate::metric::squared_distance;
use crate::points::{Points, Stored};
use crate::simd::InstructionSet;

const LLOYD_STEPS: usize = 3;

pub(crate) fn cells_of(pivots: &Pivots, rows: Points) -> Vec<Vec<u32>> {
    rows_by_pivot(&pivots.nearest(rows, InstructionSet::best()), pivots.points().len())
}

/// At most `count` centres, started from the first rows.
pub(crate) fn k_means(rows: Points, count: usize) -> Pivots {
    refine(rows, rows.slice(0..count.min(rows.len())))
}

/// Starts from a typical pair, not the farthest, which would split off an outlier.
pub(crate) fn two_means(rows: Points) -> Pivots {
    let first = rows.row(0);
    let other = rows.rows().find(|row| squared_distance(first, row) > 0.0).unwrap_or(first);
    refine(rows, Points::new(&[first, other].concat(), rows.dims()))
}

fn refine(rows: Points, start: Points) -> Pivots {
    (0..LLOYD_STEPS).fold(Pivots::distinct(start), |pivots, _| {
        let cells = cells_of(&pivots, rows).into_iter().filter(|cell| !cell.is_empty());
        let means: Vec<f64> =
            cells.flat_map(|cell| Stored::Wide(rows).mean(cell.into_iter())).collect();
        Pivots::distinct(Points::new(&means, rows.dims()))
    })
}
