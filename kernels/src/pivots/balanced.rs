//! Chooses pivots whose cells hold about equal shares of a sample.

use std::cmp::Reverse;

use super::{Pivots, rows_by_pivot};
use crate::points::squared_distance;
use crate::{InstructionSet, Points};

const LLOYD_STEPS: usize = 3;
/// A round splits at most one cell in this many, since each split also moves its neighbours.
const SPLIT_ONE_IN: usize = 12;
/// Duplicates can make a split useless, so the rounds are bounded.
const MAX_ROUNDS: usize = 32;

/// At most `count` pivots: half by k-means, the rest by splitting the fullest cells in two.
///
/// `sample` is not empty, and is in random order.
pub(super) fn balanced_pivots(sample: Points, count: usize) -> Pivots {
    let mut pivots = k_means(sample, count.div_ceil(2));
    for _ in 0..MAX_ROUNDS {
        let present = pivots.points().len();
        let mut splits = count.saturating_sub(present).min(present.div_ceil(SPLIT_ONE_IN));
        if splits == 0 {
            break;
        }
        let mut cells: Vec<_> = pivots.points().rows().zip(cells_of(&pivots, sample)).collect();
        cells.sort_by_key(|(_, rows)| Reverse(rows.len()));
        let mut next = Vec::new();
        for (pivot, rows) in cells.into_iter().filter(|(_, rows)| !rows.is_empty()) {
            let halves =
                (splits > 0).then(|| two_means(Points::new(&sample.take(&rows), sample.dims())));
            match halves.filter(|halves| halves.points().len() == 2) {
                Some(halves) => {
                    next.extend_from_slice(halves.points().values());
                    splits -= 1;
                }
                None => next.extend_from_slice(pivot),
            }
        }
        pivots = Pivots::distinct(Points::new(&next, sample.dims()));
    }
    pivots
}

fn cells_of(pivots: &Pivots, rows: Points) -> Vec<Vec<u32>> {
    rows_by_pivot(&pivots.nearest(rows, InstructionSet::best()), pivots.points().len())
}

/// At most `count` centres, started from the first rows.
pub(crate) fn k_means(rows: Points, count: usize) -> Pivots {
    refine(rows, rows.slice(0..count.min(rows.len())))
}

fn refine(rows: Points, start: Points) -> Pivots {
    (0..LLOYD_STEPS).fold(Pivots::distinct(start), |pivots, _| {
        let cells = cells_of(&pivots, rows).into_iter().filter(|cell| !cell.is_empty());
        let means: Vec<f64> = cells.flat_map(|cell| mean(rows, &cell)).collect();
        Pivots::distinct(Points::new(&means, rows.dims()))
    })
}

/// Starts from a typical pair, not the farthest, which would split off an outlier.
fn two_means(rows: Points) -> Pivots {
    let first = rows.row(0);
    let other = rows.rows().find(|row| squared_distance(first, row) > 0.0).unwrap_or(first);
    refine(rows, Points::new(&[first, other].concat(), rows.dims()))
}

fn mean(points: Points, rows: &[u32]) -> Vec<f64> {
    let mut sums = vec![0.0; points.dims()];
    for &row in rows {
        for (sum, x) in sums.iter_mut().zip(points.row(row as usize)) {
            *sum += x;
        }
    }
    sums.into_iter().map(|sum| sum / rows.len() as f64).collect()
}
