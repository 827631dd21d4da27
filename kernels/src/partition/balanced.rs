//! Chooses pivots whose cells hold about equal shares of a sample.

use std::cmp::Reverse;

use crate::index::{Pivots, cells_of, k_means, two_means};
use crate::points::Points;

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
